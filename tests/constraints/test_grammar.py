"""regex, choice and json: their states against their plain checks, and what they refuse."""

import json
import random
import re
import string
from datetime import date
from pathlib import Path
from typing import Literal

import jsonschema
import pydantic
import pytest
import tiny

from dabexp import constraints as c
from dabexp.constraints import patterns
from dabexp.constraints.rule import state_of
from dabexp.errors import UserError

SCHEMAS = Path(__file__).parents[2] / "shared/data/rules/schemas.jsonl"
FORMATS = ["date-time", "time", "date", "duration", "email", "hostname", "ipv4", "ipv6", "uuid", "uri", "uri-reference"]


def record(required=None, **properties):
    return {"type": "object", "properties": properties, "required": required or list(properties)}


TEXT, NUMBER = {"type": "string"}, {"type": "number"}
REVIEW = record(title=TEXT, text=TEXT, stars={"type": "integer", "minimum": 1, "maximum": 5})


@pytest.fixture(scope="module")
def chain(models):
    return tiny.engine_for(models.gpt2).chains("Hi", 1)[0]


def walk(rule, chain, seed, steps=25):
    """Each text along a random way through the rule, with its state."""
    rng, state, text = random.Random(seed), rule.start(chain), ""
    for _ in range(steps):
        yield text, state
        offered = [list(state.hints), rng.sample(string.printable + "é", 30)]
        rng.shuffle(offered)
        rng.shuffle(offered[0])
        piece = next(filter(state.after, [*offered[0], *offered[1]]), None)
        if piece is None:
            assert state.complete, f"a dead end after {text!r}"
            return
        state, text = state.after(piece), text + piece


def assert_endings_are_valid(schema, chain, seeds):
    draft = jsonschema.validators.validator_for(schema)
    validator = draft(schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER)
    for seed in seeds:
        for text, state in walk(c.json(schema), chain, seed):
            assert state.after(state.ending).complete
            assert state.after(state.forced)
            validator.validate(json.loads(text + state.ending))


@pytest.mark.parametrize(
    "schema",
    [
        *({"type": "string", "format": name} for name in FORMATS),
        {"type": "integer", "multipleOf": 97, "minimum": 1000},
        {"type": "number", "exclusiveMinimum": 0, "maximum": 0.5},
        {"type": "string", "pattern": r"\d{3}-x", "minLength": 12},
        {"const": {"é": ["ü", 1.5]}},
        {"type": "object", "patternProperties": {r"^x_\d+$": TEXT}, "additionalProperties": False, "minProperties": 2},
        {"type": "array", "prefixItems": [TEXT, {"enum": ['a"b', 3]}], "minItems": 3},
        record(["last"], child={"$ref": "#"}, last={"type": "boolean"}),
        {"oneOf": [{"required": ["a"]}, {"required": ["b", "c"]}]},
        record(["a"], a=TEXT, b=NUMBER) | {"dependentRequired": {"a": ["b"]}},
        record(["a"], a=TEXT, b=NUMBER) | {"not": {"required": ["a", "b"]}},
    ],
    ids=json.dumps,
)
def test_from_any_start_the_ending_gives_valid_json(schema, chain):
    assert_endings_are_valid(schema, chain, range(2))


@pytest.mark.skipif(not SCHEMAS.exists(), reason="needs ../shared/data")
def test_real_schemas_are_closed_or_refused(chain):
    refused = 0
    for line in SCHEMAS.read_text().splitlines():
        schema = json.loads(line)["schema"]
        try:
            ending = c.json(schema).start(chain).ending
        except UserError:
            refused += 1
        else:
            jsonschema.validate(
                json.loads(ending), schema, format_checker=jsonschema.Draft202012Validator.FORMAT_CHECKER
            )
    assert refused == 2


@pytest.mark.parametrize(
    "pattern", [r".*foo\d+", r"(\w+ ){3}\w+\.", r"[\w.]+@\w+\.(com|org)", r"(?i)\Aab?c{2,}\Z", r"(ab|b[^\s\]]){2,4}é"]
)
def test_from_any_start_the_ending_matches(pattern, chain):
    for seed in range(3):
        for text, state in walk(c.regex(pattern), chain, seed):
            assert re.fullmatch(pattern, text + state.ending)
            assert state.complete == bool(re.fullmatch(pattern, text))


