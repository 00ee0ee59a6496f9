"""regex, choice, grammar and quote: their matchers against their plain checks, and what they refuse."""

import re

import pytest
from walks import CHAIN, walk

from dabexp import constraints as c
from dabexp.constraints import patterns
from dabexp.constraints.notation import read_rules
from dabexp.errors import UserError

SUMS = 'start: sum\nsum: term ("+" term)*\nterm: /[0-9]+/ | "(" sum ")"'
QUERY = """
start: "SELECT " NAME (", " NAME)* " FROM " NAME (" WHERE " NAME " = " TEXT)? ";"
NAME: /[a-z_]+/
TEXT: /'[^']*'/
"""
BLOCKS = 'start: "begin " (start " ")* "end"'
SOURCE = "Hello team,\nthe printer isn't working. It shows error 3.5, says Renée. 打印机坏了"


@pytest.mark.parametrize(
    "pattern", [r".*foo\d+", r"(\w+ ){3}\w+\.", r"[\w.]+@\w+\.(com|org)", r"(?i)\Aab?c{2,}\Z", r"(ab|b[^\s\]]){2,4}é"]
)
def test_from_any_start_the_completion_matches(pattern):
    for seed in range(3):
        for text, matcher in walk(c.regex(pattern), seed):
            assert re.fullmatch(pattern, text + matcher.completion)
            assert matcher.is_accepting == bool(re.fullmatch(pattern, text))


@pytest.mark.parametrize("rule", [*map(c.grammar, (SUMS, QUERY, BLOCKS)), c.quote(SOURCE)], ids=lambda rule: rule.kind)
def test_from_any_start_the_completion_keeps_the_rule(rule):
    for seed in range(3):
        for text, matcher in walk(rule, seed):
            assert rule.holds(CHAIN, text + matcher.completion), text
            assert matcher.is_accepting == rule.holds(CHAIN, text)


def test_a_pattern_guides():
    first = c.regex(r"Dear (Sir|Madam), [a-z ]{5,9}").start(CHAIN)
    assert (first.suggestions[0], first.completion, first.in_grammar) == ("Dear ", "Dear Sir, aaaaa", True)
    later = first.advance("Dear Madam, he")
    assert (later.completion, later.in_grammar, later.advance("X")) == ("aaa", False, None)


def test_a_choice_goes_back_to_the_start_of_an_option_that_is_left_halfway():
    first = c.choice(["no", "not sure", "yes"]).start(CHAIN)
    assert (first.suggestions, first.is_accepting, first.advance("m")) == (("no", "not sure", "yes"), False, None)
    assert (first.advance("no").backtrack(".").characters, first.advance("not").backtrack(" so").characters) == (0, 3)


@pytest.mark.parametrize(("text", "is_kept"), [("(1+22)+3", True), ("(1+22", False), ("1+2 ", False), ("", False)])
def test_a_grammar_counts_its_brackets(text, is_kept):
    assert c.grammar(SUMS).holds(CHAIN, text) == is_kept


def test_a_quote_is_whole_words_of_its_source():
    kept = ["team,\nthe printer", "isn't working.", "3.5", "Renée", "坏了", SOURCE]
    broken = ["", "print", "rinter", "isn", "error 3", "the printer ", "The printer", "team, the", "Ren"]
    assert [text for text in [*kept, *broken] if c.quote(SOURCE).holds(CHAIN, text)] == kept


def test_a_quote_shows_its_source_only_where_the_prompt_lacks_it():
    assert SOURCE in c.quote(SOURCE).statement("What is wrong?", ())
    assert SOURCE not in c.quote(SOURCE).statement(f"What is wrong?\n{SOURCE}", ())


def test_each_rule_has_its_form_in_yaml():
    tool = {"name": "ring", "parameters": {}}
    stated = [{"grammar": SUMS}, {"json": {"fields": {"why": {"quote": "a, b"}}}}, {"tools": [tool]}]
    stated += [{"tools": {"tools": [tool], "choice": "ring"}}]
    expected = [c.grammar(SUMS), c.json(fields={"why": c.quote("a, b")}), c.tools([tool]), c.tools([tool], "ring")]
    assert read_rules(stated, "rules") == expected


@pytest.mark.parametrize("name", ["json", "quote", "grammar", "tools"])
def test_a_rule_stands_in_one_file_with_its_function(name):
    function = getattr(c, name)
    assert function.__annotations__["return"].__module__ == function.__module__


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
        (lambda: c.regex("\ud800"), "half of a character"),
        (lambda: c.choice([]), "list of texts"),
        (lambda: c.choice([True]), "must be a list of str"),
        (lambda: c.choice(["\ud800"]), "half of a character"),
        (lambda: c.grammar('root: "a"'), "a rule named start"),
        (lambda: c.grammar("start: word"), "word"),
        (lambda: c.grammar('start: "a" ('), "cannot be enforced"),
        (lambda: c.grammar("start: " + '"a" ' * 30_000), "over 100,000"),
        (lambda: c.quote(" \n"), "holds some text"),
        (lambda: c.quote("a " * 200_000), "over 200,000"),
    ],
)
def test_a_bad_rule_is_refused_with_its_cause(make, cause):
    with pytest.raises(UserError, match=cause):
        make()


def test_the_plain_check_of_a_pattern_does_not_hang(monkeypatch):
    monkeypatch.setattr(patterns, "SECONDS", 0.01)
    assert not c.regex("^(a|aa)+$").holds(CHAIN, "a" * 90 + "b")
