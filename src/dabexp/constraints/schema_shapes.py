"""A schema as shapes. A shape is one way to keep it: one JSON type, with every `$ref` followed and `anyOf` decided.

Shapes take all that is valid, and little else. What they cannot say, as most uses of `not`, is left to the plain check.
"""

import json
import math
from collections.abc import Collection, Iterable, Iterator, Sequence
from dataclasses import dataclass, field
from functools import cached_property, lru_cache
from itertools import chain, count, islice
from typing import Any

from dabexp.constraints.json_numbers import Numbers
from dabexp.constraints.json_strings import Strings, escaped, may_start_match
from dabexp.constraints.patterns import outline
from dabexp.constraints.schema import MAX_SHORTEST, Path, Schema, exactly, member_schemas, patterns_of

TYPES = ("number", "string", "array", "object", "null", "boolean")
_MAX_BRANCHES = 512  # for one value. An `anyOf` that would make more is left to the plain check
_MAX_TRIED = 1_000  # values, in looking for a key or an item that is not yet taken
_ANNOTATIONS = {"title", "description", "$comment"}
_PYTHON_TYPES = {int: "number", float: "number", str: "string", list: "array", dict: "object", bool: "boolean"}

Part = dict[str, Any]


@dataclass(eq=False)
class Shape:
    type: str
    parts: list[Part]  # the schemas that all apply
    shapes: "Shapes"
    _children: dict[str | int, tuple["Shape", ...]] = field(default_factory=dict)

    def stated(self, keyword: str) -> list[Any]:
        return [part[keyword] for part in self.parts if keyword in part]

    @cached_property
    def values(self) -> list[Any] | None:
        """Those that it lists, if it is a scalar that lists them."""
        listed = [*([value] for value in self.stated("const")), *self.stated("enum")]
        of_type: dict[str, list[list[Any]]] = {"null": [[None]], "boolean": [[True, False]]}
        listed += of_type.get(self.type, [])
        if not listed or self.type in ("object", "array"):
            return None
        # To look up each value in its own list would take the square of the list's length.
        parts = [{key: part[key] for key in part if part[key] is not listed[0]} for part in self.parts]
        fitting = (value for value in listed[0] if _type_of(value) == self.type)
        return [value for value in fitting if all(self.shapes.schema.allows(part, value) for part in parts)]

    @cached_property
    def is_integer(self) -> bool:
        return any("number" not in _names(types) for types in self.stated("type"))

    @cached_property
    def numbers(self) -> list[Numbers]:
        if self.values is None:
            return [Numbers.of(self.parts, self.is_integer)]
        return [Numbers(exactly(value), exactly(value)) for value in self.values]

    @cached_property
    def strings(self) -> Strings:
        return Strings.of(self.parts) if self.values is None else Strings(sorted(set(self.values)))

    # Objects and arrays.

    @cached_property
    def min_size(self) -> int:
        return int(max(self.stated("minProperties" if self.type == "object" else "minItems"), default=0))

    @cached_property
    def max_size(self) -> float:
        return min(self.stated("maxProperties" if self.type == "object" else "maxItems"), default=math.inf)

    @cached_property
    def is_unique(self) -> bool:
        return any(self.stated("uniqueItems"))

    @cached_property
    def required(self) -> dict[str, None]:
        return dict.fromkeys(key for keys in self.stated("required") for key in keys)

    @cached_property
    def _names(self) -> list["Shape"]:
        """The shapes of its keys."""
        return [shape for shape in self.shapes.of(self.stated("propertyNames")) if shape.type == "string"]

    @cached_property
    def listed(self) -> dict[str, None]:
        """The keys that it names, whether or not a value can stand there."""
        named = [key for properties in self.stated("properties") for key in properties]
        return dict.fromkeys([*named, *self.required, *(key for name in self._names for key in name.values or ())])

    @cached_property
    def keys(self) -> list[str]:
        """Those of them that can be written."""
        return [key for key in self.listed if self.child(key)]

    @cached_property
    def invites_keys(self) -> bool:
        """Whether keys that it does not name are meant to be there, and are not merely allowed."""
        has_schema = any(self.stated("patternProperties")) or any(self.stated("additionalProperties"))
        return has_schema or not self.keys or self.min_size > len(self.keys)

    def may_start_other_key(self, begun: str) -> bool:
        """Whether a key that it does not name can start so."""
        closed = [part for part in self.parts if part.get("additionalProperties") is False]
        patterns = [part.get("patternProperties", {}) for part in closed]
        return all(any(may_start_match(pattern, begun) for pattern in choices) for choices in patterns) and any(
            name.values is None and name.strings.may_start(begun) for name in self._names
        )

    def other_keys(self, begun: str, taken: Collection[str]) -> Iterator[str]:
        """Keys that start so, and that it takes without naming them."""
        patterns = [pattern for part in self.parts for pattern in patterns_of(part)]
        patterns += [pattern for name in self._names for pattern in name.strings.patterns]
        rests = sorted(
            {"", *(rest for pattern in patterns for rest in outline(pattern).rests)}, key=lambda r: (len(r), r)
        )
        suffixes = chain([""], chain.from_iterable((str(number), "a" * number) for number in count(1)))
        keys = islice((begun + rest + suffix for suffix in suffixes for rest in rests), _MAX_TRIED)
        if self.may_start_other_key(begun):
            yield from (key for key in keys if key not in taken and key not in self.listed and self.child(key))

    def child(self, member: str | int) -> tuple["Shape", ...]:
        """The shapes that some value can have, at a key or at the index of an item."""
        if member in self._children:
            return self._children[member]
        found = tuple(shape for shape in self.stated_child(member) if shape.shortest is not None)
        if member in self.listed:  # the keys that a model makes up are not kept
            self._children[member] = found
        return found

    def stated_child(self, member: str | int) -> tuple["Shape", ...]:
        """The same, with those that no value can have."""
        if isinstance(member, int):
            return self.shapes.of([_item_schema(part, member) for part in self.parts])
        if not all(self.shapes.schema.allows(names, member) for names in self.stated("propertyNames")):
            return ()
        return self.shapes.of([schema for part in self.parts for schema in member_schemas(part, member)])

    def missing_keys(self, written: Collection[str]) -> list[str] | None:
        """The fewest with which an object can close. None if it cannot."""
        missing = [key for key in self.required if key not in written]
        if (lacking := self.min_size - len(written) - len(missing)) > 0:
            taken = {*written, *missing}
            spare = chain(
                (key for key in self.listed if key not in taken and self.stated_child(key)), self.other_keys("", taken)
            )
            missing += islice(_distinct(spare), lacking)
        return missing if self.min_size <= len(written) + len(missing) <= self.max_size else None

    # Examples.

    @cached_property
    def shortest(self) -> str | None:
        """A short JSON text of this shape. None if there is none."""
        return self.shapes.example(self)

    def scalar_examples(self) -> Iterator[str]:
        """The shortest first."""
        if self.values is not None:
            yield from sorted((json.dumps(value, ensure_ascii=False) for value in self.values), key=len)
            return
        for begun in chain([""], map(str, range(1, _MAX_TRIED))):
            if self.type == "number":
                rest, quote = self.numbers[0].ending(begun), ""
            else:
                grammar = self.strings.grammar and self.strings.grammar.advance(begun)
                is_open = grammar if self.strings.grammar else not begun or self.strings.may_start(begun)
                rest, quote = self.strings.ending(begun, grammar) if is_open else None, '"'
            if rest is not None:
                yield f"{quote}{begun}{rest}{quote}"
            elif not begun:
                return


