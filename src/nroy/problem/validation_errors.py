"""Pydantic's complaints about study.toml, in TOML's own terms and with a remedy."""

from collections.abc import Mapping
from typing import Any, TypeVar, get_args

from pydantic import BaseModel, ValidationError

from nroy.errors import InputError, suggestion

_Model = TypeVar("_Model", bound=BaseModel)

_TABLE = "a table, such as { key = value } or a [section]"
_EXPECTED = {
    "model_type": _TABLE,
    "dict_type": _TABLE,
    "tuple_type": "a list, in square brackets; a [[section]] that may repeat has two of them",
    "string_type": "text, in quotation marks",
    **dict.fromkeys(("float_type", "float_parsing", "finite_number"), "a finite number"),
    **dict.fromkeys(("int_type", "int_parsing", "int_from_float"), "a whole number"),
    **dict.fromkeys(("bool_type", "bool_parsing"), "true or false"),
}
_FORMS = {
    "memory": 'a size such as "16G"',
    "time": 'minutes, or a time such as "02:30:00" or "21-00:00:00"',
}


def validated(model: type[_Model], document: Any, source: str) -> _Model:
    try:
        return model.model_validate(document)
    except ValidationError as error:
        # A misspelt key explains a missing one; of a union's complaints, the deepest is the aptest.
        problems = error.errors(include_url=False)
        first = _path(problems[0])
        related = (p for p in problems if _path(p)[: len(first)] == first)
        unknown = next((p for p in problems if p["type"] == "extra_forbidden"), None)
        problem = unknown or max(related, key=lambda p: len(_path(p)))
        place = "".join(f"[{p + 1}]" if isinstance(p, int) else f".{p}" for p in _path(problem))
        place = f", {place.removeprefix('.')}" if place else ""
        raise InputError(f"{source}{place}: {_explain(model, problem)}") from None


def _path(problem: Mapping[str, Any]) -> list[Any]:
    return [part for part in problem["loc"] if not _is_union_member(part)]


def _is_union_member(part: str | int) -> bool:
    names = ("int", "float", "str", "constrained-float", "constrained-str")
    return part in names or str(part).startswith(("dict[", "tuple[", "list[", "function-"))


def _explain(model: type[BaseModel], problem: Mapping[str, Any]) -> str:
    kind, path, limits = problem["type"], _path(problem), problem.get("ctx", {})
    if kind == "extra_forbidden":
        return f"unknown key. {_nearest_key(model, path)}"
    if kind == "missing":
        return "it is required, and missing. Add it."
    if kind == "value_error":
        cause = str(limits["error"])
        return cause if cause[-1] in ".?" else f"{cause}."
    if kind == "too_long":
        return f"there are too many; the limit is {limits['max_length']:,}. Remove some."
    if kind in ("too_short", "string_too_short"):
        return "it is empty. Fill it in."
    if kind == "model_type" and len(path) == 2 and path[1] in _keys(model, []):
        return f"it has fallen under [{path[0]}]. Move it above the first section."
    expected = _EXPECTED.get(kind) or problem["msg"].partition("should be ")[2] or problem["msg"]
    if kind == "string_pattern_mismatch":
        expected = _FORMS.get(path[-1], "one line" if isinstance(path[-1], int) else "one word")
    return f"it is {problem['input']!r:.60}, but should be {expected}. Correct it."


def _nearest_key(model: type[BaseModel], path: list[Any]) -> str:
    key, sections = str(path[-1]), _keys(model, [])
    if key in sections and len(path) > 1 and not _keys(model, [key]):
        return "It belongs above the first section."
    homes = [section for section in sections if key in _keys(model, [section])]
    nearest = suggestion(key, _keys(model, path[:-1]))
    if len(homes) == 1 and not nearest.startswith("Did you mean"):
        return f"It belongs under [{homes[0]}]."
    return nearest


def _keys(annotation: Any, path: list[Any]) -> list[str]:
    """The keys allowed in the table at `path`."""
    if not (isinstance(annotation, type) and issubclass(annotation, BaseModel)):
        if get_args(annotation)[:1] == (str,) and getattr(annotation, "__origin__", None) is dict:
            path = path[1:]  # the user's own name, which may happen to be a key
        return [key for inner in get_args(annotation) for key in _keys(inner, path)]
    for position, part in enumerate(path):
        if part in annotation.model_fields:
            return _keys(annotation.model_fields[part].annotation, path[position + 1 :])
    return list(annotation.model_fields)
