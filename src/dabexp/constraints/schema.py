"""A JSON schema: its plain check, its grammar, and what it says of each place in a document."""

import json
import math
from collections.abc import Callable, Iterator
from functools import cached_property, lru_cache
from typing import Any
from urllib.parse import unquote

from jsonschema import Draft202012Validator, ValidationError, validators
from jsonschema.exceptions import SchemaError
from llguidance import LLMatcher
from referencing import Registry

from dabexp.constraints.llguidance_matcher import GrammarMatcher
from dabexp.constraints.patterns import compiled, matched, outline, require_whole
from dabexp.errors import UserError, require

MAX_SCHEMA = 100_000  # characters, as JSON
MAX_SHORTEST = 5_000  # characters of the shortest JSON that keeps it
MAX_DEPTH = 50
_SPACE = r" |\n[ \t]{0,24}"  # on one line or indented, as models write it
_ESCAPES = 'nrbtf\\"'
_BRANCHES = ("allOf", "anyOf", "oneOf")
_LISTS = (*_BRANCHES, "prefixItems", "items", "additionalItems", "additionalProperties", "not")
_MAPS = ("properties", "patternProperties", "definitions", "$defs", "dependencies", "dependentSchemas")
_NARROWER = {"uri-reference": "uri", "iri": "uri", "iri-reference": "uri", "idn-email": "email"}
# llguidance allows the year 0, leap seconds, and a 29th in every February.
_DAY = r"[1-9]\d{3}-(0[13-9]-..|1.-..|02-[01].|02-2[0-8])|([1-9]\d(0[48]|[2468][048]|[13579][26])|2000)-02-29"
_STRICTER = {"date": f"^({_DAY})", "time": "^..:..:[0-5]", "date-time": f"^({_DAY})T..:..:[0-5]"}
# A text of each format that has marks which a letter or a digit can put off for ever.
_EXAMPLES = {
    "date-time": "2001-01-01T01:01:01Z",
    "date": "2001-01-01",
    "time": "01:01:01Z",
    "duration": "P1D|P1M|PT1H|PT1S",
    "email": r"a@a\.aa",
    "uri": "a:a",
    "ipv6": "::1",
}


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
        try:
            draft.check_schema(stated, format_checker=None)
        except SchemaError as error:
            raise UserError(f"The schema is not valid at {error.json_path}: {error.message:.200}.") from None
        self.root = _rewritten(stated, _bounded)
        timed = validators.extend(draft, _TIMED)
        self._validator = timed(self.root, format_checker=Draft202012Validator.FORMAT_CHECKER, registry=Registry())
        narrowed = _rewritten(self.root, self._narrowed)
        self.place = Place(narrowed, [narrowed], "")
        options: Any = {"whitespace_pattern": _SPACE, "json_allowed_escapes": _ESCAPES}
        dialect = {key: stated[key] for key in ("$schema",) if key in stated and draft is not _draft_of(stated)}
        grammar = LLMatcher.grammar_from_json_schema(json.dumps(dialect | narrowed), overrides=options)
        self.matcher = GrammarMatcher.of("The schema", grammar)

    def takes(self, value: Any) -> bool:
        return self._validator.is_valid(value)

    def _narrowed(self, schema: dict[str, Any]) -> dict[str, Any]:
        """In words that llguidance knows. Whatever keeps the new schema keeps the old."""
        schema, added = dict(schema), list[dict[str, Any]]()
        for keyword in ("dependencies", "dependentRequired", "dependentSchemas"):
            for key, needed in schema.pop(keyword, {}).items():
                present = {"required": needed} if isinstance(needed, list) else needed
                added.append({"anyOf": [_without([key]), present]})
        if isinstance(schema.get("not"), dict) and list(schema["not"]) == ["required"]:
            added.append({"type": "object"} | _without(schema.pop("not")["required"]))
        if "oneOf" in schema:
            branches = [_target(self.root, branch) for branch in schema.pop("oneOf")]
            apart = _set_apart(branches)
            added.append({"oneOf": branches} if apart is None else {"anyOf": apart})
        if schema.get("uniqueItems") is False:
            del schema["uniqueItems"]
        if schema.get("format") in _NARROWER:
            schema["format"] = _NARROWER[schema["format"]]
        if schema.get("format") in _STRICTER:
            added.append({"pattern": _STRICTER[schema["format"]]})
        added += _inside(schema)
        return schema | {"allOf": [*schema.get("allOf", []), *added]} if added else schema


@lru_cache(256)
def schema_of(text: str) -> Schema:
    return Schema(text)


def _draft_of(schema: dict[str, Any]) -> Any:
    """For one that names none: the newest that it is valid in."""
    drafts = Draft202012Validator, validators.Draft7Validator, validators.Draft4Validator
    return next((draft for draft in drafts if draft(draft.META_SCHEMA).is_valid(schema)), drafts[0])