class Shapes:
    """All those of one schema. They are made when first asked for, as a schema may refer to itself."""

    def __init__(self, schema: Schema) -> None:
        self.schema = schema
        self._made: dict[tuple[int, ...], tuple[Shape, ...]] = {}  # by the identities of the schemas that apply
        self._implied: dict[int, list[Any]] = {}  # by the identity of a schema
        self._examples: dict[Shape, str] = {}

    @cached_property
    def top(self) -> tuple[Shape, ...]:
        return tuple(shape for shape in self.of([self.schema.root]) if shape.shortest is not None)

    def of(self, schemas: Sequence[Any]) -> tuple[Shape, ...]:
        """The ways to keep all these parts of the schema at once."""
        distinct = {id(schema): schema for schema in schemas if schema is not True}
        if (key := tuple(distinct)) not in self._made:
            branches = self._branches(list(distinct.values()), [[]])
            self._made[key] = tuple(Shape(name, parts, self) for parts in branches for name in _common_types(parts))
        return self._made[key]

    def _branches(self, schemas: Sequence[Any], branches: list[list[Part]]) -> list[list[Part]]:
        """Each of `branches` with `schemas` added, once for each way to decide their choices."""
        for schema in schemas:
            if schema is not True:
                room = _MAX_BRANCHES // max(len(branches), 1)
                branches = [longer for parts in branches for longer in self._with(schema, parts, room)]
        return branches

    def _with(self, schema: Any, parts: list[Part], room: int) -> list[list[Part]]:
        if schema is False or any(schema is part for part in parts):
            return [] if schema is False else [parts]
        target = [self.schema.target(schema["$ref"])] if "$ref" in schema else []
        if target and self.schema.ref_hides_siblings:
            return self._branches(target, [parts])
        if id(schema) not in self._implied:
            self._implied[id(schema)] = list(_implications(schema))
        branches = self._branches([*target, *schema.get("allOf", []), *self._implied[id(schema)]], [[*parts, schema]])
        for choices in (schema[keyword] for keyword in ("anyOf", "oneOf") if keyword in schema):
            chosen = list(islice(chain.from_iterable(self._branches([one], branches) for one in choices), room + 1))
            branches = chosen if len(chosen) <= room else branches
        return [branch for branch in branches if _common_types(branch)]

    def example(self, shape: Shape) -> str | None:
        """A shape that needs itself has none. One found in a pass may give others one, so passes are repeated."""
        while True:
            known = len(self._examples)
            if (found := self._example(shape, set())) is not None or len(self._examples) == known:
                return found

    def _example(self, shape: Shape, tried: set[Shape]) -> str | None:
        if shape in self._examples or shape in tried:
            return self._examples.get(shape)
        tried.add(shape)
        if shape.type in ("object", "array"):
            found = self._container_example(shape, tried)
        else:
            found = next(shape.scalar_examples(), None)
        if found is None or len(found) > MAX_SHORTEST:
            return None
        self._examples[shape] = found
        return found

    def _container_example(self, shape: Shape, tried: set[Shape]) -> str | None:
        members: Sequence[str | int] | None = (
            shape.missing_keys(()) if shape.type == "object" else range(shape.min_size)
        )
        if members is None or shape.min_size > shape.max_size:
            return None
        texts: list[str] = []
        for member in members:
            children = shape.stated_child(member)
            found = min(filter(None, (self._example(child, tried) for child in children)), key=len, default=None)
            if found is None:
                return None
            found = unused_example(children, texts) or found if shape.is_unique else found
            texts.append(found if isinstance(member, int) else f'"{escaped(member)}":{found}')
        return ("{%s}" if shape.type == "object" else "[%s]") % ",".join(texts)

    def dead_end(self) -> Path:
        """For a schema with no valid value: the deepest field that has none."""
        path, shapes, seen = list[str | int](), self.of([self.schema.root]), set[Shape]()
        while shapes and shapes[0] not in seen:
            seen.add(shape := shapes[0])
            needed: dict[str, Iterable[str | int]] = {"object": shape.required, "array": range(shape.min_size)}
            members = needed.get(shape.type, ())
            if (member := next((member for member in members if not shape.child(member)), None)) is None:
                break
            path, shapes = [*path, member], shape.stated_child(member)
        return tuple(path)


