"""Tracks an xtrack line that the user already holds."""

import warnings
from contextlib import suppress
from numbers import Integral
from typing import Any, Literal

import numpy as np
import xobjects as xo
import xtrack as xt

from caveat.aperture.kernel.devices import check_device
from caveat.aperture.kernel.lattice import DRIFT, SPEED_OF_LIGHT
from caveat.aperture.tracking.elements import Unsupported, check_settings, read_line, resolve
from caveat.aperture.tracking.rings import COORDINATES, coordinates_of
from caveat.errors import CaveatError, CaveatWarning

LOST_ON_LIMIT = -1
"""xtrack's state for a particle beyond XTRACK_GLOBAL_XY_LIMIT."""


class Tracker:
    """`Tracker(line).track(particles, num_turns=n)` does what `line.track` does, on the vectorised kernel.

    The line is read again whenever it has changed. If it, or the particles, have something that the kernel
    lacks, xtrack tracks them, with a warning. `backend="kernel"` makes that an error, and `"xtrack"` a
    choice. `threads` is by default one for each core. `device="cuda"` runs the kernel on an NVIDIA GPU, and
    never hands over to xtrack.
    """

    def __init__(
        self,
        line: xt.Line,
        backend: Literal["auto", "kernel", "xtrack"] = "auto",
        threads: int | None = None,
        device: Literal["cpu", "cuda"] = "cpu",
    ) -> None:
        if not isinstance(line, xt.Line):
            raise CaveatError(f"line must be an xtrack.Line; got {type(line).__name__}.")
        if backend not in ("auto", "kernel", "xtrack"):
            raise CaveatError(f"backend must be 'auto', 'kernel' or 'xtrack'; got {backend!r}.")
        if threads is not None and not (isinstance(threads, Integral) and threads > 0):
            raise CaveatError(f"threads must be a positive whole number; got {threads!r}.")
        if device == "cuda" and backend == "xtrack":
            raise CaveatError("device='cuda' needs the kernel; got backend='xtrack'.")
        check_device(device)
        self.line, self.backend, self.threads, self.device = line, backend, threads, device
        self.used: str | None = None
        """The back end of the last `track`."""
        self._reading: _Reading | None = None
        if backend != "xtrack" and line.particle_ref is not None:
            # Whatever the kernel lacks is reported when particles are tracked.
            with suppress(Unsupported):
                self._reading = _Reading(line, _reference(line.particle_ref.copy()))

    def track(self, particles: xt.Particles, num_turns: int = 1) -> None:
        """Moves the particles in place. A lost one stays where it was lost, with its turn and element."""
        if not isinstance(particles, xt.Particles):
            raise CaveatError(f"particles must be xtrack.Particles; got {type(particles).__name__}.")
        if not (isinstance(num_turns, Integral) and num_turns >= 0):
            raise CaveatError(f"num_turns must be a whole number, not negative; got {num_turns!r}.")
        if num_turns == 0 or not (particles.state > 0).any():
            return
        reading = None if self.backend == "xtrack" else self._read(particles)
        self.used = "kernel" if reading else "xtrack"
        if reading:
            reading.track(particles, int(num_turns), self.threads, self.device)
        else:
            self.line.track(particles, num_turns=int(num_turns))

    def _read(self, particles: xt.Particles) -> _Reading | None:
        try:
            reference = _reference(particles)
            check_settings(self.line)
            if self._reading is None or not self._reading.is_current(self.line, reference):
                self._reading = _Reading(self.line, reference)
        except Unsupported as lack:
            if self.backend == "kernel" or self.device == "cuda":
                choice = "device='cuda'" if self.device == "cuda" else "backend='kernel'"
                raise CaveatError(f"{choice} needs what the kernel covers; got {lack}.") from None
            warnings.warn(
                f"Tracking with xtrack, since the kernel lacks {lack}.", CaveatWarning, stacklevel=3
            )
            return None
        return self._reading


class _Reading:
    def __init__(self, line: xt.Line, reference: tuple[float, float, float]) -> None:
        self.lattice = read_line(line, *reference)
        self.program, _ = self.lattice.program()
        owners = [resolve(line, name)[1] for name in line.element_names]
        self._names = list(dict.fromkeys([*line.element_names, *owners]))
        self._state = self._state_of(line, reference)

    def is_current(self, line: xt.Line, reference: tuple[float, float, float]) -> bool:
        return self._state == self._state_of(line, reference)

    def _state_of(self, line: xt.Line, reference: tuple[float, float, float]) -> list[Any]:
        """Changes whenever the line does. Elements keep their values in buffers, which compare quickly."""
        elements = list(map(line.element_dict.get, self._names))
        buffers = dict.fromkeys(each._xobject._buffer for each in elements if hasattr(each, "_xobject"))
        values = [each.buffer.tobytes() for each in buffers]
        return [reference, dict(line.config), list(line.element_names), elements, values]

    def track(self, particles: xt.Particles, turns: int, threads: int | None, device: str) -> None:
        alive, drifts = np.flatnonzero(particles.state > 0), self.lattice.table[:, DRIFT]
        starts = coordinates_of(particles)[:, alive]
        (lasted,), final = self.program.survive(starts, turns, threads=threads, device=device)
        lost = lasted < turns
        element, s = np.zeros(len(alive), dtype=int), np.zeros(len(alive))
        if lost.any():
            # The last turn again, with a stop after every drift, where xtrack looks for losses.
            stepwise, rows = self.lattice.program(stops=np.flatnonzero(drifts))
            operation, final[:, lost] = stepwise.losses(final[:, lost])
            element[lost] = rows[operation]
            s[lost] = drifts.cumsum()[element[lost]] + (particles.s[alive] * (lasted == 0))[lost]
        for name, values in zip(COORDINATES, final, strict=True):
            getattr(particles, name)[alive] = values
        particles.at_turn[alive] += lasted
        particles.at_element[alive], particles.s[alive] = element, s
        particles.state[alive[lost]] = LOST_ON_LIMIT
        particles.reorganize()

        period = particles.t_sim = drifts.sum() / (self.lattice.beta0 * SPEED_OF_LIGHT)
        before = particles.reference_turns
        before = particles.time_s / (period or 1.0) if np.isnan(before) else before
        particles.time_s += turns * period
        particles.reference_turns = before + turns


def _reference(particles: xt.Particles) -> tuple[float, float, float]:
    """The living particles' β₀, p₀c and charge."""
    if not isinstance(particles._context, xo.ContextCpu):
        raise Unsupported("particles on a GPU")
    alive = particles.state > 0
    if (particles.chi[alive] != 1).any() or (particles.charge_ratio[alive] != 1).any():
        raise Unsupported("particles of another species than the reference")
    if np.ptp(particles.p0c[alive]):
        raise Unsupported("particles with different reference momenta")
    if particles.start_tracking_at_element > 0 or particles.at_element[alive].any():
        raise Unsupported("a start inside the line")
    return float(particles.beta0[alive][0]), float(particles.p0c[alive][0]), float(particles.q0)