def _depth(value: Any) -> int:
    depth, level = 0, [value]
    while level := [own for own in level if isinstance(own, dict | list)]:
        depth, level = depth + 1, [part for own in level for part in (own.values() if isinstance(own, dict) else own)]
    return depth


def _rewritten(schema: Any, change: Callable[[dict[str, Any]], dict[str, Any]]) -> Any:
    """With `change` made to it and to each schema in it."""
    if isinstance(schema, list):
        return [_rewritten(part, change) for part in schema]
    if not isinstance(schema, dict):
        return schema
    parts = {key: _rewritten(schema[key], change) for key in _LISTS if key in schema}
    maps = [key for key in _MAPS if isinstance(schema.get(key), dict)]
    parts |= {key: {name: _rewritten(part, change) for name, part in schema[key].items()} for key in maps}
    return change(schema | parts)


def _bounded(schema: dict[str, Any]) -> dict[str, Any]:
    """Refuses what would be slow to compile. `$schema` goes, or the check would change to a class with no timeouts."""
    for pattern in _patterns(schema):
        compiled(pattern)
    for keyword in ("minLength", "minItems", "minProperties"):
        require(schema.get(keyword, 0) <= MAX_SHORTEST, f"The schema has a {keyword} over {MAX_SHORTEST:,}.")
    reference = str(schema.get("$ref", "#"))
    require(reference.startswith("#"), f"The schema's $ref {reference!r:.80} is outside it. Copy that into $defs.")
    return {key: value for key, value in schema.items() if key not in ("$schema", "x-guidance")}


def _patterns(schema: dict[str, Any]) -> list[str]:
    return [*([schema["pattern"]] if "pattern" in schema else []), *schema.get("patternProperties", {})]


def _inside(schema: dict[str, Any]) -> list[dict[str, Any]]:
    """llguidance lets an exclusive bound itself pass where the range is narrower than 1."""
    low, high = (
        next((schema[key] for key in keys if type(schema.get(key)) in (int, float)), math.nan)
        for keys in (("exclusiveMinimum", "minimum"), ("exclusiveMaximum", "maximum"))
    )
    margin = (high - low) / 1000
    bounds = {"exclusiveMinimum": ("minimum", low + margin), "exclusiveMaximum": ("maximum", high - margin)}
    is_narrow = 0 < high - low < 1
    return [
        {bound: float(f"{at:.12g}")}
        for key, (bound, at) in bounds.items()
        if is_narrow and schema.get(key, False) is not False
    ]


def _without(keys: list[str]) -> dict[str, Any]:
    """An object that lacks one of them."""
    return {"anyOf": [{"properties": {key: False}} for key in keys]}


def _set_apart(branches: list[Any]) -> list[Any] | None:
    """Where only their keys tell the branches apart: each lacks a key that each other one requires."""
    if not all(isinstance(branch, dict) and "required" in branch for branch in branches):
        return None
    lacked = [
        [
            [key for key in other["required"] if key not in branch["required"]]
            for other in branches
            if other is not branch
        ]
        for branch in branches
    ]
    tags = [part for branch in branches for part in branch.get("properties", {}).values() if isinstance(part, dict)]
    if not all(map(all, lacked)) or any("const" in tag or "enum" in tag for tag in tags):
        return None
    pairs = zip(branches, lacked, strict=True)
    return [{"type": "object", "allOf": [branch, *map(_without, keys)]} for branch, keys in pairs]


def _pointed(root: Any, reference: str) -> Any:
    """What a `$ref` names. One by anchor is known only to the libraries, and counts here as any value."""
    if reference != "#" and not reference.startswith("#/"):
        return {"additionalProperties": True}
    found = root
    try:
        for step in unquote(reference).split("/")[1:]:
            found = found[int(step) if isinstance(found, list) else step.replace("~1", "/").replace("~0", "~")]
    except (LookupError, TypeError, ValueError):
        raise UserError(f"The schema's $ref {reference!r:.80} points to nothing.") from None
    return found


def _target(root: Any, schema: Any) -> Any:
    """llguidance does not look behind a `$ref` to see that the branches of a `oneOf` exclude each other."""
    is_pointer = isinstance(schema, dict) and list(schema) == ["$ref"] and schema["$ref"].startswith("#/")
    return _pointed(root, schema["$ref"]) if is_pointer else schema


def _finds(pattern: str, text: str) -> bool:
    return matched(compiled(pattern).search, text)


def _pattern(validator: Any, pattern: str, value: Any, schema: Any) -> Iterator[ValidationError]:
    if isinstance(value, str) and not _finds(pattern, value):
        yield ValidationError(pattern)