@lru_cache(256)
def shapes_of(schema: Schema) -> Shapes:
    return Shapes(schema)


def unused_example(shapes: Sequence[Shape], used: Collection[str]) -> str | None:
    """A scalar for an array whose items must differ."""
    scalars = (shape for shape in shapes if shape.type not in ("object", "array"))
    return next((text for shape in scalars for text in shape.scalar_examples() if text not in used), None)


def _distinct(keys: Iterator[str]) -> Iterator[str]:
    seen = set()
    for key in keys:
        if key not in seen:
            seen.add(key)
            yield key


def _names(types: str | list[str]) -> list[str]:
    return [types] if isinstance(types, str) else types


def _type_of(value: Any) -> str:
    return _PYTHON_TYPES.get(type(value), "null")


def _listed_values(part: Part) -> list[Any] | None:
    return [part["const"]] if "const" in part else part.get("enum")


def _common_types(parts: Sequence[Part]) -> list[str]:
    types = set(TYPES)
    for part in parts:
        if "type" in part:
            types &= {"number" if name == "integer" else name for name in _names(part["type"])}
        if (values := _listed_values(part)) is not None:
            types &= set(map(_type_of, values))
    return [name for name in TYPES if name in types]


def _item_schema(part: Part, index: int) -> Any:
    items = part.get("items", True)
    first, others = (
        (items, part.get("additionalItems", True)) if isinstance(items, list) else (part.get("prefixItems", []), items)
    )
    return first[index] if index < len(first) else others


