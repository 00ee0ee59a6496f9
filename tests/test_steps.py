"""A chain's steps: how they are read, abridged and printed, and how a reply gets them."""

import io

import pytest
from rich.cells import cell_len
from rich.console import Console

import dabexp
from dabexp import constraints as c
from dabexp.checkpoints import locate
from dabexp.engine.vocabulary import Vocabulary
from dabexp.generation.traces import token_texts
from dabexp.steps import abridged, steps_of


def entry(tokens, score, bias=None, satisfied=False):
    """`tokens` and `bias` are parted by |."""
    return {
        "continuation": tokens.replace("|", ""),
        "token_text": tokens.split("|"),
        "score": score,
        "satisfied": satisfied,
        "bias_text": bias and bias.split("|"),
    }


HORSE = [
    entry(" is| a| good| rider|.", -1.0),
    entry(" is| a| wonderful| animal|.", 2.5, " she| wrapped| wonderful| fun|\n| unused", satisfied=True),
    entry(" was| a| wonderful| pet", None, " was| the| nice| dog"),
]
KEPT = " is a wonderful animal."


def printed(steps, width=120):
    console = Console(file=io.StringIO(), width=width, force_terminal=False)
    dabexp.print_steps(steps, console)
    return console.file.getvalue()


def test_the_view_needs_no_colour():
    assert printed(steps_of(HORSE, KEPT)).partition("\n\n")[2].splitlines() == [
        "Step 1: score -1.00, misses",
        "  is a good rider.",
        "",
        "Step 2: score 2.50, meets the constraint  <- kept",
        "  text is  a       «wonderful  animal».",
        "  bias she wrapped  wonderful* fun|\\n",
        "",
        "Step 3: no score, misses",
        "  text «was» a   wonderful «pet»",
        "  bias  was* the nice       dog",
    ]


def test_a_trace_of_an_earlier_release_shows_what_it_has():
    """Its entries had no tokens, and did not say whether a step met the constraint."""
    old = [{key: step[key] for key in ("continuation", "score", "bias_text")} for step in HORSE]
    assert printed(steps_of(old, KEPT)).split("\n\n")[2].splitlines() == [
        "Step 2: score 2.50  <- kept",
        "  text is a «wonderful animal.»",
        "  bias she wrapped wonderful fun \\n unused",
    ]


def test_the_kept_step_is_the_first_with_the_returned_text_whatever_it_scores():
    steps = steps_of([*HORSE, HORSE[0]], " is a good rider.")
    assert [step.kept for step in steps] == [True, False, False, False]


def test_a_models_text_stays_text():
    text = printed(steps_of([entry("[bold]|:smile:|\x1b[2J", 0, "[/]|\x9b| ")], ""))
    assert "[bold]:smile:\\x1b[2J" in text and "[/]|\\x9b|' '" in text and "\x1b" not in text


@pytest.mark.parametrize("word", [" horse", "马"])
@pytest.mark.parametrize("width", [20, 30, 80])
def test_no_line_is_wider_than_the_terminal_and_no_token_is_lost(word, width):
    entries = [entry("|".join([" x"] * 40), 0), entry("|".join([word] * 40), 1, "|".join([" pony"] * 40))]
    text = printed(steps_of(entries, ""), width)
    assert max(map(cell_len, text.splitlines())) <= width
    assert text.count(word.strip()) == text.count("pony") == 40


def test_of_hundreds_of_steps_the_first_the_kept_the_last_and_the_new_bests_show():
    scores = {40: 1.0, 300: 2.0}
    steps = steps_of([entry(f" a| {at // 2}| {at // 250}", scores.get(at, 0.0)) for at in range(500)], " a 61 0")
    shown = abridged(steps, 12)
    numbers = [step.number for step in shown]
    assert len(numbers) == 12 and {1, 41, 123, 301, 500} < set(numbers) and numbers == sorted(numbers)
    assert sum(step.tokens[2].changed for step in shown) == 1  # though the step that changed it is left out
    headings = [line for line in printed(steps).splitlines() if line.startswith("Step") and "score" in line]
    assert len(headings) == 30 and headings[0].startswith("Steps 1 to 2: ") and "Steps left out: 4" in printed(steps)
    assert [step.number for step in abridged(steps_of([HORSE[0]] * 500, ""))] == [1, 500]


def test_tokens_are_cut_from_the_text_as_it_is_shown(models):
    vocabulary = Vocabulary(locate(str(models.gpt2)))
    tokens = vocabulary.encode(" a 马 book and")
    assert token_texts(tokens, " a 马 book and", vocabulary.spell) == [" a", " ", "", "", "马", " book", " and"]
    assert token_texts(tokens, "a 马 bo", vocabulary.spell) == ["a", " ", "", "", "马", " bo"]
    assert token_texts([], "", vocabulary.spell) == []


@pytest.fixture(scope="module")
def model(models):
    return dabexp.Model.load(models.gpt2, precision="fp32")


@pytest.mark.parametrize(
    ("method", "numbers"),
    [
        ({"name": "dab", "steps": 3}, [1, 2, 3]),
        ({"name": "best_of_n", "steps": 3}, [1, 2, 3]),
        ({"name": "bolt", "steps": 3}, [1, 2, 3]),
        ({"name": "cold", "steps": 6, "check_every": 2}, [1, 3, 5, 6]),
        ({"name": "mucola", "steps": 2, "threshold": 99.0}, [1, 2, 3]),  # the first is its starting sample
        ({"name": "search", "steps": 3}, [1, 2, 3]),
    ],
    ids=lambda value: value["name"] if isinstance(value, dict) else "",
)
def test_each_method_fills_a_replys_steps_and_writes_the_same_text(model, models, method, numbers):
    never = c.classifier(models.roberta, label="negative", threshold=99)
    reply, plain = (model.write("Hi", never, method, max_tokens=5, seed=0, trace=trace) for trace in (True, False))
    assert (reply.text, reply.usage, plain.steps) == (plain.text, plain.usage, [])
    assert [step.number for step in reply.steps] == numbers
    (kept,) = [step for step in reply.steps if step.kept]
    assert kept.text == reply.text and kept.score == pytest.approx(reply.checks[0].score, abs=1e-4)
    for step in reply.steps:
        assert "".join(token.text for token in step.tokens) == step.text and step.satisfied is False
        assert bool(step.bias) == (method["name"] == "dab" and step.number > 1)


def test_each_reply_of_a_batch_has_its_own_steps_and_verdicts(model):
    even = c.function(lambda prompt, text: len(text.strip()) % 2 == 0)
    replies = model.batch(["Hi", "The book"], even, "best_of_n", n=3, max_tokens=5, seed=0, trace=True)
    assert len({len(reply.steps) for reply in replies}) > 1
    for reply in replies:
        assert [step.satisfied for step in reply.steps] == [len(step.text.strip()) % 2 == 0 for step in reply.steps]
        assert [step.text for step in reply.steps if step.kept] == [reply.text]


def test_an_untraced_reply_says_how_to_get_its_steps():
    with pytest.raises(dabexp.UserError, match="trace=True"):
        dabexp.print_steps([])
