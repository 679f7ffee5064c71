"""Lets several commands share a set of options, which Typer has no way to say."""

import inspect
from collections.abc import Callable
from dataclasses import is_dataclass
from functools import wraps
from typing import Any


def with_groups(command: Callable[..., None]) -> Callable[..., None]:
    """Shows each parameter that is a dataclass as its fields, and gathers them again for the call."""

    def shown(function: Any) -> list[inspect.Parameter]:
        parameters = []
        for each in inspect.signature(function).parameters.values():
            grouped = is_dataclass(each.annotation)
            parameters += shown(each.annotation) if grouped else [each.replace(kind=each.KEYWORD_ONLY)]
        return parameters

    def call(function: Any, values: dict[str, Any]) -> Any:
        return function(
            **{
                name: call(each.annotation, values) if is_dataclass(each.annotation) else values[name]
                for name, each in inspect.signature(function).parameters.items()
            }
        )

    @wraps(command)
    def flat(**values: Any) -> None:
        call(command, values)

    parameters = shown(command)
    flat.__signature__ = inspect.Signature(parameters)  # type: ignore[attr-defined]
    flat.__annotations__ = {each.name: each.annotation for each in parameters}
    return flat
