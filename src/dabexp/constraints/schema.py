"""A JSON schema, checked for what would be slow or unsafe, and the plain check of a value against it."""

import json
from collections.abc import Callable, Iterator
from fractions import Fraction
from functools import lru_cache
from typing import Any, NamedTuple

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import SchemaError, best_match
from referencing import Registry
from referencing.exceptions import Unresolvable
from referencing.jsonschema import specification_with

from dabexp.constraints.patterns import compiled, matched, require_whole
from dabexp.errors import UserError, require

MAX_SCHEMA = 100_000  # characters, as JSON
MAX_SHORTEST = 5_000  # characters of the shortest JSON that keeps it
MAX_DEPTH = 50
_HOLD_SCHEMAS = (
    *("allOf", "anyOf", "oneOf", "not", "if", "then", "else"),
    *("prefixItems", "items", "additionalItems", "unevaluatedItems", "contains"),
    *("additionalProperties", "unevaluatedProperties", "propertyNames"),
)
_NAME_SCHEMAS = ("properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas")
_OLD_DRAFTS = (validators.Draft4Validator, validators.Draft6Validator, validators.Draft7Validator)

Path = tuple[str | int, ...]


class Fault(NamedTuple):
    """Why a document is not valid."""

    path: Path  # to the value at fault
    message: str
    is_of_members: bool = False  # whether an object or an array holds the wrong members, and no wrong value

    def __str__(self) -> str:
        return f"at {dotted(self.path)}: {self.message:.200}" if self.path else f"{self.message:.200}"


def dotted(path: Path) -> str:
    return f"{'.'.join(map(str, path))!r:.100}" if path else "its top level"


class Schema:
    def __init__(self, text: str) -> None:
        require(len(text) <= MAX_SCHEMA, f"The schema has {len(text):,} characters. The limit is {MAX_SCHEMA:,}.")
        stated = json.loads(text)
        stated = {} if stated is True else stated
        require(isinstance(stated, dict), f"A schema is a JSON object, and not {text:.40}.")
        require(_depth(stated) <= MAX_DEPTH, f"The schema is nested over {MAX_DEPTH} deep.")
        require(isinstance(stated.get("$schema", ""), str), "The schema's $schema must be a text.")
        require_whole("The schema", json.dumps(stated, ensure_ascii=False))
        draft: Any = validators.validator_for(stated, default=_draft_of(stated))
        require(draft is not validators.Draft3Validator, "The schema is of draft 3. Write it in draft 4 or later.")
        try:
            draft.check_schema(stated, format_checker=None)
        except SchemaError as error:
            raise UserError(f"The schema is not valid at {error.json_path}: {error.message:.200}.") from None
        self.ref_hides_siblings = draft in _OLD_DRAFTS
        # With `$schema`, jsonschema would change to a class of its own, which has no timeouts.
        self.root = rewritten(stated, lambda part, path: {key: part[key] for key in part if key != "$schema"})
        resource = specification_with(draft.META_SCHEMA["$schema"]).create_resource(self.root)
        self._resolver = Registry().resolver_with_root(resource)
        rewritten(self.root, self._checked)
        self._validator = validators.extend(draft, _KEYWORDS)(
            self.root, format_checker=Draft202012Validator.FORMAT_CHECKER, registry=Registry()
        )

    def fault(self, value: Any) -> Fault | None:
        if (error := best_match(self._validator.iter_errors(value))) is None:
            return None
        return Fault(tuple(error.absolute_path), error.message, isinstance(error.instance, dict | list))

    def allows(self, part: Any, value: Any) -> bool:
        """Whether a value is valid for a part of this schema."""
        return next(self._validator.descend(value, part), None) is None

    def target(self, reference: str) -> Any:
        return self._resolver.lookup(reference).contents

    def _checked(self, part: dict[str, Any], path: Path) -> dict[str, Any]:
        try:
            for pattern in patterns_of(part):
                compiled(pattern)
            for keyword in ("minLength", "minItems", "minProperties"):
                require(part.get(keyword, 0) <= MAX_SHORTEST, f"Its {keyword} is over {MAX_SHORTEST:,}. Lower it.")
            if "$ref" in part:
                self._require_target(str(part["$ref"]))
        except UserError as error:
            raise UserError(f"The schema, at {dotted(path)}: {error}") from None
        return part

    def _require_target(self, reference: str) -> None:
        try:
            is_found = isinstance(self.target(reference), dict | bool)
        except (Unresolvable, TypeError, ValueError):
            is_found = False
        fault = "points to nothing" if reference.startswith("#") else "is outside it"
        require(is_found, f"The $ref {reference!r:.80} {fault}. Copy the schema that it means into $defs.")


@lru_cache(256)
def schema_of(text: str) -> Schema:
    return Schema(text)


def rewritten(schema: Any, change: Callable[[dict[str, Any], Path], dict[str, Any]], path: Path = ()) -> Any:
    """With `change` made to it and to each schema in it. `change` is also given the names that lead there."""
    if isinstance(schema, list):
        return [rewritten(part, change, path) for part in schema]
    if not isinstance(schema, dict):
        return schema
    parts = {key: rewritten(schema[key], change, path) for key in _HOLD_SCHEMAS if key in schema}
    for key in (key for key in _NAME_SCHEMAS if isinstance(schema.get(key), dict)):
        parts[key] = {name: rewritten(part, change, (*path, name)) for name, part in schema[key].items()}
    return change(schema | parts, path)


def patterns_of(schema: dict[str, Any]) -> list[str]:
    return [*([schema["pattern"]] if "pattern" in schema else []), *schema.get("patternProperties", {})]


def member_schemas(schema: dict[str, Any], key: str) -> list[Any]:
    """Those that an object's schema gives to the value of a key."""
    parts = [part for pattern, part in schema.get("patternProperties", {}).items() if finds(pattern, key)]
    if key in schema.get("properties", {}):
        return [schema["properties"][key], *parts]
    return parts or [schema.get("additionalProperties", True)]


def finds(pattern: str, text: str) -> bool:
    return matched(compiled(pattern).search, text)


def exactly(number: float) -> Fraction:
    """As it was written: 0.1 is a tenth."""
    return Fraction(str(number))


def _draft_of(schema: dict[str, Any]) -> Any:
    """For one that names none: the newest that it is valid in."""
    drafts = Draft202012Validator, validators.Draft7Validator, validators.Draft4Validator
    return next((draft for draft in drafts if draft(draft.META_SCHEMA).is_valid(schema)), drafts[0])


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while containers := [member for member in level if isinstance(member, dict | list)]:
        depth += 1
        level = [member for outer in containers for member in (outer.values() if isinstance(outer, dict) else outer)]
    return depth


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not finds(pattern, value):
        yield ValidationError(f"{value!r:.60} does not match {pattern!r:.60}")


def _other_keys(validator: Any, stated: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    for key in value if isinstance(value, dict) else ():
        for part in member_schemas(schema, key)[key in schema.get("properties", {}) :]:
            if part is False:
                yield ValidationError(f"the key {key!r:.60} is not allowed")
            else:
                yield from validator.descend(value[key], part, path=key)


def _multiple_of(validator: Any, step: float, value: Any, schema: Any) -> Iterator[ValidationError]:
    if validator.is_type(value, "number") and exactly(value) % exactly(step):
        yield ValidationError(f"{value} is no multiple of {step}")


# jsonschema's own run `re`, which has no timeout, and divide floats, by which 19.99 is no multiple of 0.01.
_KEYWORDS = {
    "pattern": _pattern,
    "patternProperties": _other_keys,
    "additionalProperties": _other_keys,
    "multipleOf": _multiple_of,
}
