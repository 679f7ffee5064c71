"""Standard test functions for emulators. Each takes points of the unit cube, (rows, inputs)."""

import numpy as np


def _stretch(unit, *bounds):
    low, high = np.array(bounds, dtype=float).T
    return (low + unit * (high - low)).T


def borehole(unit):
    rw, r, tu, hu, tl, hl, length, kw = _stretch(
        unit,
        *[(0.05, 0.15), (100, 50000), (63070, 115600), (990, 1110)],
        *[(63.1, 116), (700, 820), (1120, 1680), (9855, 12045)],
    )
    log_ratio = np.log(r / rw)
    return (
        2 * np.pi * tu * (hu - hl) / (log_ratio * (1 + 2 * length * tu / (log_ratio * rw**2 * kw) + tu / tl))
    )


def piston(unit):
    mass, area, v0, k, p0, ambient, gas = _stretch(
        unit, (30, 60), (0.005, 0.02), (0.002, 0.01), (1000, 5000), (90000, 110000), (290, 296), (340, 360)
    )
    force = p0 * area + 19.62 * mass - k * v0 / area
    volume = area / (2 * k) * (np.sqrt(force**2 + 4 * k * p0 * v0 * ambient / gas) - force)
    return 2 * np.pi * np.sqrt(mass / (k + area**2 * p0 * v0 * ambient / (gas * volume**2)))


def wing_weight(unit):
    area, fuel, aspect, sweep, q, taper, thickness, load, gross, paint = _stretch(
        unit,
        *[(150, 200), (220, 300), (6, 10), (-10, 10), (16, 45)],
        *[(0.5, 1), (0.08, 0.18), (2.5, 6), (1700, 2500), (0.025, 0.08)],
    )
    cos = np.cos(np.radians(sweep))
    shape = (aspect / cos**2) ** 0.6 * taper**0.04 * (100 * thickness / cos) ** -0.3
    return 0.036 * area**0.758 * fuel**0.0035 * q**0.006 * shape * (load * gross) ** 0.49 + area * paint


def otl_circuit(unit):
    rb1, rb2, rf, rc1, rc2, gain = _stretch(
        unit, (50, 150), (25, 70), (0.5, 3), (1.2, 2.5), (0.25, 1.2), (50, 300)
    )
    load = gain * (rc2 + 9)
    return ((12 * rb2 / (rb1 + rb2) + 0.74) * load + 11.35 * rf + 0.74 * rf * load / rc1) / (load + rf)


def robot_arm(unit):
    angles = np.cumsum(2 * np.pi * unit[:, :4], axis=1)
    return np.abs((unit[:, 4:] * np.exp(1j * angles)).sum(axis=1))


def ishigami(unit):
    a, b, c = np.pi * (2 * unit.T - 1)
    return np.sin(a) * (1 + 0.1 * c**4) + 7 * np.sin(b) ** 2


def hartmann6(unit):
    depths = np.array([1.0, 1.2, 3.0, 3.2])
    sharpness = np.array(
        [
            [10, 3, 17, 3.5, 1.7, 8],
            [0.05, 10, 17, 0.1, 8, 14],
            [3, 3.5, 1.7, 10, 17, 8],
            [17, 8, 0.05, 10, 0.1, 14],
        ]
    )
    centres = 1e-4 * np.array(
        [
            [1312, 1696, 5569, 124, 8283, 5886],
            [2329, 4135, 8307, 3736, 1004, 9991],
            [2348, 1451, 3522, 2883, 3047, 6650],
            [4047, 8828, 8732, 5743, 1091, 381],
        ]
    )
    return -np.exp(-(sharpness * (unit[:, None] - centres) ** 2).sum(axis=2)) @ depths


def friedman(unit):
    a, b, c, d, e = unit.T[:5]
    return 10 * np.sin(np.pi * a * b) + 20 * (c - 0.5) ** 2 + 10 * d + 5 * e


def jump(unit):
    a, b, c = unit.T
    return np.sin(3 * a) + b * c + 1.5 * (a + 0.6 * b > 0.83)


FUNCTIONS = {
    "borehole": (borehole, 8),
    "piston": (piston, 7),
    "wing_weight": (wing_weight, 10),
    "otl_circuit": (otl_circuit, 6),
    "robot_arm": (robot_arm, 8),
    "ishigami": (ishigami, 3),
    "hartmann6": (hartmann6, 6),
    "friedman": (friedman, 30),
    "jump": (jump, 3),
}


def grid_design(rows, inputs, rng):
    """Distinct nodes of the smallest full grid that has `rows` of them and at least three levels an input."""
    levels = 3
    while levels**inputs < rows:
        levels += 1
    nodes = rng.choice(levels**inputs, rows, replace=False)
    return np.column_stack(np.unravel_index(nodes, (levels,) * inputs)) / (levels - 1)


def pipe_loss(x):
    """Darcy's loss of pressure in Pa, with Haaland's friction factor."""
    flow, diameter, length, roughness, viscosity = x.T
    speed = flow / (np.pi / 4 * diameter**2)
    reynolds = 1000 * speed * diameter / viscosity
    friction = (1.8 * np.log10((roughness / diameter / 3.7) ** 1.11 + 6.9 / reynolds)) ** -2
    return friction * length / diameter * 500 * speed**2


def fin_heat(x):
    """The heat in W that a pin fin sheds."""
    convection, conductivity, diameter, length, excess = x.T
    decay = np.sqrt(4 * convection / (conductivity * diameter))
    return conductivity * np.pi / 4 * diameter**2 * decay * excess * np.tanh(decay * length)


def reactor_yield(x):
    """Of the middle species of two first-order reactions in a stirred tank."""
    first, second, time, feed = x.T
    return feed * first * time / ((1 + first * time) * (1 + second * time))


def column_load(x):
    """Rankine's failure load of a round column, in N."""
    modulus, strength, diameter, length = x.T
    crushing, buckling = strength * np.pi / 4 * diameter**2, np.pi**3 / 64 * modulus * diameter**4 / length**2
    return 1 / (1 / crushing + 1 / buckling)


SKEWED = {
    "pipe": (pipe_loss, [(0.01, 0.1), (0.08, 0.25), (10, 200), (1e-6, 1e-3), (5e-4, 5e-3)]),
    "fin": (fin_heat, [(5, 120), (15, 400), (0.002, 0.02), (0.01, 0.2), (10, 100)]),
    "reactor": (reactor_yield, [(0.1, 2.5), (0.02, 2), (0.5, 12), (1, 3)]),
    "column": (column_load, [(1e10, 2e11), (3e7, 6e8), (0.02, 0.08), (0.3, 4)]),
}
"""These take inputs in their own units, between the bounds that follow them."""


def log_uniform(unit, bounds):
    return np.exp(_stretch(unit, *np.log(bounds)).T)


def full_grid(levels):
    """Every node of the unit cube's grid with these numbers of levels."""
    return np.indices(levels).reshape(len(levels), -1).T / (np.array(levels) - 1)
