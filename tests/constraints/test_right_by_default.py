"""Rules through `write`, on a model that wants to write known texts."""

import pytest
import reciting

import dabexp
from dabexp import constraints as c
from dabexp.fingerprint import plain

METHODS = {
    "search": "search",
    "sample": "sample",
    "masked": {"name": "sample", "masked": True},
    "smc": {"name": "smc", "masked": True, "particles": 2},
}
KEEPING_RULES = ["search", "masked", "smc"]
GERMAN = "Wann ist der Tag der Deutschen Einheit?"


@pytest.fixture(scope="module")
def pair():
    return reciting.probed_pair()


@pytest.fixture
def write(pair, monkeypatch):
    def reply(texts, rule, method="search", prompt="Hi", **settings):
        script = reciting.Script(pair[1], texts)
        monkeypatch.setattr(
            "dabexp.engine.prefix_tree.PrefixTree.predict", lambda tree, *a, **k: script.predict(*a, **k)
        )
        return pair[0].write(prompt, rule, METHODS.get(method, method), seed=0, max_tokens=40, **settings)

    return reply


@pytest.mark.parametrize("method", METHODS)
def test_a_ban_spares_longer_words_and_forces_none(write, method):
    text = "The catfish swam past the catnip."
    reply = write([text], c.forbid(["cat"]), method)
    assert (reply.text, reply.satisfied) == (text, True)
    assert (
        write(["It is very good.", "It is good.", "It is verymuch."], c.forbid(["very"]), method).text == "It is good."
    )


@pytest.mark.parametrize("method", KEEPING_RULES)
@pytest.mark.parametrize("rule", [c.each("line", c.forbid(["cat"])), c.forbid(patterns=[r"\bcat\b"])])
def test_so_does_a_ban_that_the_engine_knows_nothing_of(write, method, rule):
    assert write(["I saw catnip."], rule, method).text == "I saw catnip."
    assert write(["I saw cat.", "I saw dogs.", "I saw catnip."], rule, method).text == "I saw dogs."


@pytest.mark.parametrize("method", [*METHODS, "greedy", "best_of_n", "beam"])
@pytest.mark.parametrize("is_prefill", [False, True])
def test_a_ban_sees_a_word_that_spans_the_join(write, method, is_prefill):
    prefill = [{"role": "user", "content": "Hi"}, {"role": "assistant", "content": "No, it isn"}]
    settings = {"prompt": prefill} if is_prefill else {"prompt": "No, it isn", "chat": False}
    rule = c.forbid(["isn't"]) & c.keywords(["so"])
    reply = write(["'t so.", "t so."], rule, method, **settings)
    assert reply.satisfied and reply.text.startswith("t so")


@pytest.mark.parametrize("method", KEEPING_RULES)
@pytest.mark.parametrize("gap", ["\n", "\n\n"])
def test_bullets_past_the_maximum_are_not_written_without_their_dashes(write, method, gap):
    three = gap.join(["- Go out.", "- Eat well.", "- Sleep."])
    texts = [f"{three}{gap}- Read.{gap}- Run.", f"{three}{gap}Read.{gap}Run."]
    reply = write(texts, c.count("bullets", 3, 3) & c.each("bullet", c.count("words", max=3)), method)
    assert (reply.text.strip(), reply.satisfied) == (three, True)


@pytest.mark.parametrize("method", KEEPING_RULES)
@pytest.mark.parametrize(
    ("prompt", "language", "sentence"),
    [
        (GERMAN, None, "Der Tag der Deutschen Einheit ist am 3. Oktober."),
        (GERMAN, None, "Er ist Montag, 3. Oktober."),
        ("Answer in German.", None, "Er ist am 3. Oktober."),
        ("Answer in German.", "de-AT", "Er ist Montag, 3. Oktober."),
    ],
)
def test_a_german_sentence_is_not_cut_at_an_ordinal(write, method, prompt, language, sentence):
    reply = write([f"{sentence} Das ist gut."], c.count("sentences", 1, 1, language=language), method, prompt)
    assert (reply.text, reply.satisfied) == (sentence, True)


def test_a_rule_on_a_part_has_the_prompts_language_too(write):
    text = "Er ist Montag, 3. Oktober."
    for rule in (c.each("line", c.count("sentences", 1, 1)), c.each("sentence", c.starts_with("Er"))):
        assert write([text], rule, "greedy", GERMAN).satisfied and not write([text], rule, "greedy").satisfied


def test_a_language_is_a_code_and_counts_in_an_id_only_where_it_is_stated():
    with pytest.raises(dabexp.UserError, match="must be a code"):
        c.count("sentences", 1, language="German")
    with pytest.raises(dabexp.UserError, match="only sentences"):
        c.each("word", c.starts_with("a"), language="de")
    assert "language" not in plain(c.count("sentences", 1))
    assert plain(c.count("sentences", 1, language="DE"))["language"] == "de"


@pytest.mark.parametrize("make", [c.forbid, c.keywords, lambda words: c.keywords(forbidden=words)])
def test_words_with_a_comma_between_them_are_refused_with_both_spellings(make):
    with pytest.raises(dabexp.UserError, match=r'\["very", "terrible"\] for several, or \["very, terrible"\]'):
        make("very, terrible")


def test_a_function_reports_what_it_returned(write):
    def length(prompt, text):
        return len(text)

    rules = c.function(length, threshold=9.0) & c.function(lambda prompt, text: "o" in text)
    scored, checked = write(["Go on."], rules, "greedy").checks
    assert (scored.value, scored.target, scored.satisfied) == (6, (9, None), False)
    assert scored.summary.endswith("length, of at least 9") and checked.value is True
