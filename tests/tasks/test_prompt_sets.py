"""The sets of prompts that ship with the package."""

import json
from collections import Counter

import jsonschema
import pytest

from dabexp.constraints.conflicts import require_compatible
from dabexp.constraints.notation import read_rules
from dabexp.records import read_records
from dabexp.tasks import TaskConfig
from dabexp.tasks.units import PROMPT_SETS, load_units

SIZES = {
    "paper": 15,
    "tuning": 30,
    "extended": 100,
    "test_default": 30,
    "chat_tuning": 16,
    "chat_test": 30,
    "leading": 30,
    "leading_tuning": 30,
    "everyday_dev": 200,
    "second_test": 60,
    "everyday_test": 100,
    "extraction_dev": 30,
    "extraction_test": 100,
}
EVERYDAY_RULES = {
    "count",
    "keywords",
    "forbid",
    "starts_with",
    "ends_with",
    "each",
    "occurs",
    "choice",
    "regex",
    "json",
}


def units_of(prompt_set):
    return load_units(TaskConfig(name="t", prompt_set=prompt_set))


def test_the_prompt_sets_have_their_sizes_and_share_nothing():
    sets = {name: {unit.prompt for unit in units_of(name)} for name in SIZES}
    assert {name: len(prompts) for name, prompts in sets.items()} == SIZES
    assert len(set.union(*sets.values())) == sum(SIZES.values())


@pytest.mark.parametrize("prompt_set", ["everyday_dev", "everyday_test"])
def test_everyday_requests_have_rules_of_every_kind_that_parse_and_agree(prompt_set):
    names = set()
    for unit in units_of(prompt_set):
        stated = json.loads(unit.rules)
        assert 1 <= len(stated) <= 4
        require_compatible(read_rules(stated, unit.where))
        names.update(*stated)
    assert names == EVERYDAY_RULES


def validate(value, schema):
    jsonschema.Draft202012Validator(schema, format_checker=jsonschema.FormatChecker()).validate(value)


@pytest.mark.parametrize(
    ("prompt_set", "kinds"),
    [
        ("extraction_dev", {"extraction": 14, "classification": 8, "tools": 8}),
        ("extraction_test", {"extraction": 46, "classification": 27, "tools": 27}),
    ],
)
def test_each_known_answer_is_valid_for_its_schema(prompt_set, kinds):
    rows = [record.fields for record in read_records(str(PROMPT_SETS / f"{prompt_set}.jsonl"), "prompt")]
    assert Counter(row["kind"] for row in rows) == kinds
    for row in rows:
        if row["kind"] != "tools":
            validate(row["answer"], row["schema"])
            continue
        parameters = {tool["function"]["name"]: tool["function"]["parameters"] for tool in row["tools"]}
        assert 3 <= len(parameters) <= 5 and row["answer"]
        for call in row["answer"]:
            validate(call["arguments"], parameters[call["name"]])
