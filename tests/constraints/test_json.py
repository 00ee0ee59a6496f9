"""JSON's matcher against jsonschema and pydantic, with no model."""

import dataclasses
import datetime
import decimal
import enum
import json
import random
from pathlib import Path
from typing import Annotated, Literal

import jsonschema
import pydantic
import pytest
import tiny
from schemas import CLOSED, INTEGER, NUMBER, TEXT, random_case, random_text, record
from typing_extensions import TypedDict
from walks import CHAIN, walk

from dabexp import constraints as c
from dabexp.constraints import patterns
from dabexp.constraints.strictness import strict
from dabexp.errors import UserError

FORMATS = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri", "uri-reference"]
REVIEW = record(title=TEXT, text=TEXT, stars=INTEGER | {"minimum": 1, "maximum": 5})
DRAFT_4 = {"$schema": "http://json-schema.org/draft-04/schema#"}


def takes(rule, text):
    matcher = rule.start(CHAIN).advance(text)
    return matcher is not None and matcher.is_accepting


@pytest.mark.parametrize(
    "schema",
    [
        *(TEXT | {"format": name} for name in [*FORMATS, "phone"]),
        INTEGER | {"multipleOf": 97, "minimum": 1000},
        NUMBER | {"exclusiveMinimum": 0, "maximum": 0.5},
        NUMBER | {"minimum": -7.25, "exclusiveMaximum": -7},
        DRAFT_4 | INTEGER | {"minimum": 0, "exclusiveMinimum": True, "maximum": 30},
        TEXT | {"pattern": r"\d{3}-x", "minLength": 12},
        TEXT | {"minLength": 2, "maxLength": 4},
        {"const": {"é": ["ü", 1.5]}},
        {"enum": [1, 10, "a", None, [True]]},
        {"type": "object", "patternProperties": {r"^x_\d+$": TEXT}, "minProperties": 2} | CLOSED,
        {"type": "object", "propertyNames": {"enum": ["a", "ab"]}, "additionalProperties": NUMBER, "minProperties": 1},
        record(["b"], a=NUMBER, b=NUMBER, c=NUMBER) | {"maxProperties": 2},
        {"type": "array", "prefixItems": [TEXT, {"enum": ['a"b', 3]}], "minItems": 3},
        {"type": "array", "items": {"enum": ["a", "ab", "c"]}, "uniqueItems": True, "minItems": 2},
        {"type": "array", "items": INTEGER, "uniqueItems": True, "minItems": 3},
        record(["last"], child={"$ref": "#"}, last={"type": "boolean"}),
        record(a={"$ref": "#kind"}) | {"$defs": {"kind": {"$anchor": "kind", "enum": ["x"]}}},
        {"oneOf": [{"required": ["a"]}, {"required": ["b", "c"]}]},
        {"anyOf": [record(v=TEXT, tag={"const": "s"}), record(v=NUMBER, tag={"const": "n"})]},
        record(["a"], a=TEXT, b=NUMBER) | {"dependentRequired": {"a": ["b"]}},
        record(["a"], a=TEXT, b=NUMBER) | {"not": {"required": ["a", "b"]}},
        record(["a"], a={"enum": [1, 2]}, b=TEXT)
        | {"if": {"properties": {"a": {"const": 1}}}, "then": {"required": ["b"]}},
    ],
    ids=json.dumps,
)
def test_from_any_start_the_completion_gives_valid_json(schema):
    draft = jsonschema.validators.validator_for(schema)
    validator, rule = draft(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER), c.json(schema)
    for seed in range(4):
        for text, matcher in walk(rule, seed):
            assert takes(rule, text + matcher.completion), text
            validator.validate(json.loads(text + matcher.completion))


def test_any_valid_json_is_taken_in_any_layout_and_nothing_else_is():
    rng = random.Random(0)
    for _ in range(150):
        (schema, value), (_, other) = random_case(rng), random_case(rng)
        rule, validator = c.json(schema), jsonschema.Draft202012Validator(schema)
        validator.validate(value)
        assert takes(rule, text := random_text(rng, value)), (schema, text)
        assert takes(rule, json.dumps(other)) == validator.is_valid(other), (schema, other)


