"""Calling a Python simulator with as many of (inputs, level, seed) as it takes."""

import inspect
from collections.abc import Callable, Collection
from contextlib import suppress
from inspect import Parameter
from typing import Any

from nroy.errors import InputError

Call = Callable[[Any, str, Any], Any]
_OPTIONAL = ("level", "seed")


def name_of(function: Callable[..., Any]) -> str:
    return str(getattr(function, "__qualname__", type(function).__name__))


def adapted(function: Callable[..., Any], inputs: Collection[str] = ()) -> Call:
    """A parameter named level or seed gets that. Other required ones get them in order.

    Any further parameter with a default is the simulator's own, and keeps its default.
    """
    try:
        signature = inspect.signature(function)
    except ValueError:  # Compiled functions may have no signature.
        return function
    parameters = list(signature.parameters.values())
    if any(p.kind == Parameter.VAR_POSITIONAL for p in parameters[:2]):
        return function
    positional = [p for p in parameters if p.kind < Parameter.VAR_POSITIONAL][1:]
    required = [p.name for p in positional if p.default is Parameter.empty]
    unnamed = iter([name for name in _OPTIONAL if name not in signature.parameters])
    by_position = [name if name in _OPTIONAL else next(unnamed, "") for name in required]
    takes_any = any(p.kind == Parameter.VAR_KEYWORD for p in parameters)
    by_name = [
        name
        for name in _OPTIONAL
        if name not in by_position and (takes_any or name in list(signature.parameters)[1:])
    ]

    def call(values: Any, level: str, seed: Any) -> Any:
        given = {"level": level, "seed": seed}
        return function(values, *(given[k] for k in by_position), **{k: given[k] for k in by_name})

    with suppress(TypeError):
        signature.bind({}, *by_position, **dict.fromkeys(by_name))
        if all(by_position) and not set(required) & set(inputs):
            return call
    raise InputError(
        f"The simulator {name_of(function)} takes {signature}. Make it take (inputs), "
        "(inputs, level) or (inputs, level, seed), where inputs is a dict by name."
    )
