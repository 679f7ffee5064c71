"""One setting of a ring, behind the few calls that optics and scans need: on the kernel, or on xtrack."""

from collections.abc import Iterator
from contextlib import contextmanager
from functools import cached_property
from typing import Any, Protocol

import numpy as np

from caveat.aperture.kernel.lattice import Lattice
from caveat.aperture.kernel.program import Program, Watch

COORDINATES = ("x", "px", "y", "py", "zeta", "pzeta")
MONITORED_TURNS = 100
"""Turns that xtrack records at a time, which bounds the monitor's memory."""


class Ring(Protocol):
    """Coordinates are arrays [6, particles], with the rows `COORDINATES`."""

    def turn(self, coordinates: np.ndarray, rf: bool = False) -> np.ndarray:
        """The coordinates one turn later."""

    def trace(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """[places, 6, particles] through one turn with the RF off, and the places of the two named points."""

    def survive(self, coordinates: np.ndarray, turns: int, watch: Watch) -> np.ndarray:
        """[thresholds + 1, particles]: the turns completed within each threshold, and before the loss."""


class KernelRing:
    def __init__(self, lattice: Lattice, points: np.ndarray) -> None:
        self.lattice = lattice
        self._without_rf, rows = lattice.program(rf=False, stops=points)
        self._points = np.searchsorted(rows, points)

    @cached_property
    def program(self) -> Program:
        return self.lattice.program()[0]

    def turn(self, coordinates: np.ndarray, rf: bool = False) -> np.ndarray:
        return (self.program if rf else self._without_rf).turn(coordinates)

    def trace(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        return self._without_rf.trace(coordinates), self._points

    def survive(self, coordinates: np.ndarray, turns: int, watch: Watch, device: str = "cpu") -> np.ndarray:
        return self.program.survive(coordinates, turns, watch, device=device)[0]


class XtrackRing:
    """A view of a line as it now stands."""

    def __init__(self, line: Any, points: np.ndarray) -> None:
        self.line, self._points = line, points

    def turn(self, coordinates: np.ndarray, rf: bool = False) -> np.ndarray:
        particles = self._particles(coordinates)
        with self._probing(rf):
            self.line.track(particles)
        particles.sort(interleave_lost_particles=True)
        return np.where(particles.state > 0, coordinates_of(particles), np.nan)

    def trace(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        with self._probing(rf=False):
            self.line.track(self._particles(coordinates), turn_by_turn_monitor="ONE_TURN_EBE")
        return coordinates_of(self.line.record_last_track).transpose(2, 0, 1)[1:], self._points

    def survive(self, coordinates: np.ndarray, turns: int, watch: Watch) -> np.ndarray:
        import xtrack as xt

        particles = self._particles(coordinates)
        times = np.full((len(watch.thresholds) + 1, coordinates.shape[1]), turns)
        for first in range(0, turns, MONITORED_TURNS):
            if not (particles.state > 0).any():
                break
            count = min(MONITORED_TURNS, turns - first)
            monitor = xt.ParticlesMonitor(
                start_at_turn=first, stop_at_turn=first + count, num_particles=times.shape[1]
            )
            self.line.track(particles, num_turns=count, turn_by_turn_monitor=monitor)
            order = np.argsort(particles.particle_id)
            # The monitor sees each turn's start, and the particles themselves are at the last one's end.
            after = np.dstack([coordinates_of(monitor)[..., 1:], coordinates_of(particles)[:, order]])
            with np.errstate(all="ignore"):
                normalised = (
                    np.tensordot(watch.normalise[:, :6], after, 1) + watch.normalise[:, 6, None, None]
                )
                beyond = np.linalg.norm(normalised, axis=0) > watch.thresholds[:, None, None]
            times[:-1] = np.minimum(times[:-1], np.where(beyond.any(2), first + beyond.argmax(2), turns))
            times = np.minimum(times, np.where(particles.state > 0, turns, particles.at_turn)[order])
        return times

    def _particles(self, coordinates: np.ndarray) -> Any:
        import xtrack as xt

        reference = self.line.particle_ref
        species = {"mass0": reference.mass0, "q0": reference.q0, "p0c": reference.p0c[0]}
        return xt.Particles(**species, **dict(zip(COORDINATES, coordinates, strict=True)))

    @contextmanager
    def _probing(self, rf: bool) -> Iterator[None]:
        """The search for the orbit may stray where a real particle would meet an aperture."""
        flags = self.line.tracker.track_flags
        flags.XS_FLAG_KILL_CAVITY_KICK, flags.XS_FLAG_IGNORE_LOCAL_APERTURE = not rf, True
        try:
            yield
        finally:
            flags.XS_FLAG_KILL_CAVITY_KICK = flags.XS_FLAG_IGNORE_LOCAL_APERTURE = False


def coordinates_of(particles: Any) -> np.ndarray:
    return np.array([getattr(particles, name) for name in COORDINATES])