def test_a_pattern_guides(chain):
    state = c.regex(r"Dear (Sir|Madam), [a-z ]{5,9}").start(chain)
    assert (state.forced, state.ending, state.rigid) == ("Dear ", "Dear Sir, aaaaa", True)
    state = state.after("Dear Madam, he")
    assert (state.need, state.room, state.rigid) == ({"characters": 3}, {"characters": 7}, False)
    assert state.after("X") is None


def test_a_choice_guides(chain):
    state = c.choice(["no", "not sure", "yes"]).start(chain)
    assert (state.owed, state.complete, state.after("m")) == ((("no", "yes", "not sure"),), False, None)
    assert (state.after("no").complete, state.after("no").forced, state.after("not").forced) == (True, "", " sure")


@pytest.mark.parametrize(
    ("schema", "taken", "refused"),
    [
        (REVIEW, '{\n  "title": "", "text": "", "stars": 1', ","),
        (REVIEW, '{"title": "a', "\n"),
        (REVIEW, "{\n", "\n"),
        (REVIEW, '{"', "x"),
        ({"type": "object"}, '{"a": 1, "a', '"'),
        (NUMBER, "1" * 20, "1"),
        (NUMBER, "1e99", "9"),
        ({"type": "string", "format": "date"}, '"2023-02-2', "9"),
        (None, "", "7"),
    ],
)
def test_json_does_not_run_on(schema, taken, refused, chain):
    assert c.json(schema).start(chain).after(taken).after(refused) is None


def test_a_schema_can_invite_more_keys(chain):
    state = c.json(record(a=NUMBER) | {"additionalProperties": TEXT}).start(chain)
    assert state.after('{"a": 1, "b": ""}').complete


def test_a_field_sees_its_content_and_shows_through(chain):
    text = c.count("words", 2, 3) & c.forbid(["very bad"]) & c.ends_with('"!')
    rule = c.json(REVIEW, fields={"text": text})
    first = rule.start(chain)
    assert (first.ending, first.need) == ('{"title":"","text":"\\"!","stars":1}', {"words": 2})
    state = first.after('{"title": "a very bad title", "text": "very')
    assert (state.need, state.room, state.rigid) == ({"characters": 1, "words": 1}, {"words": 2}, False)
    assert (state.after('"'), state.after(" bad"), state.stump(" bad")) == (None, None, 4)
    assert state.after('\\nfine \\"!", "stars": 2}').complete
    assert rule.holds(chain, '{"title": "", "text": "very\\nfine \\"!", "stars": 2}')
    assert not rule.holds(chain, '{"title": "", "text": "fine\\"!", "stars": 2}')


def test_a_path_runs_through_objects_and_arrays(chain):
    schema = record(name=TEXT, pets={"type": "array", "items": record(name=TEXT)})
    rule = c.json(schema, fields={"pets.name": c.choice(["Rex"])})
    for second, is_kept in (("Rex", True), ("Tom", False)):
        text = json.dumps({"name": "Ann", "pets": [{"name": "Rex"}, {"name": second}]})
        assert rule.holds(chain, text) == bool(rule.start(chain).after(text)) == is_kept


def test_fields_with_no_schema_must_be_there(chain):
    rule = c.json(fields={"a.b": c.choice(["x"])})
    assert rule.start(chain).ending == '{"a":{"b":"x"}}'
    assert not rule.holds(chain, "{}")


class Cat(pydantic.BaseModel):
    kind: Literal["cat"]


class Dog(pydantic.BaseModel):
    kind: Literal["dog"]


class Owner(pydantic.BaseModel):
    born: date
    pet: Cat | Dog = pydantic.Field(discriminator="kind")

    @pydantic.field_validator("born")
    @classmethod
    def lately(cls, born):
        assert born.year > 1900
        return born


