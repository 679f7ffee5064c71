"""Power series in four variables, cut at the fifth order. A series is its coefficients on the last axis."""

from itertools import product

import numpy as np

ORDER = 5


def exponents(order: int) -> np.ndarray:
    """[monomials, 4], by rising degree; so a lower order's are the first of a higher one's."""
    every = (each for each in product(range(order + 1), repeat=4) if sum(each) <= order)
    return np.array(sorted(every, key=lambda each: (sum(each), each[::-1])))


EXPONENTS = exponents(ORDER)
DEGREE = EXPONENTS.sum(axis=1)
POSITION = {tuple(each): position for position, each in enumerate(EXPONENTS.tolist())}
IDENTITY = np.eye(len(EXPONENTS), dtype=complex)[1:5]
"""The map that changes nothing. A map is four series."""

_LEFT, _RIGHT = np.nonzero(DEGREE[:, None] + DEGREE <= ORDER)
_PRODUCT = np.array([POSITION[tuple(each)] for each in (EXPONENTS[_LEFT] + EXPONENTS[_RIGHT]).tolist()])


def compose(outer: np.ndarray, inner: np.ndarray) -> np.ndarray:
    """The map `outer` after the map `inner`, which has no constant term."""
    times = np.zeros((4, len(EXPONENTS), len(EXPONENTS)), dtype=complex)
    times[:, _PRODUCT, _RIGHT] = inner[:, _LEFT]
    monomials = np.eye(len(EXPONENTS), dtype=complex)
    for position, exponent in enumerate(EXPONENTS.tolist()[1:], start=1):
        variable = exponent.index(max(exponent))
        exponent[variable] -= 1
        monomials[position] = times[variable] @ monomials[POSITION[tuple(exponent)]]
    return outer @ monomials
