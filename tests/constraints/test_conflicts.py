"""Combinations of rules that cannot hold."""

import pytest

import dabexp
from dabexp import constraints as c
from dabexp.constraints.conflicts import require_compatible

NOTE = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}


@pytest.fixture(scope="module")
def model(models):
    return dabexp.Model.load(models.gpt2)


@pytest.mark.parametrize(
    ("rule", "cause"),
    [
        (c.regex(r"\d+") & c.keywords(["book"]), "must hold 'book'"),
        (c.regex(r"[a-z ]+") & c.ends_with("."), r"must hold '\.'"),
        (c.regex(r"\d+") & c.starts_with("a"), "must start 'a'"),
        (c.regex("Dear .*") & c.forbid(["dear"]), "must start 'Dear '"),
        (c.regex(".{9}") & c.count("characters", max=8), "more characters"),
        (c.regex(".{1,9}") & c.count("characters", 10), "more characters"),
        (c.choice(["yes", "no"]) & c.count("words", 2), "no option"),
        (c.choice(["yes", "no"]) & c.forbid(["yes", "no"]), "no option"),
        (c.choice(["yes", "no"]) & c.json(), "no option"),
        (c.json(NOTE) & c.starts_with("Sure"), "must start"),
        (c.json(NOTE) & c.ends_with("."), "ends with }"),
        (c.json(NOTE) & c.forbid([":"]), "must hold ':'"),
        (c.json(NOTE, fields={"a": c.count("words", 5) & c.count("words", max=4)}), "more words"),
        (c.starts_with("A") & c.starts_with("B"), "must start"),
        (c.ends_with("the end") & c.forbid(["end"]), "must hold 'the end'"),
    ],
)
def test_rules_that_contradict_each_other_are_refused(rule, cause, model, forbid):
    forbid("dabexp.model.prepared_engine")
    with pytest.raises(dabexp.UserError, match=f"cannot both hold: .*{cause}"):
        model.write("Hi", rule)


@pytest.mark.parametrize(
    "rule",
    [
        c.regex("[A-Z ]+") & c.keywords(["book"]),
        c.regex("(?i)[a-z]+") & c.ends_with("X"),
        c.choice(["yes", "no way"]) & c.count("words", 2),
        c.choice(["a book", "a road"]) & c.keywords(["book"]),
        c.ends_with(".") & c.forbid(patterns=[r"\A\W"]),
        c.json(NOTE) & c.forbid([","]),
    ],
)
def test_rules_that_only_seem_to_contradict_each_other_are_not(rule):
    assert require_compatible(rule.leaves()) is None