def test_a_pydantic_class_brings_its_validators(chain):
    rule = c.json(Owner)
    assert rule.holds(chain, rule.start(chain).ending)
    assert not rule.holds(chain, '{"born": "1800-01-01", "pet": {"kind": "dog"}}')


@pytest.mark.parametrize("text", ['{"star', "NaN", '{"a": 1} more', "[" * 5000])
def test_broken_json_fails_the_plain_check(text, chain):
    assert not c.json().holds(chain, text)


@pytest.mark.parametrize(
    "rule", [c.regex("[xz]{40}"), c.choice(["xz" * 20]), c.json(REVIEW)], ids=lambda rule: rule.kind
)
def test_a_shortest_text_over_the_budget_is_refused(rule, chain):
    rule.check(chain.vocabulary, 40, ())
    with pytest.raises(UserError, match="Raise the length from 20"):
        rule.check(chain.vocabulary, 20, ())


def test_a_fields_room_is_not_the_whole_texts(chain):
    both = c.json(REVIEW, fields={"title": c.count("characters", max=2)}) & c.count("words", 30)
    assert state_of(both, chain).after('{"title": "').after("ab")


def nested(depth):
    return {"items": nested(depth - 1)} if depth else {}


@pytest.mark.parametrize(
    ("make", "cause"),
    [
        (lambda: c.regex("(a"), "no regular expression"),
        (lambda: c.regex("(?=a)b"), "look-around"),
        (lambda: c.regex(r"(a)\1"), "backreferences"),
        (lambda: c.regex("a" * 10_001), "limit is 10,000"),
        (lambda: c.regex("((a{100}){100}){100}"), "over 10,000"),
        (lambda: c.regex("(" * 60 + "a" + ")" * 60), "50 deep"),
        (lambda: c.regex("(.*a.{200}){40}"), "too many expressions"),
        (lambda: c.regex("[a&&b]"), "no text keeps it"),
        (lambda: c.choice([]), "list of texts"),
        (lambda: c.choice([True]), "no text"),
        (lambda: c.json({"type": "text"}), r"not valid at \$.type"),
        (lambda: c.json({"type": "array", "uniqueItems": True}), "uniqueItems"),
        (lambda: c.json({"type": "string", "format": "phone"}), "phone"),
        (lambda: c.json({"$ref": "other.json"}), "outside it"),
        (lambda: c.json({"$ref": "#/$defs/a"}), "points to nothing"),
        (lambda: c.json({"type": "string", "minLength": 3, "maxLength": 2}), "minLength"),
        (lambda: c.json({"type": "array", "minItems": 10**6}), "over 5,000"),
        (lambda: c.json({"$ref": "#"}), "no text keeps it"),
        (lambda: c.json({"description": "a" * 100_000}), "limit is 100,000"),
        (lambda: c.json(nested(60)), "50 deep"),
        (lambda: c.json({"$schema": 5}), "must be a text"),
        (lambda: c.json({"const": "\ud800"}), "half of a character"),
        (lambda: c.regex("\ud800"), "half of a character"),
        (lambda: c.choice(["\ud800"]), "half of a character"),
        (lambda: c.json(dict), "pydantic class"),
        (lambda: c.json(REVIEW, fields={"txet": c.choice(["a"])}), "keys are title, text, stars"),
        (lambda: c.json(REVIEW, fields={"stars": c.choice(["a"])}), "no string at 'stars'"),
    ],
)
def test_a_bad_grammar_is_refused_with_its_cause(make, cause):
    with pytest.raises(UserError, match=cause):
        make()


def test_no_plain_check_hangs(chain, monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.01)
    slow, text = "^(a|aa)+$", "a" * 90 + "b"
    keyed = {"$schema": "http://json-schema.org/draft-07/schema#", "properties": {"own": {"$ref": "#"}}}
    keyed |= {"patternProperties": {slow: TEXT}, "additionalProperties": False}
    assert not c.regex(slow).holds(chain, text)
    assert not c.json({"pattern": slow}).holds(chain, json.dumps(text))
    assert not c.json(keyed).holds(chain, json.dumps({"own": {text: ""}}))