@pytest.mark.parametrize(
    ("schema", "text"),
    [
        (NUMBER | {"multipleOf": 0.01}, "19.99"),
        (INTEGER | {"minimum": 1000}, "1.5E+3"),
        (TEXT | {"pattern": r"^\w+$"}, '"Ren\\u00e9e"'),
        (TEXT | {"pattern": r"^(?=.*\d)[a-z\d]+$"}, '"abc1"'),
        (TEXT | {"format": "uri-reference"}, '"../a"'),
        (TEXT | {"format": "date"}, '"2400-02-29"'),
        ({"type": "array", "contains": {"const": 1}}, "[2, 1]"),
    ],
)
def test_rarer_valid_json_is_taken(schema, text):
    assert takes(c.json(schema), text)


@pytest.mark.parametrize(
    ("schema", "taken", "refused"),
    [
        (REVIEW | CLOSED, '{\n  "title": "", "text": "", "stars": 1', ","),
        (REVIEW, '{"title": "a', "\n"),
        (REVIEW, "{" + " " * 200, " "),
        (REVIEW, "{" + ",".join(f'"k{number}": 1' for number in range(10)) + ', "', "k"),
        ({"type": "object"}, '{"a": 1, "a', '"'),
        (NUMBER, "1" * 330, "1"),
        (NUMBER, "1e99", "9"),
        (TEXT, '"\\ud83d', '"'),
        (TEXT | {"format": "date"}, '"2023-02-2', "9"),
        ({"type": "array", "uniqueItems": True}, '[{"a": 1, "b": 2}, {"b": 2, "a": 1', "}"),
        (None, "", "7"),
    ],
)
def test_json_does_not_run_on(schema, taken, refused):
    assert c.json(schema).start(CHAIN).advance(taken).advance(refused) is None


@pytest.mark.parametrize(
    ("schema", "text"),
    [(REVIEW, "{\n\n"), (REVIEW, '{"x'), (NUMBER | {"minimum": 0, "maximum": 1}, "8"), (INTEGER, "3.")],
)
def test_the_strict_form_refuses_what_is_valid_but_leads_astray(schema, text):
    first = c.json(schema).start(CHAIN)
    assert first.advance(text) and not strict(first).advance(text)


def test_a_field_sees_its_content():
    rule = c.json(REVIEW, fields={"text": c.count("words", 2, 3) & c.forbid(["very bad"])})
    matcher = rule.start(CHAIN).advance('{"title": "a very bad title", "text": "very')
    assert (matcher.advance('"'), matcher.advance("\\nbad "), matcher.in_grammar) == (None, None, False)
    assert matcher.advance("\\nb").backtrack("ad ").characters == len("very\\nb")
    assert takes(rule, '{"title": "", "text": "very\\nfine", "stars": 2}')
    short = '{"title": "", "text": "fine", "stars": 2}'
    assert rule.measure(CHAIN, short).summary == "not valid, at 'text': 1 word, of 2 to 3"


def test_a_path_runs_through_objects_and_arrays():
    schema = record(name=TEXT, pets={"type": "array", "items": record(name=TEXT)})
    rule = c.json(schema, fields={"pets.name": c.choice(["Rex"])})
    for second, is_kept in (("Rex", True), ("Tom", False)):
        text = json.dumps({"name": "Ann", "pets": [{"name": "Rex"}, {"name": second}]})
        assert rule.holds(CHAIN, text) == takes(rule, text) == is_kept


def test_fields_with_no_schema_must_be_there():
    rule = c.json(fields={"a.b": c.choice(["x"])})
    assert rule.start(CHAIN).completion == '{"a":{"b":"x"}}'
    assert not rule.holds(CHAIN, "{}")


class Colour(enum.Enum):
    RED = "red"
    BLUE = "blue"


class Cat(pydantic.BaseModel):
    kind: Literal["cat"] = "cat"


class Dog(pydantic.BaseModel):
    kind: Literal["dog"] = "dog"


class Sum(pydantic.BaseModel):
    terms: "list[Sum | Product | int]"


class Product(pydantic.BaseModel):
    left: "Sum | Product | int"


class Point(TypedDict):
    x: int


@dataclasses.dataclass
class Box:
    corner: Point


UUID = "9f1c2a3e-5b6d-4c7e-8f90-123456789abc"


