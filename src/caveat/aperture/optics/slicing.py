"""Tells when slicing has changed a ring's tunes or chromaticities."""

import numpy as np

from caveat.aperture.optics.linear import NoOptics, linear_optics
from caveat.aperture.optics.matching import TARGETS
from caveat.aperture.tracking.rings import Ring

NOTICEABLE = np.array([1e-3, 1e-3, 0.1, 0.1])
"""A change in each of `TARGETS`."""
IF_MATCHED = 5
"""Matching undoes a change, but not what came with it: other β functions, and other sextupole strengths."""
ADVICE = "More lattice.slices lessen that, and lattice.thin = false avoids it."


def tunes_and_chromaticities(ring: Ring) -> np.ndarray:
    """NaN for an unstable ring."""
    try:
        optics = linear_optics(ring)
    except NoOptics:
        return np.full(len(TARGETS), np.nan)
    return np.r_[optics.tunes, optics.chromaticities]


def slicing_remarks(thick: np.ndarray, sliced: Ring, matched: list[str], beam: int) -> list[str]:
    if np.isnan(thick).any():
        return [
            f"Slicing may change beam {beam}: it is stable, but Xsuite finds no optics with thick magnets."
        ]
    limits = NOTICEABLE * np.where(np.isin(TARGETS, matched), IF_MATCHED, 1)
    moves = [
        f"{name} from {before:.{digits}f} to {after:.{digits}f}"
        for name, before, after, limit, digits in zip(
            TARGETS, thick, tunes_and_chromaticities(sliced), limits, (4, 4, 2, 2), strict=True
        )
        if abs(after - before) > limit
    ]
    return [f"Slicing changes beam {beam}: it moves {', '.join(moves)}. {ADVICE}"] if moves else []