def _other_keys(validator: Any, stated: Any, value: Any, schema: Any) -> Iterator[ValidationError]:
    for key in value if isinstance(value, dict) else ():
        parts = [part for pattern, part in schema.get("patternProperties", {}).items() if _finds(pattern, key)]
        if not parts and key not in schema.get("properties", {}):
            parts = [schema.get("additionalProperties", True)]
        for part in parts:
            yield from validator.descend(value[key], part)


# jsonschema's own run `re`, which has no timeout.
_TIMED = {"pattern": _pattern, "patternProperties": _other_keys, "additionalProperties": _other_keys}


class Place:
    """Every schema that may apply to one value. It guides, and the matcher decides."""

    def __init__(self, root: Any, schemas: list[Any], path: str) -> None:
        self.root, self.path = root, path  # the keys that lead to it, joined by dots
        self.schemas: list[dict[str, Any]] = []
        self._children: dict[str | int, Place] = {}
        waiting, seen = list(schemas), set()
        for schema in waiting:
            if isinstance(schema, dict) and id(schema) not in seen:
                seen.add(id(schema))
                self.schemas.append(schema)
                waiting += [part for keyword in _BRANCHES for part in schema.get(keyword, [])]
                waiting += [_pointed(root, schema["$ref"])] if "$ref" in schema else []

    def stated(self, keyword: str) -> list[Any]:
        return [schema[keyword] for schema in self.schemas if keyword in schema]

    @cached_property
    def required(self) -> list[str]:
        return [key for keys in self.stated("required") for key in keys]

    @cached_property
    def keys(self) -> list[str]:
        listed = [key for own in self.stated("properties") for key, part in own.items() if part is not False]
        return list(dict.fromkeys([*listed, *self.required]))

    @cached_property
    def is_closed(self) -> bool:
        """Whether to write only the keys that it lists. Left free, a small model adds keys without end."""
        invites = any(self.stated(keyword) for keyword in ("patternProperties", "const", "enum"))
        invites |= any(own is not False for own in self.stated("additionalProperties"))
        return bool(self.keys) and not invites and max(self.stated("minProperties"), default=0) <= len(self.keys)

    @cached_property
    def options(self) -> list[str]:
        listed = [*self.stated("const"), *(value for values in self.stated("enum") for value in values)]
        return [value for value in listed if isinstance(value, str)]

    @cached_property
    def endings(self) -> list[str]:
        """Of a string with a pattern or a format, or of a key with a pattern, shortest first."""
        patterns = [own for schema in self.schemas for own in _patterns(schema) if own not in _STRICTER.values()]
        patterns += [_EXAMPLES[name] for name in self.stated("format") if name in _EXAMPLES]
        return sorted({"", *(rest for own in patterns for rest in outline(own).rests)}, key=lambda own: (len(own), own))

    @cached_property
    def is_free(self) -> bool:
        """Whether a string here is prose."""
        return not (self.options or self.stated("pattern") or self.stated("format"))

    def child(self, member: str | int) -> "Place":
        """By key, or by its number in an array."""
        if isinstance(member, int):
            member = min(member, max(map(len, self._tuples), default=0))
        elif member not in self.keys:  # a model's own keys are not remembered
            return self._child(member)
        if member not in self._children:
            self._children[member] = self._child(member)
        return self._children[member]

    @cached_property
    def _tuples(self) -> list[list[Any]]:
        return [own for own in (*self.stated("prefixItems"), *self.stated("items")) if isinstance(own, list)]

    def _child(self, member: str | int) -> "Place":
        if isinstance(member, int):
            parts = [own[member] for own in self._tuples if member < len(own)]
            return Place(self.root, [*parts, *self.stated("items"), *self.stated("additionalItems")], self.path)
        parts = [own[member] for own in self.stated("properties") if member in own]
        parts += [part for own in self.stated("patternProperties") for key, part in own.items() if _finds(key, member)]
        path = f"{self.path}.{member}" if self.path else member
        return Place(self.root, parts or self.stated("additionalProperties"), path)

    def leads_to_text(self, path: str, depth: int = 0) -> bool:
        """Whether a string may stand at a dotted path. An array on the way stands for each of its items."""
        types = {name for own in self.stated("type") for name in (own if isinstance(own, list) else [own])}
        if "array" in types and depth < MAX_DEPTH and self.child(0).leads_to_text(path, depth + 1):
            return True
        if not path:
            return not types or "string" in types
        keys = [key for key in self.keys if f"{path}.".startswith(f"{key}.")]
        if not keys and not self.is_closed and (not types or "object" in types):
            keys = [path.partition(".")[0]]
        return any(self.child(key).leads_to_text(path[len(key) + 1 :]) for key in keys)