@pytest.mark.parametrize(
    ("hint", "valid", "refused"),
    [
        (Box, '{"corner": {"x": 1}}', '{"corner": {}'),
        (list[Cat], '[{}, {"kind": "cat"}]', '[{"kind": "d'),
        (set[Colour], '["blue", "red"]', '["red", "r'),
        (dict[Colour, int], '{"blue": 1}', '{"g'),
        (dict[int, str], '{"-1": "a"}', '{"a'),
        (tuple[int, str], '[1, "a"]', '[1, "a",'),
        (Annotated[Cat | Dog, pydantic.Field(discriminator="kind")], '{"kind": "dog"}', "{}"),
        (Sum | Product, '{"left": {"terms": [1, {"left": 2}]}}', '{"left": ""}'),
        (pydantic.UUID4, f'"{UUID}"', f'"{UUID[:14]}1'),
        (Path, '"/a/b c.txt"', "1"),
        (decimal.Decimal, '"1.50"', "["),
        (int | None, "null", "t"),
        (datetime.datetime, '"2025-03-14T09:30:00"', '"2025-13'),
        (datetime.time, '"09:30"', '"24'),
        (pydantic.NaiveDatetime, '"2025-03-14T09:30:00"', '"2025-03-14T09:30:00Z'),
        (pydantic.AwareDatetime, '"2025-03-14T09:30:00Z"', '"2025-03-14T09:30:00"'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_any_type_of_pydantic_is_a_rule(hint, valid, refused):
    rule = c.json(hint)
    assert takes(rule, valid) and rule.start(CHAIN).advance(refused) is None
    assert rule.parse(CHAIN, valid) == pydantic.TypeAdapter(hint).validate_json(valid)
    assert rule.holds(CHAIN, rule.start(CHAIN).completion) and rule.statement("", ())


def test_the_model_is_told_the_schema_unless_the_prompt_has_it():
    rule = c.json(REVIEW, fields={"text": c.count("words", max=9)})
    on_field = 'For "text": Write at most 9 words.'
    assert '"stars": ' in rule.statement("Review it.", ()) and "properties" not in rule.statement("Review it.", ())
    for shown in (json.dumps(REVIEW, indent=2), str(REVIEW)):
        assert rule.statement(f"Use {shown}", ()) == on_field


@pytest.mark.parametrize("text", ['{"star', "[NaN]", "[1e999]", '{"a": 1} more', "[" * 5000], ids=lambda text: text[:9])
def test_broken_json_fails_the_plain_check(text):
    assert not c.json().holds(CHAIN, text)


@pytest.mark.parametrize("rule", [c.regex("[xz]{40}"), c.choice(["xz" * 20]), c.json(REVIEW)], ids=lambda one: one.kind)
def test_a_shortest_text_over_the_limit_is_refused(rule, models):
    vocabulary = tiny.engine_for(models.gpt2).vocabulary
    rule.check(vocabulary, 40, ())
    with pytest.raises(UserError, match="Raise the limit of 20"):
        rule.check(vocabulary, 20, ())


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("schema", "cause"),
    [
        ({"type": "text"}, r"not valid at \$.type"),
        (record(a={"$ref": "other.json"}), "at 'a'.*outside it. Copy"),
        (record(a={"$ref": "#/$defs/a"}), "at 'a'.*points to nothing"),
        (record(a=record(b=TEXT | {"minLength": 3, "maxLength": 2})), "at 'a.b'.*Loosen it"),
        (record(a=INTEGER | {"minimum": 1.2, "maximum": 1.8}), "at 'a'.*Loosen it"),
        (record(a={"$ref": "#"}), "at 'a.a'.*make it optional"),
        (record(a={"type": "array", "minItems": 10**6}), "at 'a'.*over 5,000"),
        (record(a={"pattern": "("}), "at 'a'.*no regular expression"),
        ({"$ref": "#"}, "in a circle"),
        ({"description": "a" * 100_000}, "limit is 100,000"),
        (nested(60), "50 deep"),
        ({"$schema": 5}, "must be a text"),
        ({"const": "\ud800"}, "half of a character"),
        ("Ticket", "as a dict, or a type"),
        (nested, "as a dict, or a type"),
        (random.Random, "no JSON form"),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_a_refusal_names_its_field_and_a_way_out(schema, cause):
    with pytest.raises(UserError, match=cause):
        c.json(schema)


@pytest.mark.parametrize(
    ("path", "cause"), [("txet", "keys are title, text, stars"), ("stars", "no string at 'stars'")]
)
def test_a_rule_on_a_field_needs_a_string_there(path, cause):
    with pytest.raises(UserError, match=cause):
        c.json(REVIEW, fields={path: c.choice(["a"])})


def test_the_plain_check_does_not_hang(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.01)
    slow, text = "^(a|aa)+$", "a" * 90 + "b"
    keyed = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"inner": {"$ref": "#"}}}
    keyed |= {"patternProperties": {slow: TEXT}} | CLOSED
    assert not c.json({"pattern": slow}).holds(CHAIN, json.dumps(text))
    assert not c.json(keyed).holds(CHAIN, json.dumps({"inner": {text: ""}}))
