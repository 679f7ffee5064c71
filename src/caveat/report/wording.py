"""Numbers as a report's sentences give them."""

import numpy as np

from caveat.report.checks import Coverage

DIGITS = 4


def share(value: float) -> str:
    """Never rounds a part up to the whole."""
    if not 0.1 <= value < 1000:
        return f"{float(f'{100 * value:.2g}'):g} %"
    return f"{min(100 * value, 99.9):.1f} %" if 0.99 < value < 1 else f"{100 * value:.0f} %"


def confidence(coverage: Coverage) -> str:
    return f"{share(coverage.low).removesuffix(' %')} to {share(coverage.high)}"


def covered(coverage: Coverage) -> str:
    return f"covered {share(coverage.share)} ({confidence(coverage)}, allowing for chance)"


def span(low: float, high: float) -> str:
    """With enough digits to tell the ends of a narrow range on a large offset apart."""
    offset = max(abs(low), abs(high)) / (high - low) if high > low else 1.0
    digits = min(DIGITS + max(int(np.log10(offset)), 0), 15)
    first, last = (f"{float(f'{end:.{digits}g}'):.{max(digits, 6)}g}" for end in (low, high))
    return first if first == last else f"{first} to {last}"
