"""Simulates one configuration of a study."""

from collections.abc import Mapping
from functools import cached_property, partial
from typing import Any

import numpy as np
import pandas as pd

from caveat.aperture.lattice.machine import Machine, Setup
from caveat.aperture.scans import rays
from caveat.aperture.study.file import Study
from caveat.aperture.study.sampling import complete
from caveat.aperture.tracking.rings import KernelRing

Result = tuple[dict[str, float], pd.DataFrame]


class Simulator:
    """A study as a function of its settings. Only the study is pickled: each process gets its own lattice.

    The settings are a value for each parameter that the study varies, and optionally `turns` and `shift`.
    A configuration that cannot be matched raises `NoOptics`, a `CaveatError`, with the reason.
    """

    def __init__(self, study: Study) -> None:
        self.study = study

    def __reduce__(self) -> tuple:
        return Simulator, (self.study,)

    @cached_property
    def machine(self) -> Machine:
        return Machine(self.study)

    def __call__(self, settings: Mapping[str, Any]) -> Result:
        """The summary, and the rays at the lattice's own limit: `turns`, `angle`, `da` and `censored`."""
        row, particles = self.track(settings)
        bins = rays.turn_bins(self.study.scan, int(settings.get("turns", self.study.scan.turns)))
        return row, rays.apertures(particles, bins, particles.columns[-1:]).drop(columns="threshold")

    def track(self, settings: Mapping[str, Any]) -> Result:
        """The summary, and each particle's `angle`, `radius` and stability time at each threshold.

        The summary has the optics features, and `da_mean`, `da_min` and `censored_rays` at the last turn.
        """
        (settings,) = complete(self.study, pd.DataFrame([dict(settings)])).to_dict("records")
        setup = self.machine.configure(settings)
        features = setup.features()
        grid = self.study.scan
        particles = self.stability_times(setup, rays.polar_grid(grid), settings, grid.device)
        last = rays.apertures(particles, [settings["turns"]], particles.columns[-1:])
        summary = {"da_mean": float(last["da"].mean()), "da_min": float(last["da"].min())}
        return summary | {"censored_rays": int(last["censored"].sum())} | features, particles

    def stability_times(
        self, setup: Setup, starts: pd.DataFrame, settings: Mapping[str, Any], device: str = "cpu"
    ) -> pd.DataFrame:
        grid, ring = self.study.scan, setup.ring
        angle, radius = starts["angle"].to_numpy(), starts["radius"].to_numpy() + settings["shift"]
        coordinates = setup.starts(radius * np.cos(angle), radius * np.sin(angle), grid.delta)
        survive = partial(ring.survive, device=device) if isinstance(ring, KernelRing) else ring.survive
        times = survive(coordinates, settings["turns"], setup.watch(grid.thresholds))
        names = rays.threshold_names(grid, self.machine.beam(settings["beam"]).controls.limit)
        return starts.assign(**dict(zip(names, times.astype("int32"), strict=True)))
