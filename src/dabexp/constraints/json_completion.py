"""A short way to finish a JSON text that has been begun."""

import json
from collections.abc import Iterator, Mapping, Sequence

from dabexp.constraints.json_numbers import NUMBER
from dabexp.constraints.json_parser import Container, Parser, Stage
from dabexp.constraints.json_strings import escaped
from dabexp.constraints.matcher import Matcher
from dabexp.constraints.schema_shapes import Shape, unused_example

_MORE_DIGITS = ["", *map(str, range(100))]  # tried on a number that would repeat an item


def completion(parser: Parser) -> str:
    """Empty if none is found. It has what the rules of the fields on its way are known to need."""
    if parser.stage is Stage.VALUE and not parser.container:  # a whole example needs no reading
        return _example(parser.shapes, "", parser.fields)
    for step in () if parser.is_complete else _steps(parser):
        if after := parser.read(step):
            if after.is_complete:
                return step
            rest = _closing(after) if after.stage is Stage.COMMA else completion(after)
            return step + rest if rest else ""
    return ""


def _steps(parser: Parser) -> Iterator[str]:
    """Texts that may bring it nearer to the end of the member that it is in, the best first."""
    stage, container = parser.stage, parser.container
    if parser.escape:
        yield from filter(None, [parser.escape_ending()])
    elif stage is Stage.COMMA:
        yield ""
    elif stage is Stage.COLON:
        yield ":"
    elif stage is Stage.IN_STRING:
        yield from _string_endings(parser)
    elif stage is Stage.IN_LITERAL:
        yield from (
            word[len(parser.content) :] for word in ("true", "false", "null") if word.startswith(parser.content)
        )
    elif stage is Stage.IN_NUMBER:
        yield from _number_endings(parser)
    elif stage is Stage.VALUE:
        yield from ["]"] if container and not container.is_object else []
        used = container.items if container else ()
        yield (used and unused_example(parser.shapes, used)) or _example(parser.shapes, parser.path, parser.fields)
    elif container and stage is Stage.KEY:
        yield from ("}", '"')
    elif container:
        yield from (f'{escaped(key[len(parser.content) :])}"' for key in _keys(parser, container))


def _string_endings(parser: Parser) -> Iterator[str]:
    if parser.field:
        yield f'{escaped(_needed(parser.field))}"'
    rests = [shape.strings.ending(parser.content, parser.grammars.get(shape)) for shape in parser.shapes]
    yield from (f'{rest}"' for rest in rests if rest is not None)
    if parser.container and parser.container.items:  # the shortest may be taken
        yield from (f'{escaped(rest)}"' for rest in [*parser.option_rests(), *_MORE_DIGITS])


def _number_endings(parser: Parser) -> Iterator[str]:
    """Only what follows a number ends it, so each has the next mark."""
    container = parser.container
    marks = [""] if container is None else ["}" if container.is_object else "]", ","]
    for more in _MORE_DIGITS if container and container.items else [""]:
        for numbers in (numbers for shape in parser.shapes for numbers in shape.numbers):
            for begun in (more, f"{more}e", f"{more}0e"):
                digits = parser.content + begun
                if NUMBER.fullmatch(digits, partial=True) and (rest := numbers.ending(digits)) is not None:
                    yield from (begun + rest + mark for mark in marks)
                    break


def _keys(parser: Parser, container: Container) -> Iterator[str]:
    named = container.open_keys(parser.content)
    yield from (key for key in named if any(key in shape.required for shape in container.shapes))
    yield from named
    for shape in parser.open_to_other_keys(container):
        yield from shape.other_keys(parser.content, container.keys)


def _closing(parser: Parser) -> str:
    """After a member: the members that each open container lacks, and its closing mark. Nothing needs reading."""
    text, container = "", parser.container
    while container:
        rests = {shape: _rest(container, shape, parser.fields) for shape in container.shapes}
        shape = min((shape for shape in rests if rests[shape]), key=lambda shape: len(rests[shape]), default=None)
        if shape is None:
            return ""
        text, container = text + rests[shape], container.outer
        if container:
            container = container._replace(shapes=container.holding([shape]), size=container.size + 1)
    return text


def _rest(container: Container, shape: Shape, fields: Mapping[str, Matcher]) -> str:
    """Empty if it cannot close in this shape."""
    if container.is_object:
        keys = shape.missing_keys(container.keys)
        members = (
            f',"{escaped(key)}":{_example(shape.child(key), container.path_to(key), fields)}' for key in keys or ()
        )
        return "" if keys is None else "".join(members) + "}"
    items: list[str] = []
    for children in map(shape.child, range(container.size, shape.min_size)):
        unused = shape.is_unique and unused_example(children, {*container.items, *items})
        items.append(unused or _example(children, container.path, fields))
    return "".join(f",{item}" for item in items) + "]"


def _example(shapes: Sequence[Shape], path: str, fields: Mapping[str, Matcher]) -> str:
    text = min((shape.shortest or "" for shape in shapes), key=len, default="")
    if not text or not any(not path or f"{name}.".startswith(f"{path}.") for name in fields):
        return text
    return json.dumps(_filled(json.loads(text), path, fields), ensure_ascii=False, separators=(",", ":"))


def _filled(value: object, path: str, fields: Mapping[str, Matcher]) -> object:
    if isinstance(value, dict):
        return {key: _filled(member, f"{path}.{key}" if path else key, fields) for key, member in value.items()}
    if isinstance(value, list):
        return [_filled(item, path, fields) for item in value]
    return (_needed(fields[path]) or value) if isinstance(value, str) and path in fields else value


def _needed(field: Matcher) -> str:
    terms = [min(term, key=len) for term in field.unmet if term and field.completion not in term]
    return " ".join(filter(None, [*terms, field.completion]))
