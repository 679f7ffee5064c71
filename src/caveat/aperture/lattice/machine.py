"""A study's accelerator, which can be set to any of its configurations."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
import pandas as pd

from caveat.aperture.kernel.program import Watch
from caveat.aperture.lattice.beams import Beam, XtrackBeam
from caveat.aperture.lattice.cache import prepared
from caveat.aperture.optics.detuning import anharmonicities
from caveat.aperture.optics.linear import NoOptics, Optics, linear_optics, synchronous_orbit
from caveat.aperture.optics.matching import TARGETS, Matcher
from caveat.aperture.optics.slicing import ADVICE, slicing_remarks, tunes_and_chromaticities
from caveat.aperture.study.file import Study
from caveat.aperture.study.sampling import complete
from caveat.aperture.tracking.rings import Ring
from caveat.errors import CaveatError


@dataclass(frozen=True)
class Setup:
    """One configuration, matched and ready to track."""

    ring: Ring
    optics: Optics
    knobs: dict[str, float]
    orbit: np.ndarray
    """With the RF on."""
    synchrotron_tune: float
    emittance: float
    """Geometric, in metres."""
    beta0: float

    def features(self) -> dict[str, float]:
        reached = zip(TARGETS, np.r_[self.optics.tunes, self.optics.chromaticities].tolist(), strict=True)
        return (
            {f"reached_{name}": value for name, value in reached}
            | {"qs": float(self.synchrotron_tune), "geometric_emittance": float(self.emittance)}
            | self.optics.features()
            | anharmonicities(self.ring, self.optics, self.emittance)
        )

    def starts(self, x: np.ndarray, y: np.ndarray, delta: float) -> np.ndarray:
        """[6, particles] at normalised x and y in σ, about the orbit of a momentum `delta` higher."""
        pzeta = (np.sqrt(1 + self.beta0**2 * delta * (2 + delta)) - 1) / self.beta0**2
        coordinates = np.tile((self.orbit + np.r_[self.optics.dispersion, 0, 1] * pzeta)[:, None], len(x))
        horizontal, vertical = np.sqrt(self.emittance) * self.optics.modes.T[::2, :, None]
        coordinates[:4] += horizontal * x + vertical * y
        return coordinates

    def watch(self, thresholds: list[float]) -> Watch:
        """Watches the betatron amplitude in σ: the normalised distance from a particle's own orbit."""
        betatron = np.column_stack([np.eye(4), np.zeros(4), -self.optics.dispersion])
        affine = np.column_stack([betatron, -betatron @ self.orbit])
        normalise = np.linalg.solve(self.optics.modes, affine) / np.sqrt(self.emittance)
        return Watch(np.ascontiguousarray(normalise), np.array(thresholds, dtype=float))


class Machine:
    def __init__(self, study: Study) -> None:
        self.study = study
        self._beams: dict[int, tuple[Beam, Matcher]] = {}

    def beam(self, number: int) -> Beam:
        return self._prepared(number)[0]

    def remarks(self, number: int) -> list[str]:
        """What a user must know before relying on this beam."""
        beam = self.beam(number)
        controls, remarks = beam.controls, list(beam.controls.remarks)
        if len(controls.unsliced):
            sliced = beam.ring(controls.loaded, 0)
            remarks += slicing_remarks(controls.unsliced, sliced, self.study.matched, number)
        if isinstance(beam, XtrackBeam) and beam.lack:
            remarks.append(
                f"Beam {number} is tracked by xtrack, which is much slower: the kernel lacks {beam.lack}."
            )
        return remarks

    def configure(self, settings: Mapping[str, Any]) -> Setup:
        """`settings` has each parameter that the study varies. Raises `NoOptics` with the reason."""
        (settings,) = complete(self.study, pd.DataFrame([dict(settings)])).to_dict("records")
        beam, matcher = self._prepared(settings["beam"])
        knobs, count = beam.controls.loaded.copy(), len(matcher.knobs)
        for k, variable in enumerate(self.study.variables[count:], start=count):
            used = (name for name in self.study.knobs.parameters if name in self.study.parameters)
            knobs[k] = sum(
                self.study.knobs.parameters[name].get(variable, 0) * settings[name] for name in used
            )
        wanted = np.array(
            [settings[name if name in settings else "chromaticity"] for name in self.study.matched]
        )

        def build(values: np.ndarray) -> Ring:
            return beam.ring(np.r_[values, knobs[count:]], settings["seed"])

        knobs[:count], ring, optics = matcher.match(build, wanted)
        beta0 = beam.controls.beta0
        emittance = self.study.scan.emittance * np.sqrt(1 - beta0**2) / beta0
        values = dict(
            zip(beam.controls.knobs, beam.controls.at(knobs, settings["seed"])[0].tolist(), strict=True)
        )
        return Setup(ring, optics, values, *synchronous_orbit(ring, optics.orbit), emittance, beta0)

    def _prepared(self, number: int) -> tuple[Beam, Matcher]:
        if number not in self._beams:
            self.study.check_label("beam", number)
            beam, count = prepared(self.study, number), len(self.study.matched)
            loaded, targets = beam.controls.loaded, [TARGETS.index(name) for name in self.study.matched]

            def build(values: np.ndarray) -> Ring:
                return beam.ring(np.r_[values, loaded[count:]], 0)

            try:
                # A wrong RF phase would fail every configuration, so it is a mistake in the study.
                synchronous_orbit(ring := build(loaded[:count]), linear_optics(ring).orbit)
                matcher = Matcher.measure(build, loaded[:count], beam.controls.knobs[:count], targets)
            except NoOptics as reason:
                sliced = tunes_and_chromaticities(build(loaded[:count]))
                if np.isfinite(beam.controls.unsliced).any() and np.isnan(sliced).any():
                    raise CaveatError(f"Slicing makes beam {number} unstable. {ADVICE}") from None
                raise CaveatError(
                    f"The lattice must be stable as loaded; for beam {number}, {reason}."
                ) from None
            self._beams[number] = beam, matcher
        return self._beams[number]
