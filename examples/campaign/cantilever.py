"""A stand-in for a costly simulation: a cantilever of loose layers with a load on its tip, in SI units."""

import math

WIDTH, LOAD = 0.05, 1000.0
MODULUS_AND_DENSITY = {"steel": (210e9, 7850), "aluminium": (69e9, 2700), "titanium": (114e9, 4430)}


def simulate(point):
    modulus, density = MODULUS_AND_DENSITY[point["material"]]
    length, height = point["length"], point["height"]
    stiffness = modulus * WIDTH * height**3 / 12 / point["layers"] ** 2
    return {
        "deflection": LOAD * length**3 / (3 * stiffness),
        "frequency": 3.516 / (2 * math.pi * length**2) * math.sqrt(stiffness / (density * WIDTH * height)),
    }
