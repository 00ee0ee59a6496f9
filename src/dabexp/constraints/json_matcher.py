"""The matcher of JSON. The parser decides what may come, and this says where a refusal reaches and what to try."""

import copy
import json
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import regex

from dabexp.constraints.json_completion import completion
from dabexp.constraints.json_parser import MAX_SPACE, MAX_UNLISTED, SPACE, Container, Parser, Stage, may_start_number
from dabexp.constraints.json_strings import escaped, spelt_length
from dabexp.constraints.matcher import Backtrack, Matcher, Term
from dabexp.constraints.schema import Fault

_MOST_KEYS = 6  # that are suggested at once. Each costs forward passes, which must not grow with the schema
_MARKS = '{["},]:0123456789-'
_SEPARATORS = regex.compile(rf"[{SPACE},:]*")


@dataclass(frozen=True)
class JsonMatcher(Matcher):
    parser: Parser
    check: Callable[[str], Fault | None]  # of a whole document, for what a parser cannot know

    def advance(self, text: str) -> "JsonMatcher | None":
        parser = self.parser.read(text)
        return None if parser is None else JsonMatcher(parser, self.check)

    def strict(self) -> "JsonMatcher":
        parser = copy.copy(self.parser)
        parser.is_strict = True
        return JsonMatcher(parser, self.check)

    @cached_property
    def _fault(self) -> Fault | None:
        return self.check(self.parser.text) if self.parser.is_complete else None

    @property
    def is_accepting(self) -> bool:
        return self.parser.is_complete and self._fault is None

    @cached_property
    def completion(self) -> str:
        return completion(self.parser)

    @property
    def _field(self) -> Matcher:
        return self.parser.field or Matcher()

    @property
    def in_grammar(self) -> bool:
        """A string counts as prose only where it has rules of its own. The others are data, which may repeat."""
        return self.parser.field is None or bool(self.parser.escape) or self._field.in_grammar

    @property
    def scorers(self) -> tuple[Any, ...]:
        return self._field.scorers

    @property
    def unmet(self) -> tuple[Term, ...]:
        return tuple(tuple(map(escaped, forms)) for forms in self._field.unmet)

    @cached_property
    def suggestions(self) -> tuple[str, ...]:
        parser = self.parser
        if parser.escape:
            return tuple(filter(None, [parser.escape_ending()]))
        if parser.stage is Stage.IN_KEY and (rests := parser.option_rests()):
            return tuple(f'{escaped(rest)}":' for rest in rests[:_MOST_KEYS])
        if not parser.text and all(shape.values is not None for shape in parser.shapes):
            # Asked for one value, a model writes it without quotes. So the options are ranked before any quote is.
            values = (value for shape in parser.shapes for value in shape.values or ())
            return tuple(json.dumps(value, ensure_ascii=False).removesuffix('"') for value in values)
        if parser.stage is not Stage.IN_STRING:
            return tuple(filter(self.advance, dict.fromkeys(self.completion[:1] + _MARKS)))
        whole = list(filter(None, map(escaped, [*parser.option_rests(), *self._field.suggestions])))
        marks = '"' if whole or parser.field else self.completion[:1] + '"'
        return (*whole, *filter(self.advance, dict.fromkeys(marks)))

    def backtrack(self, refused: str) -> Backtrack:
        # A token may hold the end of one value and the start of the next. The fault is in its first refused character.
        last = self
        while refused and (after := last.advance(refused[0])):
            last, refused = after, refused[1:]
        start, is_banned = last._start_of_fault(refused)
        return Backtrack(max(len(self.parser.text) - start, 0), is_banned)

    def _start_of_fault(self, refused: str) -> tuple[int, bool]:
        """The place in the text, and whether what starts there is itself the fault."""
        parser = self.parser
        if self._fault:
            return _start_of(parser.text, self._fault), True
        if parser.stage is Stage.IN_STRING:
            return _fault_in_string(parser, refused)
        if parser.stage is Stage.IN_NUMBER and (start := _fault_in_number(parser, refused)) is not None:
            return start, True
        if parser.container and (start := _fault_in_container(parser, parser.container, refused)) is not None:
            return start, True
        # Some white space led up to the refused text: a line break before a brace, or a space before a digit.
        led_up = parser.stage in (Stage.COMMA, Stage.END) or refused[:1].isdigit() or len(parser.space) == MAX_SPACE
        return len(parser.text) - len(parser.space) * led_up, True


