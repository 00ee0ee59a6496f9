"""Rules in random combinations, against checks written here."""

import itertools
import json
import random
import re

import pytest

import dabexp
from dabexp import constraints as c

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


# A combination counts as satisfiable if one of these keeps it.
WITNESSES = [
    "The book.",
    "b road",
    "book, book",
    "é 42",
    "The ice cream road",
    "The [a] book.",
    "- be\n- b road",
    "be\n\nbe.",
]
WITNESSES += [json.dumps({"a": text}, ensure_ascii=False) for text in WITNESSES]
COMBINATIONS, MAX_TOKENS, PATIENCE = 30, 40, 40
# A random model finds every text unlikely, so a rule is forced at any cost.
SEARCH = {"name": "search", "steps": 1, "patience": PATIENCE, "max_drop": None}
MASKED = {"name": "sample", "masked": True, "top_k": 3}
MOST_DRAWN = 20 * (PATIENCE + MAX_TOKENS)


def combinations(satisfiable, size):
    """Each with its seed, its rule and its check."""
    made = ((seed, *combination(random.Random(seed))) for seed in itertools.count())
    fitting = (entry for entry in made if any(map(entry[2], WITNESSES)) == satisfiable)
    return itertools.islice(fitting, size)


def settings_for(seed):
    """With no cue: a random model gains nothing from the rules in words, and has no room for them."""
    return {"max_tokens": MAX_TOKENS, "seed": seed, "chat": bool(seed % 3), "cue": None}


def checked_reply(model, seed, rule, check, method, **settings):
    reply = model.write("Hi", rule, method, **settings_for(seed), **settings)
    assert not reply.satisfied or check(reply.text.removeprefix(" ")), (seed, rule, reply.text)
    assert reply.usage.drawn_tokens <= MOST_DRAWN, (seed, rule, reply.usage)
    return reply


def test_search_keeps_nine_in_ten_of_the_combinations_that_can_be_kept(model):
    replies = {entry[0]: checked_reply(model, *entry, SEARCH) for entry in combinations(True, COMBINATIONS)}
    missed = {seed: (reply.text, reply.checks) for seed, reply in replies.items() if not reply.satisfied}
    assert len(missed) <= COMBINATIONS // 10, missed


def test_masks_mark_no_text_satisfied_that_breaks_a_rule(model):
    """Masks cannot plan for a keyword or an ending, so they miss many. Both verdicts must occur."""
    assert {checked_reply(model, *entry, MASKED).satisfied for entry in combinations(True, 16)} == {True, False}


def test_a_combination_that_may_not_hold_is_refused_or_judged_rightly_within_the_bound(model):
    verdicts = []
    for entry in combinations(False, 12):
        try:
            verdicts.append(checked_reply(model, *entry, SEARCH).satisfied)
        except dabexp.UserError as error:
            assert re.search("cannot both hold|Raise", str(error))
    assert False in verdicts


@pytest.mark.parametrize("stop", [None, ["ok", "e b"]])
def test_a_stream_is_the_reply_of_write(model, models, stop):
    for seed, rule, check in combinations(True, 8):
        rule = rule & c.classifier(models.bert, "positive") if seed % 4 == 3 else rule
        settings = {"stop": stop} if stop else {}
        reply, pieces = checked_reply(model, seed, rule, check, SEARCH, **settings), []
        stream = model.stream("Hi", rule, SEARCH, **settings_for(seed), **settings)
        with pytest.raises(StopIteration) as finished:
            while True:
                pieces.append(next(stream))
        assert ("".join(pieces), finished.value.value) == (reply.text, reply), (seed, rule)
        assert not any(text in reply.text for text in stop or ())


def test_json_is_closed_in_whole_characters_on_a_tight_budget(model):
    schema = {"type": "object", "properties": {"a": {"type": "string"}, "n": {"type": "array"}}, "required": ["a", "n"]}
    for seed in range(4):
        reply = model.write("Hi", c.json(schema), max_tokens=20 + seed, seed=seed)
        assert sorted(json.loads(reply.text)) == ["a", "n"] and "\ufffd" not in reply.text
