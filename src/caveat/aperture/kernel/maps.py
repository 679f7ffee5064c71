"""The element maps, each written once in plain arithmetic: for floats, arrays, lanes and a GPU alike.

Between cavities the momentum is constant, so the maps carry the slopes x′ = px/(1 + δ) and y′, and gather
the path beyond the reference orbit's in `path`. It becomes a shift of ζ only where ζ is needed.
"""

import math
from typing import Any

import numpy as np
from numba.extending import register_jitable

from caveat.aperture.kernel.lanes import REGISTER

Real = Any
"""A float, an array of them, or lanes."""

inlined = register_jitable(forceinline=True, fastmath={"contract"}, error_model="numpy", _nrt=False)

DRIFT, LINEAR, SEXTUPOLE, BEND, MULTIPOLE, CURVED, COMBINED, CAVITY = range(8)
"""The operation codes. Each operation is a drift and then a kick; its coefficients begin with the length."""


@inlined
def momentum(pzeta: Real, beta0: float) -> tuple[Real, Real]:
    """1 + δ, and the reference speed over the particle's."""
    ptau = pzeta * beta0
    p = math.sqrt(ptau * ptau + 2.0 * pzeta + 1.0)
    return p, 1.0 / (p / (1.0 + beta0 * ptau))


@inlined
def drift(x: Real, xp: Real, y: Real, yp: Real, path: Real, length: float) -> tuple[Real, Real, Real]:
    """The expanded drift."""
    return x + length * xp, y + length * yp, path + (0.5 * length) * (xp * xp + yp * yp)


@inlined
def linear(x: Real, y: Real, r21: float, r43: float) -> tuple[Real, Real]:
    """The kicks Δpx, Δpy of a thin quadrupole or a dipole edge."""
    return r21 * x, r43 * y


@inlined
def sextupole(x: Real, y: Real, half_k2l: float) -> tuple[Real, Real]:
    return half_k2l * (y * y - x * x), (2.0 * half_k2l) * (x * y)


# (re + i im)(x + i y) + b + i a. The second grouping spills less where the CPU has only 16 registers.
horner_step = inlined(
    (lambda re, im, x, y, b, a: (re * x + (b - im * y), re * y + (a + im * x)))
    if REGISTER == 8
    else (lambda re, im, x, y, b, a: ((re * x + b) - im * y, (im * x + a) + re * y))
)


@inlined
def multipole(x: Real, y: Real, c: Any, at: int, order: int) -> tuple[Real, Real]:
    """The field Σ (bₙ + i aₙ)(x + i y)ⁿ by Horner's rule. `c[at:]` holds b, a from `order` ≥ 1 down."""
    re = c[at] * x + (c[at + 2] - c[at + 1] * y)
    im = c[at] * y + (c[at + 3] + c[at + 1] * x)
    for k in range(2, order + 1):
        # An unsigned index spares the test for a negative one, which costs 5 % of the LHC's time.
        n = np.uintp(at + 2 * k)
        re, im = horner_step(re, im, x, y, c[n], c[n + np.uintp(1)])
    return re, im


@inlined
def bend(x: Real, xp: Real, path: Real, rpp: Real, field: Real, hxl: float, hk0l: float) -> tuple[Real, Real]:
    """The horizontal kick of `field` where the reference orbit turns by `hxl`."""
    return xp + (hxl - rpp * (field + hk0l * x)), path + hxl * x


@inlined
def curved_gradient(x: Real, y: Real, re: Real, im: Real, hk1l: float) -> tuple[Real, Real]:
    """Adds to a multipole's field what Maxwell's equations ask of a gradient in a bend."""
    return re + hk1l * (x * x - 0.5 * (y * y)), im + hk1l * (x * y)


@inlined
def slip(zeta: Real, path: Real, length: float, slowness: Real) -> Real:
    return zeta + (length * (1.0 - slowness) - slowness * path)


@inlined
def cavity(zeta: Real, pzeta: Real, amplitude: float, phase: float, wavenumber: float) -> Real:
    return pzeta + amplitude * math.sin(phase - wavenumber * zeta)


@inlined
def beyond(x: float, y: float, reach: float, limit: float) -> bool:
    """Whether a passage that ends at x, y has lost its particle. True of one that is not a number, too."""
    return not (reach <= limit and abs(x) <= limit and abs(y) <= limit)


@inlined
def passage(codes: Any, c: Any, at: int, beta0: float, coordinates: Any) -> tuple[Any, Real, int]:
    """Takes (x, px, y, py, ζ, pζ) through the operations `codes`, whose coefficients start at `c[at]`.

    Also gives the largest |x| or |y| met on the way, and where the next operation's coefficients start.
    """
    x, px, y, py, zeta, pzeta = coordinates
    p, slowness = momentum(pzeta, beta0)
    rpp = 1.0 / p
    xp, yp = px * rpp, py * rpp
    path = reach = 0.0 * rpp
    length = 0.0
    for step in range(len(codes)):
        code, order = codes[step, 0], codes[step, 1]
        x, y, path = drift(x, xp, y, yp, path, c[at])
        reach = max(reach, max(abs(x), abs(y)))
        length += c[at]
        at += 1
        if MULTIPOLE <= code <= COMBINED:
            re, im = multipole(x, y, c, at, order)
            at += 2 * order + 2
            if code == COMBINED:
                re, im = curved_gradient(x, y, re, im, c[at])
                at += 1
            if code == MULTIPOLE:
                xp = xp - rpp * re
            else:
                xp, path = bend(x, xp, path, rpp, re, c[at], c[at + 1])
                at += 2
            yp = yp + rpp * im
        elif code == SEXTUPOLE:
            dpx, dpy = sextupole(x, y, c[at])
            xp, yp = xp + rpp * dpx, yp + rpp * dpy
            at += 1
        elif code == LINEAR:
            dpx, dpy = linear(x, y, c[at], c[at + 1])
            xp, yp = xp + rpp * dpx, yp + rpp * dpy
            at += 2
        elif code == BEND:
            xp, path = bend(x, xp, path, rpp, c[at], c[at + 1], c[at + 2])
            at += 3
        elif code == CAVITY:
            zeta = slip(zeta, path, length, slowness)
            path, length = 0.0 * rpp, 0.0
            px, py = xp * p, yp * p
            pzeta = cavity(zeta, pzeta, c[at], c[at + 1], c[at + 2])
            p, slowness = momentum(pzeta, beta0)
            rpp = 1.0 / p
            xp, yp = px * rpp, py * rpp
            at += 3
    return (x, xp * p, y, yp * p, slip(zeta, path, length, slowness), pzeta), reach, at
