"""Users' formulas. They are text, so they save without pickle, and run on tensors, so they have gradients."""

import ast
import math
import operator
import re
from collections.abc import Callable, Mapping
from functools import lru_cache, reduce

import torch
from simpleeval import InvalidExpression, SimpleEval
from torch import Tensor

from caveat.errors import CaveatError

MAX_LENGTH = 2000
CONSTANTS = {"pi": math.pi}
FUNCTIONS: dict[str, Callable[..., Tensor]] = {
    **{
        name: getattr(torch, name)
        for name in (
            "abs",
            "sqrt",
            "exp",
            "log",
            "log2",
            "log10",
            "sin",
            "cos",
            "tan",
            "asin",
            "acos",
            "atan",
        )
    },
    **{
        name: getattr(torch, name)
        for name in ("atan2", "sinh", "cosh", "tanh", "floor", "ceil", "round", "sign")
    },
    "min": lambda *values: reduce(torch.minimum, values),
    "max": lambda *values: reduce(torch.maximum, values),
    "mean": lambda *values: reduce(torch.add, values) / len(values),
    "where": lambda condition, yes, no: torch.where(condition != 0, yes, no),
}


def _as_number(compare: Callable[[Tensor, Tensor], Tensor]) -> Callable[[Tensor, Tensor], Tensor]:
    return lambda left, right: compare(left, right).double()


OPERATORS = {
    ast.Add: operator.add,
    ast.Sub: operator.sub,
    ast.Mult: operator.mul,
    ast.Div: operator.truediv,
    ast.FloorDiv: operator.floordiv,
    ast.Mod: operator.mod,
    ast.Pow: operator.pow,
    ast.USub: operator.neg,
    ast.UAdd: operator.pos,
    ast.Lt: _as_number(operator.lt),
    ast.LtE: _as_number(operator.le),
    ast.Gt: _as_number(operator.gt),
    ast.GtE: _as_number(operator.ge),
    ast.Eq: _as_number(operator.eq),
    ast.NotEq: _as_number(operator.ne),
}
_QUOTED_NAME = re.compile(r"`([^`]+)`")


def evaluate(expression: str, columns: Mapping[str, Tensor]) -> Tensor:
    """The value of `expression` on float64 `columns` of one shape. Backticks quote a name: `k [1/m]`."""
    tree, quoted = _parse(expression)

    def look_up(node: ast.Name) -> Tensor:
        name = quoted.get(node.id, node.id)
        if name in columns:
            return _one_use(columns[name])
        if name in CONSTANTS:
            return torch.tensor(CONSTANTS[name], dtype=torch.float64)
        raise CaveatError(f"it may use {', '.join(columns)}; got {name!r}")

    evaluator = SimpleEval(OPERATORS, FUNCTIONS, look_up)
    allowed = (ast.Name, ast.UnaryOp, ast.BinOp, ast.Compare, ast.Call)
    evaluator.nodes = {kind: evaluator.nodes[kind] for kind in allowed}
    # As tensors, constants cannot grow without bound as Python's integers do.
    evaluator.nodes[ast.Constant] = lambda node: torch.tensor(node.value, dtype=torch.float64)
    try:
        value = evaluator.eval(expression, tree)
    except (InvalidExpression, CaveatError, TypeError, RuntimeError, OverflowError) as error:
        hint = " Write a power with **." if "^" in expression else ""
        raise CaveatError(f"Cannot evaluate {expression!r}: {str(error).rstrip('.')}.{hint}") from None
    return value.expand_as(next(iter(columns.values()), value))


def _one_use(column: Tensor) -> Tensor:
    """In where(a > 0, sqrt(a), 0), the branch not taken has a NaN slope, which must not spoil the others'."""
    if column.requires_grad and torch.is_grad_enabled():
        column = column.view_as(column)
        column.register_hook(lambda slope: slope.nan_to_num(0.0, 0.0, 0.0))
    return column


@lru_cache(maxsize=1024)
def names_in(expression: str) -> frozenset[str]:
    tree, quoted = _parse(expression)
    return frozenset(quoted.get(node.id, node.id) for node in ast.walk(tree) if isinstance(node, ast.Name))


@lru_cache(maxsize=1024)
def _parse(expression: str) -> tuple[ast.expr, dict[str, str]]:
    if not isinstance(expression, str) or len(expression) > MAX_LENGTH:
        raise CaveatError(
            f"A formula must be text of at most {MAX_LENGTH} characters; got {expression!r:.80}."
        )
    aliases = {name: f"quoted_name_{index}" for index, name in enumerate(_QUOTED_NAME.findall(expression))}
    try:
        tree = ast.parse(
            _QUOTED_NAME.sub(lambda match: aliases[match[1]], expression).strip(), mode="eval"
        ).body
    except SyntaxError, RecursionError, MemoryError:
        raise CaveatError(f"A formula must be one arithmetic expression; got {expression!r}.") from None
    if any(isinstance(node, ast.Compare) and len(node.ops) > 1 for node in ast.walk(tree)):
        raise CaveatError(f"Write a chain of comparisons as (a < b) * (b < c); got {expression!r}.")
    return tree, {alias: name for name, alias in aliases.items()}
