"""An aperture study as the simulator and the inputs of a campaign."""

from pathlib import Path
from typing import Any

import pandas as pd

from caveat.aperture.scans.resuming import check_results, separated_magnets
from caveat.aperture.scans.scanning import prepare_beams
from caveat.aperture.scans.simulation import Simulator
from caveat.aperture.study.file import Study
from caveat.aperture.study.ranges import Range


class StudySimulator(Simulator):
    """Its targets are `da_mean`, `da_min` and the optics features; the rays are kept beside them."""

    def fingerprint(self) -> dict[str, Any]:
        """All but the study's own choice of configurations, which a campaign does not use."""
        parts = {name: part for name, part in self.study.fingerprint().items() if name != "configurations"}
        return parts | separated_magnets(self, self.study.beams)

    def check_campaign(self, folder: Path, results: pd.DataFrame) -> None:
        """`Campaign` calls this. Its results so far must be of the ring that the study now gives."""
        prepare_beams(self, self.study.beams, progress=False)
        check_results(self, folder, results)


def bounds_of(study: Study) -> dict[str, Any]:
    """As in a scan, steps hold only where the study samples its grid."""
    stepped = study.configurations.sampling == "grid"
    return {
        name: {"low": each.low, "high": each.high, "step": each.step if stepped else None}
        if isinstance(each, Range)
        else {"values": each, "categorical": name in ("beam", "seed")}
        for name, each in study.space.items()
    }