# What other keywords imply, said in those that shapes read.


def _implications(schema: Part) -> Iterator[Any]:
    for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
        for key, needed in schema.get(keyword, {}).items():
            yield {
                "anyOf": [{"properties": {key: False}}, {"required": needed} if isinstance(needed, list) else needed]
            }
    if "not" in schema:
        yield _failing(schema["not"])
    if "if" in schema:
        met, unmet = [schema["if"], schema.get("then", True)], [_failing(schema["if"]), schema.get("else", True)]
        yield {"anyOf": [{"allOf": met}, {"allOf": unmet}]}
    if (choices := schema.get("oneOf")) and all(_only_has(choice, {"required", "type"}) for choice in choices):
        alone = [[choice, *(_failing(other) for other in choices if other is not choice)] for choice in choices]
        yield {"anyOf": [{"allOf": parts} for parts in alone]}
    if isinstance(tag := schema.get("discriminator"), dict) and isinstance(tag.get("propertyName"), str):
        yield {"required": [tag["propertyName"]]}  # even a tag with a default, or pydantic cannot choose the class
    values = _listed_values(schema) or []
    if containers := [value for value in values if isinstance(value, dict | list)]:
        scalars = [value for value in values if not isinstance(value, dict | list)]
        yield {"anyOf": [{"enum": scalars}, *map(_spelt_out, containers)]}


def _only_has(schema: Any, keywords: set[str]) -> bool:
    is_plain = isinstance(schema, dict) and schema.keys() <= keywords | _ANNOTATIONS
    return is_plain and schema.get("type", "object") == "object"


def _failing(schema: Any) -> Any:
    """A schema that takes every value that fails this one. It says something only of an object's keys."""
    if not _only_has(schema, {"required", "properties", "type"}):
        return True
    absent = [{"type": "object", "properties": {key: False}} for key in schema.get("required", [])]
    wrong = [
        {"type": "object", "required": [key], "properties": {key: {"not": part}}}
        for key, part in schema.get("properties", {}).items()
    ]
    no_object = [{"type": [name for name in TYPES if name != "object"]}] if "type" in schema else []
    return {"anyOf": [*absent, *wrong, *no_object]}


def _spelt_out(value: dict[str, Any] | list[Any]) -> Part:
    if isinstance(value, list):
        items = [{"const": item} for item in value]
        return {"type": "array", "prefixItems": items, "minItems": len(items), "maxItems": len(items)}
    properties = {key: {"const": member} for key, member in value.items()}
    return {"type": "object", "properties": properties, "required": list(value), "additionalProperties": False}
