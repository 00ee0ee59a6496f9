"""JSON for a schema, with constraints of their own on its strings."""

import json
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from itertools import product
from typing import Any, NamedTuple

import regex

from dabexp.constraints.base import Constraint
from dabexp.constraints.grammar import MAX_SUGGESTIONS, require_within
from dabexp.constraints.llguidance_matcher import GrammarMatcher
from dabexp.constraints.matcher import Backtrack, Matcher, Term
from dabexp.constraints.rule import Rule, holds, matcher_of
from dabexp.constraints.schema import MAX_SHORTEST, Place, Schema, schema_of
from dabexp.engine import Chain, Engine
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UserError, require

MAX_NUMBER = 20  # characters
_ESCAPED = {"n": "\n", '"': '"', "\\": "\\", "t": "\t", "r": "\r", "b": "\b", "f": "\f"}
_RUN = regex.compile(r'[^"\\]+|.', regex.DOTALL)
_OVERFLOW = regex.compile(r"[eE][+-]?\d{3}")
_DIGITS = ["".join(digits) for size in (1, 2) for digits in product("0123456789", repeat=size)]
_VALUES = (*"0123456789", "null", "true", "false", "[]", "{}", '"', "{", "[", "-")  # the soonest to end come first


@dataclass
class Json(Rule):
    kind: str = "json"
    schema: Any = None  # a mapping, or a pydantic class
    fields: dict[str, Any] = field(default_factory=dict)  # constraints, by dotted path

    def __post_init__(self) -> None:
        super().__post_init__()
        place = self._schema.place
        for path in self.fields:
            known = f" Its keys are {', '.join(place.keys):.200}." if place.keys else ""
            require(place.leads_to_text(str(path)), f"json: the schema has no string at {path!r:.60}.{known}")
        require(self._shortest, f"No JSON of at most {MAX_SHORTEST:,} characters keeps the schema.")

    @cached_property
    def _shortest(self) -> str:
        return _Writing(self._schema.matcher, {}, _Cursor(self._schema.place)).completion

    @cached_property
    def _text(self) -> str:
        schema: Any = _holding(list(self.fields)) if self.schema is None else self.schema
        try:
            return json.dumps(schema.model_json_schema() if self._is_class else schema, allow_nan=False)
        except (TypeError, ValueError, RecursionError) as error:
            raise UserError(f"json takes a schema as a dict, or a pydantic class: {error}.") from None

    @property
    def _is_class(self) -> bool:
        return hasattr(self.schema, "model_json_schema")

    @property
    def _schema(self) -> Schema:
        return schema_of(self._text)

    @property
    def closer(self) -> str:
        """Its last character, where the schema allows only one."""
        return {"object": "}", "array": "]"}.get(str(self._schema.root.get("type")), "")

    @property
    def unavoidable(self) -> list[str]:
        """Texts that any JSON for the schema holds."""
        keys = self._schema.root.get("required", []) if self.closer == "}" else []
        marks = [self._shortest[0], self.closer] if self.closer else []
        return [*marks, *(f'"{_escaped(key)}"' for key in keys), *[":", ","][: len(keys)]]

    def stands_for(self) -> dict[str, Any]:
        """As text, since the order of its keys is the order in which they are written."""
        return {"schema": self._text}

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        require_within("The schema", self._shortest, vocabulary, length)
        for leaf in (leaf for own in self.nested() for leaf in own.leaves()):
            leaf.check(vocabulary, length, keywords)

    @property
    def is_streamable(self) -> bool:
        """At the limit on tokens, text is taken back to make room for the ending."""
        return False

    def nested(self) -> Sequence[Constraint]:
        return list(self.fields.values())

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        return replace(self, fields={path: own.build(engine, keywords) for path, own in self.fields.items()})

    def holds(self, chain: Chain, text: str) -> bool:
        try:
            value = json.loads(text, parse_constant=int)  # NaN is no JSON, and `int` refuses it
            if self._is_class:
                self.schema.model_validate_json(text)  # its validators are in no schema
            if (self.schema is not None or self.fields) and not self._schema.takes(value):
                return False
        except (ValueError, RecursionError):
            return False
        return all(holds(self.fields[path], chain, own) for path, own in _strings(value, "") if path in self.fields)

    def start(self, chain: Chain) -> Matcher:
        starts = {path: matcher_of(own, chain) for path, own in self.fields.items()}
        return _Writing(self._schema.matcher, starts, _Cursor(self._schema.place))


