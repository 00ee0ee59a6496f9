"""Reads JSON a character at a time, and refuses the first with which no value of the schema can be written.

JSON's syntax has one reading, so there is one stack. Each value on it has the shapes that it may still have.
"""

import copy
import json
from collections.abc import Mapping, Sequence
from enum import Enum, auto
from typing import Any, NamedTuple

import regex

from dabexp.constraints.json_numbers import MAX_NUMBER, NUMBER
from dabexp.constraints.json_strings import ESCAPE, escaped, unescaped
from dabexp.constraints.llguidance_matcher import GrammarMatcher
from dabexp.constraints.matcher import Matcher
from dabexp.constraints.schema_shapes import Shape

SPACE = " \t\n\r"
NUMBER_CHARACTERS = "0123456789+-.eE"
MAX_SPACE = 200  # characters of white space in a row
MAX_UNLISTED = 10  # keys of one object that its schema allows without asking for them. A small model adds them for ever
MAX_NESTING = 100
_MAX_TRAILING_SPACE = 4
_USUAL_SPACE = regex.compile(r" |\n[ \t]{0,24}")  # on one line or indented, as models write it
_TYPE_BY_OPENING = {"{": "object", "[": "array", '"': "string", "t": "boolean", "f": "boolean", "n": "null"}
# A small model that has read a schema writes it back, in place of the keys that are required.
_KEYS_OF_SCHEMAS = {"$schema", "properties", "required", "additionalProperties", "definitions", "$defs"}
_SHORT_ESCAPES = '"\\\n\t\r\b\f'


class Stage(Enum):
    """What is due, or being written."""

    VALUE = auto()
    KEY = auto()
    COLON = auto()
    COMMA = auto()  # or the mark that closes an object or an array
    END = auto()
    IN_KEY = auto()
    IN_STRING = auto()
    IN_NUMBER = auto()
    IN_LITERAL = auto()  # true, false or null


class Container(NamedTuple):
    """An object or an array that is not yet closed."""

    outer: "Container | None"
    shapes: tuple[Shape, ...]
    path: str  # the keys that lead to it, joined by dots
    start: int  # its place in the text
    size: int = 0  # its finished members
    # An object's keys so far, in order, with that of the value being written. The dict is never changed.
    keys: dict[str, None] = {}  # noqa: RUF012
    key_start: int = 0  # of the last key, after its quote
    unlisted: tuple[int, ...] = ()  # where each key starts that no shape names or invites
    items: frozenset[str] = frozenset()  # an array's so far, if they must differ, each in one spelling

    @property
    def is_object(self) -> bool:
        return self.shapes[0].type == "object"

    @property
    def member(self) -> str | int:
        """The key or the index of the value that is being written."""
        return next(reversed(self.keys)) if self.is_object else self.size

    def path_to(self, member: str | int) -> str:
        return self.path if isinstance(member, int) else f"{self.path}.{member}" if self.path else member

    def holding(self, shapes: Sequence[Shape]) -> tuple[Shape, ...]:
        """Those of its shapes that remain, if its member has one of these."""
        member, roomy = self.member, (shape for shape in self.shapes if self.size < shape.max_size)
        return tuple(shape for shape in roomy if any(child in shapes for child in shape.child(member)))

    def closable(self) -> tuple[Shape, ...]:
        full = (shape for shape in self.shapes if self.size >= shape.min_size)
        return tuple(shape for shape in full if not self.is_object or shape.required.keys() <= self.keys.keys())

    def lacks_keys(self) -> bool:
        """Whether it, or an object around it, still lacks a required key."""
        return (self.is_object and not self.closable()) or (self.outer is not None and self.outer.lacks_keys())

    def has_room(self, shape: Shape, key: str | None = None) -> bool:
        """For one more key, and for those that are required after it. None is a key that is not required."""
        if self.size + len(shape.required) < shape.max_size:
            return True
        return len({*self.keys, *shape.required, key}) <= shape.max_size

    def open_keys(self, begun: str = "") -> list[str]:
        """The named keys that can come next."""
        keys = (
            key
            for shape in self.shapes
            for key in shape.keys
            if key.startswith(begun) and key not in self.keys and self.has_room(shape, key)
        )
        return list(dict.fromkeys(keys))


