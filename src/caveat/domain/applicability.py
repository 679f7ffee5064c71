"""The fitted applicability domain."""

from caveat.domain.categories import SeenCategories
from caveat.domain.region import Region
from caveat.io.records import Record


class ApplicabilityDomain(Record):
    regions: list[Region]
    """The first is of all rows, even if it has no targets."""
    categories: list[SeenCategories]

    @property
    def whole(self) -> Region:
        return self.regions[0]
