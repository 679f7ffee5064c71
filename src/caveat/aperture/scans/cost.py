"""Estimates a scan's cost from a short trial of a few of its configurations."""

import time
from dataclasses import dataclass

import numpy as np
import pandas as pd

from caveat.aperture.lattice.beams import KernelBeam
from caveat.aperture.optics.linear import NoOptics
from caveat.aperture.scans import rays
from caveat.aperture.scans.simulation import Simulator

TRIALS = 4
TRIAL_PARTICLES = 256
TRIAL_TURNS = {True: 300, False: 20}
"""On the kernel, and on xtrack."""
BYTES_PER_PARTICLE = 12
"""Measured, for the stored results and the Parquet files together."""


@dataclass(frozen=True)
class Cost:
    configurations: int
    particles: int
    """In each configuration."""
    core_seconds: float
    """Particles that outlast the trial are taken to last to the end, so this errs on the high side."""

    def describe(self, cores: int) -> str:
        alone, shared = _duration(self.core_seconds), _duration(self.core_seconds / cores)
        size = self.configurations * self.particles * BYTES_PER_PARTICLE / 1e6
        return (
            f"{self.configurations:,} configurations of {self.particles:,} particles to track: "
            f"up to about {alone} on one core"
            + (f", or {shared} on {cores}" if cores > 1 else "")
            + f"; about {max(size, 0.1):,.1f} MB."
        )


def estimate(simulator: Simulator, planned: pd.DataFrame) -> Cost:
    grid = rays.polar_grid(simulator.study.scan)
    starts = grid.sample(min(len(grid), TRIAL_PARTICLES), random_state=0)
    trials: list[float] = []
    for settings in planned.sample(min(len(planned), 4 * TRIALS), random_state=0).to_dict("records"):
        turns = min(
            settings["turns"], TRIAL_TURNS[isinstance(simulator.machine.beam(settings["beam"]), KernelBeam)]
        )
        try:
            if not trials:
                # The first use compiles.
                simulator.stability_times(
                    simulator.machine.configure(settings), starts[:1], settings | {"turns": 1}
                )
            begun = time.process_time()
            setup = simulator.machine.configure(settings)
            setup.features()
        except NoOptics:
            continue
        ready = time.process_time()
        lasted = simulator.stability_times(setup, starts, settings | {"turns": turns}).iloc[:, -1]
        each_turn = (time.process_time() - ready) / (lasted + 1).sum() * len(grid)
        surviving = (lasted == turns).mean()
        total = (lasted + 1).mean() + surviving * (planned["turns"].mean() - turns)
        trials.append(ready - begun + each_turn * total)
        if len(trials) == TRIALS:
            break
    return Cost(len(planned), len(grid), float(np.mean(trials or [0.0])) * len(planned))


def _duration(seconds: float) -> str:
    for unit, size in (("days", 86_400), ("hours", 3600), ("minutes", 60)):
        if seconds >= 2 * size:
            return f"{seconds / size:,.1f} {unit}"
    return f"{max(seconds, 1):.0f} s"
