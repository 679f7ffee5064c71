"""Carries MAD-X's deferred expressions over to xtrack, so that its variables stay knobs."""

import math
import re
from collections.abc import Callable
from typing import Any

import xtrack as xt
from xdeps.madxutils import MadxEval, v_args
from xdeps.refs import is_ref

from caveat.errors import CaveatError

DEFERRED = 2
OF_BEAM = re.compile(r"(?<![\w.])beam(%[\w.]+)?->\w+")


def _thin_solenoid(ks: float, ksi: float) -> float:
    if ks or ksi:
        raise CaveatError(
            "A solenoid of no length must stay off, as xtrack has none; got a knob that powers one."
        )
    return 0.0


FUNCTIONS: dict[str, Callable[..., float]] = {
    "madx_thin_solenoid": _thin_solenoid,
    "madx_divide": lambda a, b: a / b if b else 0.0,
    "madx_or": lambda given, default: given or default,
    "madx_if_negative": lambda test, then, otherwise: then if test < 0 else otherwise,
}


def value_of(quantity: Any) -> Any:
    return quantity._get_value() if is_ref(quantity) else quantity


@v_args(inline=True)
class Expressions(MadxEval):
    """Only the expressions that the ring depends on are translated, and each must give MAD-X's value."""

    def __init__(self, library: Any, env: xt.Environment) -> None:
        super().__init__(env.ref, env.functions, None)
        self._library, self._env = library, env
        variables = {name: library.get_var(name) for name in library.get_globals()}
        env.vars.update(
            {name: each.value for name, each in variables.items() if not isinstance(each.value, str)}
        )
        self._waiting = {name: each for name, each in variables.items() if each.var_type == DEFERRED}
        self._known: dict[str, Any] = {}

    def translate(self, text: str | None, value: Any, owner: str) -> Any:
        """An xtrack expression, or the value if it depends on no variable."""
        if not text:
            return value
        if text not in self._known:
            try:
                quantity = self.eval(OF_BEAM.sub(lambda held: f"({self._library.eval(held[0])!r})", text))
                same = math.isclose(value_of(quantity), value, rel_tol=1e-9, abs_tol=1e-14)
            except CaveatError:
                raise
            except Exception:
                same = False
            if not same:
                raise CaveatError(
                    f"Xsuite must give a deferred expression MAD-X's value, {value:g}; "
                    f"it does not for `{owner} := {text:.80}`. Assign it with `=`."
                )
            self._known[text] = quantity
        return self._known[text] if is_ref(self._known[text]) else value

    def var(self, name: str) -> Any:
        name = str(name)
        if name not in self._env.vars:
            self._env.vars[name] = 0.0
        if deferred := self._waiting.pop(name, None):
            self._env.vars[name] = self.translate(deferred.expr, deferred.value, name)
        return self._env.ref[name]

    def getitem(self, name: str, key: str) -> Any:
        library, text = self._library, f"{name}->{key}"
        index = library.get_global_element_index(str(name))
        given = library.get_global_element(index)["data"].get(key) if index >= 0 else None
        if given is None or isinstance(given.value, list):
            return library.eval(text)
        return self.translate(given.expr, given.value, text)

    def div(self, a: Any, b: Any) -> Any:
        """In MAD-X a division by zero gives zero."""
        return a / b if value_of(b) else self.call("madx_divide", a, b)

    def call(self, name: str, *arguments: Any) -> Any:
        if not any(map(is_ref, arguments)):
            return (FUNCTIONS.get(name) or self.functions._owner[name])(*arguments)
        if name in FUNCTIONS:
            # Only once it is needed, since xtrack cannot save a line that has functions of our own.
            self.functions._owner[name] = FUNCTIONS[name]
        return getattr(self.functions, name)(*arguments)
