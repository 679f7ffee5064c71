"""Closed orbit and linear optics, from finite differences of one turn's tracking."""

from dataclasses import dataclass

import numpy as np

from caveat.aperture.tracking.rings import Ring
from caveat.errors import CaveatError

STEPS = np.array([3e-7, 3e-8, 3e-7, 3e-8, 1e-4, 1e-6])
"""Differences in x, px, y, py, ζ and pζ: far above round-off, and far below any non-linearity."""
MOMENTUM_STEP = 1e-5
ORBIT_TOLERANCE = 1e-6
"""How closely an orbit must close, as a share of `STEPS`."""
NEWTON_STEPS = 40
SMALLEST_PHASE = 1e-5
"""A mode whose phase advance is nearer than this to a multiple of π is on a stop band."""


class NoOptics(CaveatError):
    """The ring has no stable closed orbit at these settings."""


@dataclass(frozen=True)
class Optics:
    """With the RF off. Vectors and matrices are at the start of the line; pairs are x, y."""

    orbit: np.ndarray
    dispersion: np.ndarray
    modes: np.ndarray
    """W, 4 × 4: takes normalised coordinates, in which a turn is two rotations, to x, px, y, py."""
    tunes: np.ndarray
    chromaticities: np.ndarray
    beta: np.ndarray
    """[places, 2], like `alpha` and `phase`, which is in units of 2π."""
    alpha: np.ndarray
    phase: np.ndarray
    points: np.ndarray
    """The places of the two named points, or none."""

    def features(self) -> dict[str, float]:
        pairs = {"beta_max": self.beta.max(axis=0), "alpha_max": self.alpha.max(axis=0)}
        if len(self.points):
            first, second = self.phase[self.points]
            pairs["phase_advance"] = second - first + self.tunes * (self.points[1] < self.points[0])
        return {
            f"{name}_{plane}": float(pair[k]) for name, pair in pairs.items() for k, plane in enumerate("xy")
        }


def linear_optics(ring: Ring, guess: np.ndarray | None = None) -> Optics:
    """`guess` is an orbit to start the search from."""
    start = np.tile(np.zeros(6) if guess is None else guess, (3, 1))
    start[:, 5] = 0.0, MOMENTUM_STEP, -MOMENTUM_STEP
    (orbit, above, below), (matrix, matrix_above, matrix_below) = closed_orbits(ring, start, rf=False)
    vectors = _eigenvectors(matrix)

    # Projecting on the on-momentum modes keeps the two planes apart even where their tunes are close.
    basis = np.column_stack([vectors, vectors.conj()])
    change = np.diag(np.linalg.solve(matrix @ basis, (matrix_above - matrix_below) @ basis))[:2]

    seen, points = ring.trace(_stencil(orbit[None], 4))
    along = _derivatives(seen[:, :4], 4) @ vectors
    position, angle = along[:, [0, 2], [0, 1]], along[:, [1, 3], [0, 1]]
    phase = np.unwrap(np.angle(np.vstack([np.ones(2), position])), axis=0)[1:] / (2 * np.pi)
    return Optics(
        orbit=orbit,
        dispersion=(above - below)[:4] / (2 * MOMENTUM_STEP),
        modes=np.ascontiguousarray(vectors).view(float),
        tunes=phase[-1],
        chromaticities=change.imag / (2 * np.pi) / (2 * MOMENTUM_STEP),
        beta=np.abs(position) ** 2,
        alpha=-(position * angle.conj()).real,
        phase=phase,
        points=points,
    )


def synchronous_orbit(ring: Ring, orbit: np.ndarray) -> tuple[np.ndarray, float]:
    """The closed orbit with the RF on, and the synchrotron tune, which is zero for a ring with no RF."""
    probes = _stencil(orbit[None], 6)
    if np.array_equal(ring.turn(probes, rf=True)[5], probes[5]):
        return orbit, 0.0
    (orbit,), (matrix,) = closed_orbits(ring, orbit[None], rf=True)
    values = np.linalg.eigvals(matrix)
    slowest = values[np.abs(values - 1).argmin()]
    if slowest.imag == 0:
        raise NoOptics("the RF phase is the unstable one: turn the cavities' phase by 180°")
    return orbit, abs(np.angle(slowest)) / (2 * np.pi)


def closed_orbits(ring: Ring, guesses: np.ndarray, rf: bool) -> tuple[np.ndarray, np.ndarray]:
    """Newton's method from each row of `guesses` at once: the orbits and their one-turn matrices."""
    size = 6 if rf else 4
    orbits, step, best = guesses.copy(), np.zeros((len(guesses), size)), np.inf
    for _ in range(NEWTON_STEPS):
        after = ring.turn(_stencil(orbits, size), rf)[:size].reshape(size, len(orbits), -1).swapaxes(0, 1)
        gap = after[..., 0] - orbits[:, :size]
        miss = np.abs(gap / STEPS[:size]).max() if np.isfinite(after).all() else np.inf
        if miss >= best:
            step /= 2
            orbits[:, :size] -= step
            continue
        best, matrices = miss, _derivatives(after, size)
        if miss < ORBIT_TOLERANCE:
            return orbits, matrices
        try:
            step = np.linalg.solve(np.eye(size) - matrices, gap[..., None])[..., 0]
        except np.linalg.LinAlgError:
            break
        orbits[:, :size] += step
    raise NoOptics(f"no closed orbit was found{' with the RF on' if rf else ''}")


def _stencil(orbits: np.ndarray, size: int) -> np.ndarray:
    """[6, particles]: each orbit, then a step up in each of the first `size` coordinates, then down."""
    steps = np.diag(STEPS)[:size]
    return (orbits[:, None] + np.vstack([np.zeros(6), steps, -steps])).reshape(-1, 6).T


def _derivatives(tracked: np.ndarray, size: int) -> np.ndarray:
    return (tracked[..., 1 : size + 1] - tracked[..., size + 1 :]) / (2 * STEPS[:size])


def _eigenvectors(matrix: np.ndarray) -> np.ndarray:
    """[4, 2]: for the horizontal and the vertical mode, (√β, (i − α)/√β) in its own plane."""
    values, vectors = np.linalg.eig(matrix)
    if (np.abs(values.imag) < SMALLEST_PHASE).any() or (np.abs(values) > 1 + SMALLEST_PHASE).any():
        raise NoOptics("the linear motion is unstable")
    areas = (vectors[::2].conj() * vectors[1::2]).imag
    forward = np.argsort(areas.sum(axis=0))[2:]
    vectors, areas = vectors[:, forward], areas[:, forward]
    vectors = (vectors / np.sqrt(areas.sum(axis=0)))[:, np.argsort(areas[1] / areas.sum(axis=0))]
    return vectors * np.exp(-1j * np.angle(vectors[[0, 2], [0, 1]]))
