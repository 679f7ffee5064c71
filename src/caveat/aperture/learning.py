"""An aperture study as the simulator and the inputs of a campaign."""

from typing import Any

from caveat.aperture.ranges import Range
from caveat.aperture.simulation import Simulator
from caveat.aperture.study import Study


class StudySimulator(Simulator):
    """Its targets are `da_mean`, `da_min` and the optics features; the rays are kept beside them."""

    def fingerprint(self) -> dict[str, Any]:
        """All but the study's own choice of configurations, which a campaign does not use."""
        return {name: part for name, part in self.study.fingerprint().items() if name != "configurations"}

    def prepare(self) -> None:
        """Meets a lattice's mistakes before any worker starts, and fills the cache for them all."""
        for beam in bounds_of(self.study)["beam"]["values"]:
            self.machine.beam(beam)


def bounds_of(study: Study) -> dict[str, Any]:
    """As in a scan, steps hold only where the study samples its grid."""
    stepped = study.configurations.sampling == "grid"
    return {
        name: {"low": each.low, "high": each.high, "step": each.step if stepped else None}
        if isinstance(each, Range)
        else {"values": each, "categorical": name in ("beam", "seed")}
        for name, each in study.space.items()
    }