def _holding(paths: list[str]) -> dict[str, Any]:
    """Where no schema is given: JSON with these strings. A bare number or string is not what anyone asks for."""
    if not paths:
        return {"type": ["object", "array"]}
    steps = [str(path).partition(".") for path in paths]
    below = {key: [rest for own, _, rest in steps if own == key and rest] for key, _, _ in steps}
    properties = {key: _holding(rests) if rests else {"type": "string"} for key, rests in below.items()}
    return {"type": "object", "properties": properties, "required": list(below), "additionalProperties": True}


def _strings(value: Any, path: str) -> Iterator[tuple[str, str]]:
    if isinstance(value, str):
        yield path, value
    elif isinstance(value, list):
        for item in value:
            yield from _strings(item, path)
    elif isinstance(value, dict):
        for key, item in value.items():
            yield from _strings(item, f"{path}.{key}" if path else key)


def _escaped(text: str) -> str:
    return json.dumps(text, ensure_ascii=False)[1:-1]


class _Open(NamedTuple):
    """An object or an array that is not yet closed."""

    place: Place
    members: tuple[str, ...] | int  # the keys so far, or the number of the item


class _Cursor(NamedTuple):
    """Where a text that is JSON so far stands in its document."""

    place: Place | None  # of the value that is due or being written. None where a key is
    around: tuple[_Open, ...] = ()
    mark: str = ""  # the last of { [ , : ] } and ". A backslash while it waits for its letter
    quoted: bool = False
    token: str = ""  # the string or the number so far
    inner: Matcher | None = None  # of the field that is being written

    def read(self, text: str, starts: Mapping[str, Matcher]) -> "_Cursor | None":
        cursor: _Cursor | None = self
        at = 0
        while cursor and at < len(text):
            is_plain = cursor.quoted and cursor.mark != "\\"
            piece = found[0] if is_plain and (found := _RUN.match(text, at)) else text[at]
            cursor, at = cursor._within(piece) if cursor.quoted else cursor._between(piece, starts), at + len(piece)
        return cursor

    def _within(self, piece: str) -> "_Cursor | None":
        if self.mark == "\\":
            piece = _ESCAPED[piece]
        elif piece == "\\":
            return self._replace(mark=piece)
        elif piece == '"':
            return self._closed()
        inner = self.inner and self.inner.advance(piece)
        return (
            None if self.inner and not inner else _Cursor(self.place, self.around, '"', True, self.token + piece, inner)
        )

    def _closed(self) -> "_Cursor | None":
        if self.place:
            return _Cursor(self.place, self.around, '"') if self.inner is None or self.inner.is_accepting else None
        (place, keys), key = self.around[-1], self.token
        assert isinstance(keys, tuple)
        if key in keys or (place.is_closed and key not in place.keys):
            return None
        return _Cursor(place.child(key), (*self.around[:-1], _Open(place, (*keys, key))), '"')

    def _between(self, mark: str, starts: Mapping[str, Matcher]) -> "_Cursor | None":
        place, around = self.place, self.around
        if mark == '"':
            return _Cursor(place, around, mark, True, "", starts.get(place.path) if place else None)
        if mark in "{[" and place:
            opened = _Open(place, () if mark == "{" else 0)
            return _Cursor(None if mark == "{" else place.child(0), (*around, opened), mark)
        if mark in "]}":
            return _Cursor(around[-1].place, around[:-1], mark)
        if mark == ",":
            outer, members = around[-1]
            if isinstance(members, tuple):
                return _Cursor(None, around, mark)
            return _Cursor(outer.child(members + 1), (*around[:-1], _Open(outer, members + 1)), mark)
        if mark == ":" or mark.isspace():
            return _Cursor(place, around, mark.strip() or self.mark)
        return (
            None if _OVERFLOW.search(self.token + mark) else _Cursor(place, around, self.mark, False, self.token + mark)
        )


