"""The names of the rules, for those who must check one before any model is loaded."""

from numbers import Integral
from typing import Literal, get_args

from caveat.errors import CaveatError

Rule = Literal["diverse", "variance", "random"]
MAX_CHOSEN = 100_000


class TooFewCandidates(CaveatError):
    def __init__(self, message: str, available: int) -> None:
        super().__init__(message)
        self.available = available


def check_request(n: int, rule: str, seed: int | None) -> None:
    if rule not in get_args(Rule):
        raise CaveatError(f"rule must be one of {', '.join(get_args(Rule))}; got {rule!r}.")
    if not isinstance(n, Integral) or not 1 <= n <= MAX_CHOSEN:
        raise CaveatError(f"n must be a whole number from 1 to {MAX_CHOSEN:,}; got {n!r}.")
    if seed is not None and not (isinstance(seed, Integral) and seed >= 0):
        raise CaveatError(f"A seed must be a whole number, 0 or more; got {seed!r}.")