class Parser:
    """`read` changes a copy. If `is_strict`, it also refuses what is valid but leads a steered model astray.

    That is unusual white space, a key that the schema does not ask for, and a number that needs an exponent to be in
    range.
    """

    def __init__(self, shapes: tuple[Shape, ...], fields: Mapping[str, Matcher]) -> None:
        self.fields = fields  # the first matcher of each string that has rules, by its path
        self.is_strict = False
        self.text = ""
        self.stage = Stage.VALUE
        self.container: Container | None = None
        self.shapes = shapes  # of the value that is due or being written
        self.space = ""  # the white space that the text ends in
        self.start = 0  # of the scalar that is being written
        self.content = ""  # of that scalar or key, with its escapes decoded
        self.escape = ""  # an unfinished one
        self.grammars: Mapping[Shape, GrammarMatcher] = {}  # of a string's shapes, where they have one
        self.field: Matcher | None = None  # of the string's rules

    def read(self, text: str) -> "Parser | None":
        parser = copy.copy(self)
        for character in text:
            if not parser._read(character):
                return None
            parser.text += character
        return parser

    @property
    def path(self) -> str:
        return self.container.path_to(self.container.member) if self.container else ""

    @property
    def is_complete(self) -> bool:
        if self.stage is Stage.IN_NUMBER and not self.container:
            return bool(self._shapes_of_number())
        return self.stage is Stage.END

    def _read(self, character: str) -> bool:
        if self.stage in (Stage.IN_KEY, Stage.IN_STRING):
            return self._read_quoted(character)
        if self.stage is Stage.IN_LITERAL:
            return self._read_literal(character)
        if self.stage is Stage.IN_NUMBER:
            if character in NUMBER_CHARACTERS:
                return self._read_digit(character)
            if not self._close_value(self._shapes_of_number(), self.start, ""):
                return False
        if character in SPACE:
            return self._read_space(character)
        self.space = ""
        return self._read_mark(character)

    # Between values.

    def _read_space(self, character: str) -> bool:
        self.space += character
        if not self.is_strict:
            return len(self.space) <= (_MAX_TRAILING_SPACE if self.stage is Stage.END else MAX_SPACE)
        if not self.container or self.stage is Stage.COLON:
            return False
        leads_on = self.stage is not Stage.COMMA or self.container.closable()
        return bool(leads_on and _USUAL_SPACE.fullmatch(self.space))

    def _read_mark(self, character: str) -> bool:
        stage, container = self.stage, self.container
        if container is None:
            return stage is Stage.VALUE and self._open_value(character)
        if character == ("}" if container.is_object else "]"):
            is_empty = not container.size and stage is (Stage.KEY if container.is_object else Stage.VALUE)
            self.container = container.outer
            may_close = is_empty or stage is Stage.COMMA
            return may_close and self._close_value(container.closable(), container.start, character)
        if stage is Stage.COMMA:
            return character == "," and self._await_member(container)
        if stage is Stage.COLON:
            self.stage = Stage.VALUE
            return character == ":"
        if stage is Stage.KEY:
            self.stage, self.content, self.field = Stage.IN_KEY, "", None
            self.container = container._replace(key_start=len(self.text) + 1)
            return character == '"' and self._may_start_key(container, "")
        return self._open_value(character)

    def _await_member(self, container: Container) -> bool:
        """Whether one more can be written."""
        self.container = container
        if container.is_object:
            self.stage = Stage.KEY
            return self._may_start_key(container, "")
        self.stage, roomy = Stage.VALUE, (shape for shape in container.shapes if container.size < shape.max_size)
        children = (child for shape in roomy for child in shape.child(container.size))
        self.shapes = tuple(
            child for child in dict.fromkeys(children) if child.values is None or self.unused(child.values)
        )
        return bool(self.shapes)

    def unused(self, values: Sequence[Any]) -> Sequence[Any]:
        """Those that would not repeat an item of an array whose items must differ."""
        if not (self.container and self.container.items and all(shape.is_unique for shape in self.container.shapes)):
            return values
        return [value for value in values if _spelling(value) not in self.container.items]

    def _open_value(self, character: str) -> bool:
        kind = "number" if character in NUMBER_CHARACTERS else _TYPE_BY_OPENING.get(character)
        self.shapes = tuple(shape for shape in self.shapes if shape.type == kind)
        self.start, self.content = len(self.text), ""
        if not self.shapes:
            return False
        if kind in ("object", "array"):
            self._await_member(Container(self.container, self.shapes, self.path, self.start))
            return _nesting(self.container) <= MAX_NESTING
        if kind == "string":
            self.stage, self.field = Stage.IN_STRING, self.fields.get(self.path) if self.fields else None
            self.grammars = {shape: grammar for shape in self.shapes if (grammar := shape.strings.grammar)}
            return True
        self.stage = Stage.IN_NUMBER if kind == "number" else Stage.IN_LITERAL
        return self._read(character)

    def _close_value(self, shapes: Sequence[Shape], start: int, last: str) -> bool:
        """The value has one of `shapes`. Its `last` character is not yet in the text."""
        container, self.field = self.container, None
        if not shapes or container is None:
            self.stage = Stage.END
            return bool(shapes)
        remaining, items = container.holding(shapes), container.items
        if not container.is_object and any(shape.is_unique for shape in remaining):
            item = _spelling(json.loads(self.text[start:] + last))
            remaining, items = (
                tuple(shape for shape in remaining if not (shape.is_unique and item in items)),
                items | {item},
            )
        self.stage, self.container = (
            Stage.COMMA,
            container._replace(shapes=remaining, size=container.size + 1, items=items),
        )
        return bool(remaining)

    # Numbers, true, false and null.

    def _read_literal(self, character: str) -> bool:
        self.content += character
        spellings = {shape: list(map(json.dumps, self.unused(shape.values or ()))) for shape in self.shapes}
        if whole := [shape for shape, texts in spellings.items() if self.content in texts]:
            return self._close_value(whole, self.start, character)
        self.shapes = tuple(
            shape for shape, texts in spellings.items() if any(t.startswith(self.content) for t in texts)
        )
        return bool(self.shapes)

    def _read_digit(self, character: str) -> bool:
        self.content += character
        if len(self.content) > MAX_NUMBER or not NUMBER.fullmatch(self.content, partial=True):
            return False
        self.shapes = tuple(shape for shape in self.shapes if may_start_number(shape, self.content, self.is_strict))
        return bool(self.shapes)

    def _shapes_of_number(self) -> list[Shape]:
        return [shape for shape in self.shapes if any(numbers.has(self.content) for numbers in shape.numbers)]

    # Strings and keys.

    def _read_quoted(self, character: str) -> bool:
        if self.escape or character == "\\":
            return self._read_escape(self.escape + character)
        if character != '"':
            return character >= " " and self._read_content(character)
        if self.stage is Stage.IN_KEY:
            return self._close_key()
        shapes = [
            shape
            for shape in self.shapes
            if (self.grammars[shape].takes('"') if shape in self.grammars else shape.strings.has(self.content))
        ]
        return (self.field is None or self.field.is_accepting) and self._close_value(shapes, self.start, character)

    def _read_escape(self, escape: str) -> bool:
        if not (found := ESCAPE.fullmatch(escape, partial=True)):
            return False
        self.escape = escape if found.partial else ""
        if not found.partial:
            return self._read_content(unescaped(escape))
        return not self.is_strict or self.escape_ending() is not None

    def escape_ending(self) -> str | None:
        """The rest of the unfinished escape, for some character that can come next."""
        named = (rest[0] for rest in self.option_rests() if rest)
        spellings = [json.dumps(character)[1:-1] for character in dict.fromkeys([*_SHORT_ESCAPES, *named])]
        # Any code: a letter, the start of a pair, or the second half of one.
        spellings += [self.escape + example[len(self.escape) :] for example in (r"\u00e9", r"\u4e01", r"\ud83d\ude00")]
        for spelling in spellings:
            is_open = spelling.lower().startswith(self.escape.lower()) and ESCAPE.fullmatch(spelling)
            if is_open and copy.copy(self)._read_content(unescaped(spelling)):
                return spelling[len(self.escape) :]
        return None

    def option_rests(self) -> list[str]:
        """What is left of each named key, or of each string of an enum, that the content so far begins."""
        if self.stage is Stage.IN_KEY and self.container:
            options: Sequence[str] = self.container.open_keys(self.content)
        else:
            options = self.unused(
                [option for shape in self.shapes for option in shape.strings.options_from(self.content)]
            )
        return [option[len(self.content) :] for option in dict.fromkeys(options)]

    def _read_content(self, character: str) -> bool:
        self.content += character
        if self.stage is Stage.IN_KEY:
            return self.container is not None and self._may_start_key(self.container, self.content)
        if self.field:
            self.field = self.field.advance(character)
            if self.field is None:
                return False
        advanced = {shape: grammar.advance(escaped(character)) for shape, grammar in self.grammars.items()}
        self.grammars = {shape: grammar for shape, grammar in advanced.items() if grammar}
        self.shapes = tuple(
            shape for shape in self.shapes if (advanced[shape] if shape in advanced else self._may_start_string(shape))
        )
        return bool(self.shapes)

    def _may_start_string(self, shape: Shape) -> bool:
        strings = shape.strings
        return (
            strings.may_start(self.content)
            if strings.options is None
            else bool(self.unused(strings.options_from(self.content)))
        )

    def open_to_other_keys(self, container: Container) -> list[Shape]:
        """Its shapes that may get one more key that they do not name."""
        is_tolerant = not self.is_strict and len(container.unlisted) < MAX_UNLISTED
        return [
            shape for shape in container.shapes if (shape.invites_keys or is_tolerant) and container.has_room(shape)
        ]

    def _may_start_key(self, container: Container, begun: str) -> bool:
        is_open = any(shape.may_start_other_key(begun) for shape in self.open_to_other_keys(container))
        return is_open or bool(container.open_keys(begun))

    def _close_key(self) -> bool:
        container, key = self.container, self.content
        if container is None or key in container.keys:
            return False
        is_named = any(key in shape.listed for shape in container.shapes)
        allowed = container.shapes if is_named else self.open_to_other_keys(container)
        shapes = tuple(shape for shape in allowed if container.has_room(shape, key) and shape.child(key))
        is_unlisted = not is_named and not any(shape.invites_keys for shape in shapes)
        if is_unlisted and key in _KEYS_OF_SCHEMAS and container.lacks_keys():
            return False
        unlisted = container.unlisted + (container.key_start,) * is_unlisted
        self.container = container._replace(shapes=shapes, keys={**container.keys, key: None}, unlisted=unlisted)
        self.stage, self.shapes = (
            Stage.COLON,
            tuple(dict.fromkeys(child for shape in shapes for child in shape.child(key))),
        )
        return bool(shapes)


def may_start_number(shape: Shape, begun: str, is_strict: bool) -> bool:
    if is_strict and shape.is_integer and not begun.lstrip("-").isdigit() and begun != "-":
        return False
    return any(
        numbers.ending(begun) is not None or (not is_strict and numbers.may_take_exponent(begun))
        for numbers in shape.numbers
    )


def _nesting(container: Container | None) -> int:
    return 0 if container is None else 1 + _nesting(container.outer)


def _spelling(value: Any) -> str:
    """The same for values that JSON Schema holds equal, but for 1 and 1.0 within an object or an array."""
    is_whole = isinstance(value, float) and value.is_integer()
    return json.dumps(int(value) if is_whole else value, ensure_ascii=False, sort_keys=True, separators=(",", ":"))
