"""Checks what a program passes against the annotations that mypy reads. pydantic does the checking."""

import difflib
import inspect
import json
import re
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence, Set, ValuesView
from functools import cache, wraps
from types import NoneType, UnionType
from typing import Any, ClassVar, Literal, ParamSpec, TypeVar, Union, Unpack, get_args, get_origin, get_type_hints

import pydantic

from dabexp.errors import UserError, require

Arguments = ParamSpec("Arguments")
Returned = TypeVar("Returned")
_STRICT = pydantic.ConfigDict(strict=True, arbitrary_types_allowed=True)  # "3" is no int, and 1 no bool
# Commas and semicolons, also the Chinese, Japanese and Arabic ones. The comma of 1,000 separates nothing.
_SEPARATOR = re.compile(r"(?<!\d),|,(?!\d{3})|[;\uff0c\uff1b\u3001\u060c]")


def checked(function: Callable[Arguments, Returned]) -> Callable[Arguments, Returned]:
    """A wrong keyword, or a value of a wrong type, raises a UserError that names it."""

    @wraps(function)
    def call(*arguments: Arguments.args, **keywords: Arguments.kwargs) -> Returned:
        positional = dict(zip(inspect.signature(function).parameters, arguments, strict=False))
        require_types(function.__name__, function, positional | keywords)
        return function(*arguments, **keywords)

    return call


def require_types(name: str, target: Any, given: Mapping[str, Any]) -> None:
    """`target` is a function, a dataclass or a TypedDict, and `name` is what messages call it."""
    hints = hints_of(target)
    for key, value in given.items():
        if key not in hints:
            suggestion = "".join(f" Did you mean {near}?" for near in difflib.get_close_matches(str(key), hints, 1))
            raise UserError(f"{name} has no setting {key}.{suggestion} It has: {', '.join(hints)}.")
        if not has_type(value, hints[key]):
            raise UserError(f"{name}: {key}={value!r:.60} must be {_type_name(hints[key])}.")


def require_one_phrase(key: str, value: object) -> None:
    """For an argument that takes a phrase or a list of them. "very, terrible" could be meant as either."""
    if not isinstance(value, str):
        return
    phrases = [phrase.strip() for phrase in _SEPARATOR.split(value) if phrase.strip()]
    several, one = (json.dumps(spelling, ensure_ascii=False) for spelling in (phrases, [value]))
    require(len(phrases) < 2, f"{key} is ambiguous. Write {several:.200} for several, or {one:.200} for one phrase.")


@cache
def hints_of(target: Any) -> dict[str, Any]:
    """The type of each argument, with those of a typed `**settings` among them."""
    hints: dict[str, Any] = {}
    for key, hint in get_type_hints(target).items():
        if get_origin(hint) is Unpack:
            hints |= get_type_hints(get_args(hint)[0])
        elif key != "return" and ClassVar not in (hint, get_origin(hint)):
            hints[key] = hint
    return hints


def has_type(value: Any, hint: Any) -> bool:
    """NumPy's numbers pass for Python's, and arrays, sets and generators for lists."""
    return _is_valid(value, hint) or _is_valid(_list_or_scalar(value), hint)


def alternatives(hint: Any) -> tuple[Any, ...]:
    """The members of a union, or else the type alone."""
    return get_args(hint) if get_origin(hint) in (Union, UnionType) else (hint,)


def as_python(value: Any) -> Any:
    """With Python's lists and scalars in place of tuples, and of NumPy's, pandas' and torch's."""
    value = value.tolist() if hasattr(value, "tolist") else value
    if isinstance(value, Mapping):
        return {str(key): as_python(entry) for key, entry in value.items()}
    return list(map(as_python, value)) if isinstance(value, list | tuple) else value


def _list_or_scalar(value: Any) -> Any:
    if isinstance(value, Iterator):
        return []  # looking at its entries would use them up
    return as_python(list(value) if isinstance(value, Set | ValuesView) else value)


def _is_valid(value: Any, hint: Any) -> bool:
    return bool(_adapter(hint).validator.isinstance_python((value,)))


@cache
def _adapter(hint: Any) -> pydantic.TypeAdapter[Any]:
    # In a tuple, because pydantic takes no config for a type that is itself a dataclass.
    return pydantic.TypeAdapter(tuple[hint], config=_STRICT)


def _type_name(hint: Any) -> str:
    """As a message spells it: "float or None", "'any' or 'all'", "a list of str"."""
    origin, parameters = get_origin(hint), get_args(hint)
    if origin is Literal:
        return " or ".join(map(repr, parameters))
    if origin in (Union, UnionType):
        return " or ".join(dict.fromkeys(map(_type_name, parameters)))
    if origin in (list, Sequence, Iterable):
        return "a list" if parameters[0] is Any else f"a list of {_type_name(parameters[0])}"
    if origin in (dict, Mapping):
        return "a dict" if parameters[1] is Any else f"a dict of {_type_name(parameters[1])}"
    return "None" if hint is NoneType else getattr(hint, "__name__", str(hint))
