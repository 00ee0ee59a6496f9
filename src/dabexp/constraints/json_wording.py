"""A schema in the words that a chat model reads. Shown the schema itself, a small model writes the schema back."""

import json
from collections.abc import Sequence

from dabexp.constraints.schema_shapes import TYPES, Shape

_MOST_VALUES = 400  # that are described. A schema that refers to its own parts can unfold to any size
_MOST_OPTIONS = 100  # a longer list would crowd out the request
_MOST_FORMS = 8  # of one value
_FORMATS = {
    "date": "YYYY-MM-DD",
    "time": "HH:MM:SS with its offset",
    "date-time": "YYYY-MM-DDTHH:MM:SS with its offset",
    "offset-date-time": "YYYY-MM-DDTHH:MM:SS with its offset",
    "local-date-time": "YYYY-MM-DDTHH:MM:SS",
    "iso-date-time": "YYYY-MM-DDTHH:MM:SS",
    "iso-time": "HH:MM",
}
_LIMITS = {
    "number": {
        "minimum": "at least {}",
        "maximum": "at most {}",
        "exclusiveMinimum": "over {}",
        "exclusiveMaximum": "under {}",
        "multipleOf": "a multiple of {}",
    },
    "string": {"minLength": "at least {} characters", "maxLength": "at most {} characters", "pattern": "matching {}"},
    "array": {"minItems": "at least {} items", "maxItems": "at most {} items"},
}


def schema_statement(shapes: Sequence[Shape]) -> str:
    if all(shape.values is not None for shape in shapes):
        values = [value for shape in shapes for value in shape.values or ()]
        names = [value if isinstance(value, str) else json.dumps(value) for value in values]
        if len(names) <= _MOST_OPTIONS and not any("," in name for name in names):
            return f"Answer with one of: {', '.join(names)}."
    if {shape.type for shape in shapes} <= {"number", "null"}:  # asked for JSON, a model would put it in an object
        return f"Reply only with the number: {_Sketch().of(shapes)}"
    if {shape.type for shape in shapes} >= {"object", "array"}:
        return "Reply only with JSON."
    return f"Reply only with JSON in this form:\n{_Sketch().of(shapes)}"


class _Sketch:
    """JSON with a description in the place of each value: {"name": <string>, "age": <integer, at least 0>}."""

    def __init__(self) -> None:
        self._values_left = _MOST_VALUES

    def of(self, shapes: Sequence[Shape], around: tuple[Shape, ...] = (), is_optional: bool = False) -> str:
        self._values_left -= 1
        descriptions = [" ".join(str(text).split()) for shape in shapes for text in shape.stated("description")[:1]]
        notes = descriptions[: bool(around)]  # that of the whole is a class's docstring
        if {shape.type for shape in shapes} == set(TYPES) or self._values_left < 0:
            return _blank("any value", notes)
        forms = [self._form(shape, around) for shape in shapes[:_MOST_FORMS]]
        if notes and forms and forms[0].startswith("<"):
            forms[0], notes = _blank(forms[0][1:-1], notes), []
        # Told that a key is optional, a small model makes up its value. It does write null, which then drops the key.
        forms += ["null"] * is_optional
        return " or ".join(dict.fromkeys(forms)) + "".join(f" ({note})" for note in notes)

    def _form(self, shape: Shape, around: tuple[Shape, ...]) -> str:
        if shape.type == "boolean" and len(shape.values or ()) > 1:
            return "<true or false>"
        if shape.values is not None and len(shape.values) <= _MOST_OPTIONS:
            return " or ".join(json.dumps(value, ensure_ascii=False) for value in shape.values)
        if any(shape.parts[-1:] == outer.parts[-1:] and shape.type == outer.type for outer in around):
            return f"<another such {shape.type}>"
        if shape.type == "object":
            return self._object(shape, (*around, shape))
        if shape.type == "array":
            return self._array(shape, (*around, shape))
        formats = [_FORMATS.get(name, name) for name in shape.stated("format")]
        return _blank(
            "integer" if shape.type == "number" and shape.is_integer else shape.type, [*formats, *_limits(shape)]
        )

    def _object(self, shape: Shape, around: tuple[Shape, ...]) -> str:
        members = []
        for key in shape.keys:
            value = self.of(shape.child(key), around, is_optional=key not in shape.required)
            members.append(f"{json.dumps(key, ensure_ascii=False)}: {value}")
        if shape.invites_keys and (other := next(shape.other_keys("", ()), None)) is not None:
            members.append(f"<key>: {self.of(shape.child(other), around)}, ...")
        return f"{{{', '.join(members)}}}"

    def _array(self, shape: Shape, around: tuple[Shape, ...]) -> str:
        tuples = [items for items in (*shape.stated("prefixItems"), *shape.stated("items")) if isinstance(items, list)]
        size = max(map(len, tuples), default=1)
        items = [self.of(children, around) for children in map(shape.child, range(size)) if children]
        limits = [] if tuples else [*_limits(shape), *["all different"] * shape.is_unique]
        more = ["..."] if size < shape.max_size and shape.child(size) else []
        return f"[{', '.join([*items, *more])}]" + (f" ({', '.join(limits)})" if limits else "")


def _limits(shape: Shape) -> list[str]:
    wordings = _LIMITS.get(shape.type, {}).items()
    return [
        words.format(limit)
        for keyword, words in wordings
        for limit in shape.stated(keyword)
        if not isinstance(limit, bool)
    ]


def _blank(kind: str, notes: Sequence[str]) -> str:
    return f"<{', '.join([kind, *notes])}>"
