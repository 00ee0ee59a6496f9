"""Rules in random combinations, against checks written here, and combinations that cannot hold."""

import json
import random
import re

import pytest

import dabexp
from dabexp import constraints as c
from dabexp.constraints.conflicts import require_compatible

NOTE = {"type": "object", "properties": {"a": {"type": "string"}}, "required": ["a"], "additionalProperties": False}


@pytest.fixture(scope="module")
def model(models):
    return dabexp.Model.load(models.gpt2)


def words(text):
    """What is left of each run between spaces, from its first letter or digit to its last."""
    return [found[0] for run in text.split() if (found := re.search(r"[^\W_](.*[^\W_])?", run))]


def lines(text):
    return [line.strip() for line in text.split("\n") if line.strip()]


UNITS = {
    "characters": list,
    "words": words,
    "lines": lines,
    "bullets": lambda text: [line for line in lines(text) if re.match(r"[-*\u2022]\s+\S", line)],
    "paragraphs": lambda text: [part for part in re.split(r"\n[^\S\n]*\n", text) if part.strip()],
}


def times(word, text):
    return len(re.findall(rf"(?<![^\W_]){word}(?![^\W_])", text, re.IGNORECASE))


def parsed(text):
    try:
        return json.loads(text)
    except ValueError:
        return None


def count(rng, depth):
    unit = rng.choice(list(UNITS))
    least = rng.randint(0, 2) * (6 if unit == "characters" else 1)
    most = least + rng.randint(1, 3) * (9 if unit == "characters" else 1)
    return c.count(unit, least, most), lambda text: least <= len(UNITS[unit](text)) <= most


def one_sentence(rng, depth):
    """Boundaries are a library's, so this check knows only the plain ones."""
    return c.count("sentences", max=1), lambda text: not re.search(r"[a-z]{4}[.!?] [A-Z][a-z]", text)


def each(rng, depth):
    unit, (rule, check) = rng.choice(["word", "line", "paragraph"]), rng.choice([starts, banned, function])(rng, depth)

    def parts(text):
        return [part.strip() for part in UNITS[f"{unit}s"](text)]

    if rng.random() < 0.5:
        return c.each(unit, rule), lambda text: all(map(check, parts(text)))
    return c.each(unit, [None, rule]), lambda text: len(parts(text)) > 1 and check(parts(text)[1])


def starts(rng, depth):
    start = rng.choice(["The", "b", "é"])
    return c.starts_with(start), lambda text: text.startswith(start)


def ends(rng, depth):
    end = rng.choice([".", " road", '"!'])
    return c.ends_with(end), lambda text: text.endswith(end)


def keywords(rng, depth):
    word, least = rng.choice(["book", "ice cream"]), rng.randint(1, 2)
    return c.keywords([word], times=least), lambda text: times(word.replace(" ", r"\s+"), text) >= least


def banned(rng, depth):
    pattern = rng.choice([r"\d", "[^ -~\n]", "o"])
    return c.forbid([",", "mass"], [pattern]), lambda text: not re.search(rf",|{pattern}|(^| )mass( |$)", text)


def occurs(rng, depth):
    return c.occurs(r"\[\w+\]", 1, 2), lambda text: len(re.findall(r"\[\w+\]", text)) in (1, 2)


def regex(rng, depth):
    pattern = rng.choice([r"[A-Za-z ]{3,30}\.", r"(?s).*\d{2}", r"\w+( \w+){2}"])
    return c.regex(pattern), lambda text: bool(re.fullmatch(pattern, text))


def choice(rng, depth):
    options = ["The book.", "b road", "book, book", "é 42"]
    return c.choice(options), options.__contains__


def function(rng, depth):
    rule = c.function(lambda prompt, text: "e" in text, prefix=lambda prompt, text: "x" not in text)
    return rule, lambda text: "e" in text


def document(rng, depth):
    rule, check = combination(rng, depth + 1)
    return c.json(NOTE, fields={"a": rule}), lambda text: list(parsed(text) or "") == ["a"] and check(parsed(text)["a"])


def combination(rng, depth=0):
    makers = [count, count, one_sentence, each, starts, ends, keywords, banned, occurs, regex, choice, function]
    chosen = rng.sample([*makers, *[document] * 3 * (depth == 0)], rng.randint(1, 3 - depth))
    rules, checks = zip(*(make(rng, depth) for make in chosen), strict=True)
    rule = rules[0]
    for other in rules[1:]:
        rule &= other
    return rule, lambda text: all(check(text) for check in checks)


SEEDS = 24
METHODS = {"name": "search", "width": 2, "steps": 1}, {"name": "sample", "masked": True, "top_k": 3}


@pytest.mark.parametrize("method", METHODS, ids=["search", "masks"])
def test_no_text_is_marked_satisfied_that_breaks_a_rule(method, model, models):
    satisfied = 0
    for seed in range(SEEDS):
        rule, check = combination(random.Random(seed))
        rule = rule & c.classifier(models.bert, "positive") if seed % 10 == 9 else rule
        try:
            reply = model.write("Hi", rule, method, max_tokens=20, seed=seed, chat=bool(seed % 3))
        except dabexp.UserError as error:
            assert re.search("cannot both hold|Raise", str(error))
            continue
        assert not reply.satisfied or check(reply.text.removeprefix(" ")), (seed, rule, reply.text)
        satisfied += reply.satisfied
    assert satisfied >= (SEEDS // 2 if method["name"] == "search" else SEEDS // 6)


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


def test_json_is_closed_in_whole_characters_on_a_tight_budget(model):
    schema = {"type": "object", "properties": {"a": {"type": "string"}, "n": {"type": "array"}}, "required": ["a", "n"]}
    for seed in range(4):
        reply = model.write("Hi", c.json(schema), max_tokens=20 + seed, seed=seed)
        assert list(json.loads(reply.text)) == ["a", "n"] and "\ufffd" not in reply.text
