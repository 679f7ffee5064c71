"""The seven anharmonicities, from the normal form of the one-turn map.

The map's Taylor series is fitted to one turn of a small cloud of particles, so any tracker can supply it.
"""

from functools import cache

import numpy as np
from threadpoolctl import threadpool_limits

from caveat.aperture.optics.linear import NoOptics, Optics
from caveat.aperture.optics.polynomials import (
    DEGREE,
    EXPONENTS,
    IDENTITY,
    ORDER,
    POSITION,
    compose,
    exponents,
)
from caveat.aperture.tracking.rings import Ring

FITTED_ORDER = 7
"""The two orders above the normal form's take up what would otherwise leak into it."""
CLOUD = 256
"""Particles, each with its mirror image, which parts the odd terms from the even."""
CLOUD_RADIUS = 0.5
"""In σ."""
RESONANT = 1e-4
"""A term this near to resonance, in tune, stays in the normal form. Removing it would diverge."""

COMPLEX = np.kron(np.eye(2), [[1, -1j], [1, 1j]])
"""From normalised X, Px, Y, Py to z₁, z₁*, z₂, z₂*, where z = X − i P turns forward and |z|² = 2J."""
HARMONICS = EXPONENTS[:, ::2] - EXPONENTS[:, 1::2]


def anharmonicities(ring: Ring, optics: Optics, emittance: float) -> dict[str, float]:
    """Derivatives of the tunes by the actions J, in m⁻¹ and m⁻². The geometric `emittance` sets the scale."""
    unit = CLOUD_RADIUS * np.sqrt(emittance)
    first, second = _tune_derivatives(_one_turn_map(ring, optics, unit), optics.tunes)
    first, second = first / unit**2, second / unit**4
    values = {
        "dqx_djx": first[0, 0],
        "dqx_djy": first[0, 1],
        "dqy_djy": first[1, 1],
        "d2qx_djx2": second[0, 0, 0],
        "d2qx_djxdjy": second[0, 0, 1],
        "d2qx_djy2": second[0, 1, 1],
        "d2qy_djy2": second[1, 1, 1],
    }
    return {name: float(value) for name, value in values.items()}


@cache
def _cloud() -> tuple[np.ndarray, np.ndarray]:
    """Points [4, particles], and the matrix that takes values there to Taylor coefficients."""
    half = np.cos(np.random.default_rng(0).uniform(0, np.pi, (4, CLOUD)))
    points = np.hstack([half, -half])
    design = np.prod(points.T[:, None] ** exponents(FITTED_ORDER), axis=2)
    # The last bits depend on the number of threads, and a resumed scan must repeat them.
    with threadpool_limits(1):
        return points, np.linalg.pinv(design)[: len(EXPONENTS)].T


def _one_turn_map(ring: Ring, optics: Optics, unit: float) -> np.ndarray:
    points, fit = _cloud()
    start = np.tile(optics.orbit[:, None], points.shape[1])
    start[:4] += unit * optics.modes @ points
    after = np.linalg.solve(optics.modes, ring.turn(start)[:4] - optics.orbit[:4, None]) / unit
    if not np.isfinite(after).all():
        raise NoOptics(f"particles at {CLOUD_RADIUS} σ are lost within one turn")
    return compose(COMPLEX @ np.einsum("kp,pm->km", after, fit), np.linalg.inv(COMPLEX) @ IDENTITY)


def _tune_derivatives(one_turn: np.ndarray, tunes: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """∂Qᵢ/∂Jⱼ and ∂²Qᵢ/∂Jⱼ∂Jₖ, by solving one_turn ∘ Φ = Φ ∘ U order by order for the simplest U."""
    rotation = np.exp(2j * np.pi * np.repeat(tunes, 2) * [1, -1, 1, -1])
    one_turn = np.where(DEGREE > 1, one_turn, rotation[:, None] * IDENTITY)
    divisor = np.prod(rotation**EXPONENTS, axis=1) - rotation[:, None]
    kept = np.abs(divisor) < 2 * np.pi * RESONANT
    phi, normal = IDENTITY.copy(), rotation[:, None] * IDENTITY
    for order in range(2, ORDER + 1):
        left = (compose(one_turn, phi) - compose(phi, normal)) * (order == DEGREE)
        normal += left * kept
        phi += left * ~kept / np.where(kept, 1, divisor)

    # Uᵢ = ζᵢ exp(2πi Qᵢ) (1 + aᵢⱼ ρⱼ + bᵢⱼₖ ρⱼ ρₖ), where ρ = |ζ|²; the logarithm gives the tune.
    own, rho = np.eye(4, dtype=int)[::2], np.repeat(np.eye(2, dtype=int), 2, axis=1)
    a, b = np.zeros((2, 2), dtype=complex), np.zeros((2, 2, 2), dtype=complex)
    for i, j, k in np.ndindex(b.shape):
        series = normal[2 * i] / rotation[2 * i]
        a[i, j] = series[POSITION[tuple(own[i] + rho[j])]]
        b[i, j, k] = series[POSITION[tuple(own[i] + rho[j] + rho[k])]] / (1 if j == k else 2)
    linear, quadratic = a.imag / (2 * np.pi), (b - a[:, :, None] * a[:, None] / 2).imag / (2 * np.pi)

    # Φ is not symplectic, so ρ is not yet 2J. The action ∮ p dq gives 2Jᵢ = ρᵢ + cᵢⱼₖ ρⱼ ρₖ.
    c = np.zeros((2, 2, 2))
    for position in np.flatnonzero(DEGREE == 2):
        j, k = np.repeat([0, 0, 1, 1], EXPONENTS[position])
        c[:, j, k] += HARMONICS[position] * (np.abs(phi[::2, position]) ** 2).sum()
    quadratic -= np.tensordot(linear, (c + c.swapaxes(1, 2)) / 2, 1)
    return 2 * linear, 8 * quadratic