def _fault_in_string(parser: Parser, refused: str) -> tuple[int, bool]:
    here, opening = len(parser.text) - len(parser.escape), parser.start + 1
    is_closing = refused[:1] == '"' and not parser.escape
    if parser.field and (refused[:1] >= " " or not refused):  # nothing is refused where the tokens ran out
        content = refused.partition('"')[0].partition("\\")[0]
        if not parser.field.is_accepting if is_closing or not refused else parser.field.advance(content) is None:
            found = parser.field.backtrack(content)
            return here - spelt_length(parser.text[opening:here], found.characters), found.is_banned
    if all(shape.values is not None for shape in parser.shapes):
        # An option that the model leaves halfway was not its answer, so all are ranked from their start.
        return (here if "" in parser.option_rests() else opening), True
    is_repeated = is_closing and not parser.unused([parser.content])
    has_no_grammar = is_closing and any(shape.strings.patterns and not shape.strings.grammar for shape in parser.shapes)
    return (opening if is_repeated or has_no_grammar else here), True


def _fault_in_number(parser: Parser, refused: str) -> int | None:
    digits = parser.content
    for size in range(len(digits)):
        if not any(may_start_number(shape, digits[: size + 1], is_strict=True) for shape in parser.shapes):
            is_valid = any(numbers.has(digits) for shape in parser.shapes for numbers in shape.numbers)
            return None if is_valid and not refused[:1].isdigit() else parser.start + size
    # Of a 10 that is out of range, the 1 is no answer either.
    is_too_long = refused[:1].isdigit() and digits.lstrip("-").isdigit() and digits.lstrip("-") != "0"
    is_repeated = digits[-1].isdigit() and not parser.unused([json.loads(digits)])
    return parser.start if is_too_long or is_repeated else None


def _fault_in_container(parser: Parser, container: Container, refused: str) -> int | None:
    mark = refused[:1]
    if parser.stage is Stage.VALUE and mark == "n":
        return _key_to_leave_out(container)
    is_repeated = parser.stage is Stage.COMMA and container.closable()  # if its closing mark is refused
    if not container.is_object:
        return container.start if mark == "]" and is_repeated else None
    ends_key = parser.stage is Stage.IN_KEY and mark == '"'
    if container.unlisted and (mark == "}" or ends_key or len(container.unlisted) == MAX_UNLISTED):
        return container.unlisted[0]  # it may stand for a key that is missing, under another name
    return container.key_start if parser.stage is Stage.IN_KEY or (mark == "}" and is_repeated) else None


def _key_to_leave_out(container: Container | None) -> int | None:
    """A model that writes null has no value to give. An optional key can go, so that no value is made up for it."""
    while container:
        if container.is_object and any(container.member not in shape.required for shape in container.shapes):
            return container.key_start
        container = None if container.size else container.outer  # one that holds nothing yet can go as a whole
    return None


def _start_of(text: str, fault: Fault) -> int:
    """Where to write a whole document anew. For a fault of an object or an array, that is at its last member."""
    start = _after_separators(text, 0)
    for step in fault.path:  # pydantic also names the branches of a union, which are no members
        start = next((value for member, _, value in _members(text, start) if member == step), start)
    while members := list(_members(text, start)):
        _, member_start, start = members[-1]
        if fault.is_of_members:
            start = member_start
            break
    return start + (text[start] == '"')


def _members(text: str, start: int) -> Iterator[tuple[str | int, int, int]]:
    """Of the value at `start`: each key or index, where that member starts, and where its value does."""
    decode, index, at = json.JSONDecoder().raw_decode, 0, _after_separators(text, start + 1)
    while text[start] in "{[" and text[at] not in "}]":
        member, value_start = index, at
        if text[start] == "{":
            member, key_end = decode(text, at)
            value_start = _after_separators(text, key_end)
        yield member, at, value_start
        index, at = index + 1, _after_separators(text, decode(text, value_start)[1])


def _after_separators(text: str, start: int) -> int:
    return _SEPARATORS.match(text, start).end()  # type: ignore[union-attr]
