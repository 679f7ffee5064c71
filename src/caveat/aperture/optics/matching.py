"""Sets knobs so that the tunes and chromaticities take given values."""

from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass

import numpy as np

from caveat.aperture.optics.linear import NoOptics, Optics, linear_optics
from caveat.aperture.tracking.rings import Ring
from caveat.errors import CaveatError

TARGETS = ("qx", "qy", "chromaticity_x", "chromaticity_y")
TOLERANCES = np.array([1e-6, 1e-6, 1e-3, 1e-3])
MOST_STEPS = 40
MOST_HALVINGS = 8
TRIAL_STEPS = 10.0 ** np.arange(-8, 5)
"""Knobs come in any units, so each is turned by the first of these that has a clear effect."""
CLEAR_EFFECT = 100
"""In tolerances."""

Build = Callable[[np.ndarray], Ring]
"""Gives the ring at given values of the knobs."""


@dataclass(frozen=True)
class Matcher:
    """What the lattice as loaded tells of its knobs. Every match starts here, so none depends on another."""

    targets: list[int]
    """Positions in `TARGETS`, one for each knob."""
    knobs: np.ndarray
    steps: np.ndarray
    response: np.ndarray
    orbit: np.ndarray

    @classmethod
    def measure(cls, build: Build, knobs: np.ndarray, names: list[str], targets: list[int]) -> Matcher:
        optics = linear_optics(build(knobs))
        steps, response = np.zeros(len(knobs)), np.zeros((len(knobs), len(knobs)))
        for k, unit in enumerate(np.eye(len(knobs))):
            for steps[k] in TRIAL_STEPS:
                turned = linear_optics(build(knobs + steps[k] * unit), optics.orbit)
                response[:, k] = (_reading(turned) - _reading(optics))[targets]
                if np.abs(response[:, k]).max() > CLEAR_EFFECT:
                    break
            else:
                raise CaveatError(
                    f"A matching knob must move a tune or a chromaticity; {names[k]!r} does not."
                )
        if len(knobs) and np.linalg.cond(response) > 1e4:
            raise CaveatError(f"The matching knobs must act independently on their targets; got {names}.")
        return cls(targets, knobs, steps, response / steps, optics.orbit)

    def match(self, build: Build, values: np.ndarray) -> tuple[np.ndarray, Ring, Optics]:
        """Broyden's method. It halves a step into a stop band, and remeasures after a poor step."""
        wanted = values / TOLERANCES[self.targets]
        knobs, response = self.knobs, self.response

        def attempt(knobs: np.ndarray, orbit: np.ndarray) -> tuple[Ring, Optics, np.ndarray]:
            ring = build(knobs)
            optics = linear_optics(ring, orbit)
            return ring, optics, wanted - _reading(optics)[self.targets]

        ring, optics, miss = attempt(knobs, self.orbit)
        for _ in range(MOST_STEPS):
            if (np.abs(miss) < 1).all():
                return knobs, ring, optics
            step, before = np.linalg.lstsq(response * self.steps, miss)[0] * self.steps, miss
            for _ in range(MOST_HALVINGS):
                with suppress(NoOptics):
                    ring, optics, miss = attempt(knobs + step, optics.orbit)
                    break
                step = step / 2
            else:
                break
            knobs = knobs + step
            if np.linalg.norm(miss) < np.linalg.norm(before) / 2:
                direction = step / self.steps**2
                response = response + np.outer(before - miss - response @ step, direction) / (
                    direction @ step
                )
                continue
            with suppress(NoOptics):
                # Towards the lattice as loaded, which is away from the stop band.
                back = np.diag(np.copysign(self.steps / 10, self.knobs - knobs))
                changes = [miss - attempt(knobs + each, optics.orbit)[2] for each in back]
                response = np.column_stack(changes) / np.diag(back)
        reached = (wanted - miss) * TOLERANCES[self.targets]
        stopped = ", ".join(
            f"{TARGETS[k]} = {value:.7g}" for k, value in zip(self.targets, reached, strict=True)
        )
        raise NoOptics(f"a stop band or the coupling resonance halted the match at {stopped}")


def _reading(optics: Optics) -> np.ndarray:
    return np.r_[optics.tunes, optics.chromaticities] / TOLERANCES
