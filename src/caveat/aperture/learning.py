"""An aperture study as the simulator and the inputs of a campaign."""

import warnings
from pathlib import Path
from typing import Any

from caveat.aperture.scans.resuming import check_campaign, separated_magnets
from caveat.aperture.scans.simulation import Simulator
from caveat.aperture.study.file import Study
from caveat.aperture.study.ranges import Range
from caveat.errors import CaveatWarning
from caveat.io.folders import SETTINGS


class StudySimulator(Simulator):
    """Its targets are `da_mean`, `da_min` and the optics features; the rays are kept beside them."""

    def fingerprint(self) -> dict[str, Any]:
        """All but the study's own choice of configurations, which a campaign does not use."""
        parts = {name: part for name, part in self.study.fingerprint().items() if name != "configurations"}
        return parts | separated_magnets(self, bounds_of(self.study)["beam"]["values"])

    def prepare(self, folder: Path | None = None) -> None:
        """Meets a lattice's mistakes before any worker starts, and fills the cache for them all.

        `folder` is the campaign's. Any results in it must be of the ring that the study now gives.
        """
        for beam in bounds_of(self.study)["beam"]["values"]:
            for remark in self.machine.remarks(beam):
                warnings.warn(remark, CaveatWarning, stacklevel=2)
        if folder is not None and (folder / SETTINGS).exists():
            check_campaign(self, folder)


def bounds_of(study: Study) -> dict[str, Any]:
    """As in a scan, steps hold only where the study samples its grid."""
    stepped = study.configurations.sampling == "grid"
    return {
        name: {"low": each.low, "high": each.high, "step": each.step if stepped else None}
        if isinstance(each, Range)
        else {"values": each, "categorical": name in ("beam", "seed")}
        for name, each in study.space.items()
    }