@dataclass(frozen=True)
class _Writing(Matcher):
    matcher: GrammarMatcher
    starts: Mapping[str, Matcher]  # of the fields
    cursor: _Cursor

    def advance(self, text: str) -> "_Writing | None":
        if not (matcher := self.matcher.advance(text)) or not (cursor := self.cursor.read(text, self.starts)):
            return None
        state = _Writing(matcher, self.starts, cursor)
        if cursor.mark == "\\":
            return state if any(map(state.advance, _ESCAPED)) else None
        if cursor.place is None and cursor.mark != "{" and cursor.around[-1].place.is_closed:
            return state if state._keys else None
        is_endless = not cursor.quoted and len(cursor.token) > MAX_NUMBER and text and self._may_end("")
        return None if is_endless else state

    def _may_end(self, digits: str) -> bool:
        """Whether a number may, after these."""
        if self.cursor.around:
            return any(self.matcher.takes(digits + mark) for mark in ",}]")
        return self.matcher.ends_with(digits)

    def _rests(self, texts: Sequence[str]) -> list[str]:
        """What is left to write of those strings that may stand here, with their quotes."""
        begun = self.cursor.token if self.cursor.quoted else ""
        opening = "" if self.cursor.quoted else '"'
        rests = (f'{opening}{_escaped(text[len(begun) :])}"' for text in texts if text.startswith(begun))
        return list(filter(self.matcher.takes, rests))

    @cached_property
    def _keys(self) -> list[str]:
        """Those that the schema lists, the required first."""
        place, keys = self.cursor.around[-1]
        assert isinstance(keys, tuple)
        return self._rests([key for key in dict.fromkeys([*place.required, *place.keys]) if key not in keys])

    @property
    def _listed(self) -> list[str]:
        """The keys, or the strings of an enum, that may come next."""
        if self.cursor.mark == "\\":
            return []
        return self._keys if self.cursor.place is None else self._rests(self.cursor.place.options)

    @property
    def _inner(self) -> Matcher:
        return self.cursor.inner if self.cursor.inner and self.cursor.mark != "\\" else Matcher()

    @property
    def is_accepting(self) -> bool:
        return self.matcher.ends_with("")

    def _step(self) -> str:
        """The next piece of a short way out."""
        cursor, takes = self.cursor, self.matcher.takes
        if cursor.mark == "\\":
            return next(filter(self.advance, _ESCAPED))
        if cursor.quoted:
            if self._listed:
                return self._listed[0] if cursor.place is None else min(self._listed, key=len)
            rests = (f'{_escaped(rest)}"' for rest in (cursor.place or cursor.around[-1].place).endings)
            return next(filter(self.advance, rests), self.matcher.characters[:1])
        if mark := next(filter(takes, "}],:"), ""):
            return mark
        if cursor.place is None:
            return self._keys[0] if self._keys else '"'
        if cursor.token:
            return next(filter(self._may_end, _DIGITS), self.matcher.characters[:1])
        return next(filter(takes, _VALUES), "")

    @cached_property
    def completion(self) -> str:
        """It writes what the fields on its way are known to need."""
        if self.cursor.mark == "\\" and (escaped := self.advance(letter := self._step())):
            return letter + escaped.completion
        state: _Writing | None = _Writing(self.matcher, {}, self.cursor._replace(inner=None))
        text, due = "", self._inner.completion
        while state and not state.is_accepting and len(text) < MAX_SHORTEST:
            piece = _escaped(due) if due and state.matcher.takes(_escaped(due)) else state._step()
            was_quoted, due = state.cursor.quoted, ""
            text, state = text + piece, state.advance(piece) if piece else None
            place = state.cursor.place if state and state.cursor.quoted and not was_quoted else None
            if place and (start := self.starts.get(place.path)):
                unmet = [min(term, key=len) for term in start.unmet if term and start.completion not in term]
                due = " ".join(filter(None, [*unmet, start.completion]))
        return text if state and state.is_accepting else ""

    def backtrack(self, refused: str) -> Backtrack:
        content = refused.partition('"')[0]
        if self.cursor.inner is None or "\\" in content:
            return Backtrack()
        is_closing = self._inner.advance(content) is not None
        if refused and is_closing and (content == refused or self._inner.is_accepting):
            return Backtrack()  # it is the syntax that refuses
        found = self._inner.backtrack("" if is_closing else content)
        return found._replace(characters=len(_escaped(self.cursor.token[-found.characters :])) * bool(found.characters))

    @property
    def unmet(self) -> tuple[Term, ...]:
        return tuple(tuple(map(_escaped, forms)) for forms in self._inner.unmet)

    @cached_property
    def suggestions(self) -> tuple[str, ...]:
        marks = [
            mark for mark in ("{", "[", '"', ",", ":", "}", "]", "true", "false", "null") if self.matcher.takes(mark)
        ]
        others = self.matcher.characters.strip()[::-1] if self.in_grammar else ""
        hints = [*self._listed, *map(_escaped, self._inner.suggestions), self._step()]
        hints += ['"', *others] if self.cursor.quoted else [*marks, *others]
        return tuple(filter(self.advance, dict.fromkeys(hints)))[:MAX_SUGGESTIONS]

    @property
    def in_grammar(self) -> bool:
        cursor = self.cursor
        return not (cursor.quoted and cursor.place and cursor.place.is_free) or self._inner.in_grammar

    @property
    def scorers(self) -> tuple[Any, ...]:
        return self._inner.scorers
