"""`search` on a stand-in model that likes a few known texts, so that each right answer is known."""

import json
import math
import re
from collections import Counter
from os.path import commonprefix

import pytest
import tiny
import torch
import transformers

import dabexp
from dabexp import constraints as c
from dabexp.engine import Engine

WALK = "We went out. The road was long and wet. We saw a star. It was a good day. We came home. We had ice cream."
NEVER = -30.0  # the log-probability of a token that none of the texts suggests


@pytest.fixture(scope="module")
def model():
    """GPT-2's tokenizer, as repairs work on words and the tiny ones spell letter by letter."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", chat_template=tiny.CHAT)
    config = transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1)
    return dabexp.Model(transformers.GPT2LMHeadModel(config).eval(), tokenizer)


@pytest.fixture
def liking(monkeypatch):
    """Makes the model write these texts, each with its weight. Off them, it goes by the last few tokens."""
    asked = []

    def install(texts):
        def predict(engine, prefixes):
            vocabulary, logits = engine.vocabulary, torch.full((len(prefixes), engine.vocabulary_size), NEVER)
            spelt = [([-1, *vocabulary.spelling(text), vocabulary.end_tokens[0]], w) for text, w in texts.items()]
            asked.append(len(prefixes))
            for row, prefix in zip(logits, prefixes, strict=True):
                written, counts = [-1, *prefix.tokens()], Counter()
                for tokens, weight in spelt:
                    for at in (at for at in range(1, len(tokens)) if tokens[at - 1] == written[-1]):
                        size = len(commonprefix([written[::-1], tokens[:at][::-1]]))  # noqa: RUF071
                        counts[tokens[at]] += weight * (1e14 if size == at else 10.0 ** min(size, 6))
                for token, count in (counts or {vocabulary.end_tokens[0]: 1}).items():
                    row[token] = math.log(count / (counts.total() or 1))
            return logits

        monkeypatch.setattr(Engine, "predict", predict)
        return asked

    return install


def write(model, rule=None, **settings):
    return model.write("Hi", rule, **{"seed": 0, "max_tokens": 200} | settings)


def test_a_draft_that_keeps_every_rule_comes_back_as_it_is_at_the_cost_of_one_reply(model, liking):
    text = "The rainy road was wet, and the rain fell on a catfish. Bye now."
    asked = liking({text: 1})
    rules = c.forbid(["cat", "rich tapestry"]) & c.count("words", 5, 200) & c.keywords(["rain"]) & c.ends_with("now.")
    reply = write(model, rules)
    assert (reply.text, reply.satisfied, reply.finish_reason, reply.forced) == (text, True, "stop", [])
    assert (reply.usage.dropped_tokens, sum(asked)) == (0, reply.usage.completion_tokens + 1)


def test_a_banned_phrase_is_taken_back_whole_and_the_override_is_reported(model, liking):
    liking({"She could not help but smile.": 1e4, "She could not help yet.": 100, "She was glad.": 1})
    reply = write(model, c.forbid(["could not help but"]))
    assert reply.text == "She was glad." and [start for start, _ in reply.forced] == [len("She")]


@pytest.mark.parametrize("cheat", ["I don\u200d't go.", "I DON\u2019T go."])
def test_a_ban_is_not_cheated_by_another_spelling(model, liking, cheat):
    liking({cheat: 100, "I stay.": 1})
    assert write(model).text == cheat
    assert write(model, c.forbid(["don't"])).text == "I stay."


@pytest.mark.parametrize("ending", [".", " here.", ""])
def test_a_ban_spares_longer_words_but_not_the_word(model, liking, ending):
    liking({f"The catfish met a cat{ending}": 100, f"The catfish met a dog{ending}": 1})
    assert write(model, c.forbid(["cat"])).text == f"The catfish met a dog{ending}"


@pytest.mark.parametrize("chat", [False, True])
def test_a_ban_sees_a_word_that_the_prompt_or_the_prefill_began(model, liking, chat):
    liking({"'t so.": 100, " or so.": 1})
    prefilled = [{"role": "user", "content": "Is it?"}, {"role": "assistant", "content": "No, it isn"}]
    prompt, rule = prefilled if chat else "No, it isn", c.forbid(["isn't"])
    assert model.write(prompt, rule, chat=chat, seed=0, max_tokens=20, repetition_penalty=1.0).text == " or so."
    free = model.write(prompt, rule, {"name": "ask_again", "steps": 1}, chat=chat, seed=0, repetition_penalty=1.0)
    assert (free.text, free.satisfied) == ("'t so.", False)


@pytest.mark.parametrize(
    ("rule", "liked", "text"),
    [
        (c.count("sentences", max=2), [], "We went out. The road was long and wet."),
        (c.count("words", 10, 14), [], "We went out. The road was long and wet. We saw a star."),
        (c.count("characters", max=20), [], "We went out."),
        (c.ends_with("Bye now."), [], f"{WALK} Bye now."),
        (c.count("words", 27), [f"{WALK} Then we slept."], f"{WALK} Then we slept."),
        (c.count("words", 26, 26), [f"{WALK[:-1]} too."], f"{WALK[:-1]} too."),
        (c.keywords(["moon"]), [WALK.replace("star", "moon")], WALK.replace("star", "moon")),
        (c.count("lines", 2, 2), [WALK.replace(" It", "\nIt")], WALK.replace(" It", "\nIt")),
        (c.starts_with("We came"), [], "We came home. We had ice cream."),
        (c.each("sentence", c.count("words", max=5)), [WALK.replace(" and wet", "")], WALK.replace(" and wet", "")),
        (c.each("sentence", [None, c.ends_with(" dry.")]), [WALK.replace("wet", "dry")], WALK.replace("wet", "dry")),
        (c.occurs(r"\d"), [WALK.replace("a star", "1 star")], WALK.replace("a star", "1 star")),
        (c.forbid(patterns=["[A-Z]"]), [WALK.lower()], WALK.lower()),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_it_makes_the_repair_that_the_model_minds_least(model, liking, rule, liked, text):
    """The texts in `liked` are too unlikely to be drawn."""
    liking({WALK: 1} | dict.fromkeys(liked, 1e-2))
    reply = write(model, rule)
    assert (reply.text, reply.satisfied, reply.finish_reason) == (text, True, "stop")


def test_a_likely_draft_that_passes_is_preferred_to_a_costly_repair(model, liking):
    liking({"We went out. We came home.": 2, "The moon rose.": 1})
    replies = [write(model, c.keywords(["moon"]), seed=seed) for seed in range(4)]
    assert {(reply.text, len(reply.forced)) for reply in replies} == {("The moon rose.", 0)}
    assert any(reply.usage.dropped_tokens for reply in replies)


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (c.keywords(["Thursday"]), "I hope this finds you in good health and spirits."),
        (c.keywords(["hiking", "lighthouse"], require="all"), "It is light. It ensures easy maintenance."),
        (c.count("words", 45, 55), "Their tragic love story is a sad one."),
        (c.count("words", 12, 12), "Misty bridge shrouded in morning fog."),
        (c.count("words", max=4), "We could not see the other side of the lake."),
    ],
    ids=["a forced word", "glued words", "padding", "an exact count", "a broken-off sentence"],
)
def test_a_clean_miss_is_better_than_junk(model, liking, rule, text):
    liking({text: 1})
    reply = write(model, rule)
    assert (reply.text, reply.satisfied, reply.finish_reason) == (text, False, "stop")


def test_an_ending_is_not_glued_to_half_a_sentence(model, liking):
    liking({"Your work on our plan was great. We thank you for it, and for all the rest.": 1})
    reply = write(model, c.ends_with("Lunch is on me."), max_tokens=17)
    assert (reply.text, reply.finish_reason) == ("Your work on our plan was great. Lunch is on me.", "length")


@pytest.mark.parametrize(
    "junk",
    [
        " Wait, let me count the words.",
        " (6 words)",
        "\n" * 300,
        " " * 300,
        " Their love story is a tragic love story." * 6,
    ],
    ids=["talk of counting", "a tally", "blank lines", "spaces", "a loop"],
)
def test_junk_that_the_model_drifts_into_is_taken_back(model, liking, junk):
    sound = "Misty bridge shrouded in morning fog."
    liking({sound + junk: 1, sound: 1e-3})
    reply = write(model, c.count("words", 6, 100), max_tokens=400)
    assert reply.satisfied and reply.finish_reason == "stop" and reply.text.startswith(sound)
    assert "word" not in reply.text and reply.text.count("Their") <= 2 and len(reply.text) - len(reply.text.strip()) < 4


@pytest.mark.parametrize(
    ("rule", "liked"),
    [
        (c.each("word", [None, None, c.choice(["star"])]), {"We saw a star.": 1, "We sawstar star.": 1e-3}),
        (
            c.each("sentence", [None, c.starts_with("So")]),
            {"We went. It rained.": 1, "We went.So it is. So be it.": 1e-3},
        ),
    ],
)
def test_the_opening_of_a_unit_is_not_glued_to_the_unit_before(model, liking, rule, liked):
    liking(liked)
    reply = write(model, rule)
    assert reply.satisfied and not re.search(r"\S(star|So)", reply.text), reply.text


def test_a_word_comes_three_times_in_a_row_only_in_the_models_own_text(model, liking):
    liking({"We went on, on, on, on.": 1, "They went on, on, on, on.": 1e-3})
    assert write(model, c.forbid(["rain"])).text == "We went on, on, on, on."
    assert write(model, c.forbid(["We"])).text == "They went on, on."


def test_a_sentence_is_not_said_twice_in_a_line_but_a_chorus_may_be(model, liking):
    sentence = "I trust that all will go well today."
    liking({f"Hello. {sentence} {sentence} Bye.": 100, f"Hello. {sentence} Bye.": 1})
    assert write(model).text.count(sentence) == 1
    liking({(song := f"{sentence}\nLa la.\n{sentence}"): 1})
    assert write(model).text == song


@pytest.mark.parametrize(
    ("rule", "stub", "text"),
    [
        (c.keywords(["Nana"]), "Dear Nana,", "Happy birthday, Nana!"),
        (c.count("words", max=20) & c.ends_with("#bread"), "#bread", "My first loaf. #bread"),
    ],
)
def test_a_stub_that_keeps_the_rules_is_drafted_again(model, liking, rule, stub, text):
    """The long draft is the likeliest, and has no place at which it could be ended."""
    liking({" ".join(["Oh", *"abcdefghijklmnopqrstuvwxyz"]): 8, stub: 1.5, text: 1})
    replies = [write(model, rule, seed=seed, temperature=0.7) for seed in range(4)]
    redrafted = {reply.text for reply in replies if reply.usage.dropped_tokens}
    assert text in redrafted and stub not in redrafted


def test_a_short_answer_in_the_rules_own_words_is_no_stub(model, liking):
    liking({"Yes": 1})
    reply = write(model, c.keywords(["Yes", "No"]))
    assert (reply.text, reply.usage.dropped_tokens) == ("Yes", 0)


def test_a_required_question_mark_does_not_stand_alone(model, liking):
    liking({"We can help. Shall we meet.": 1, "We can help. Shall we meet?": 1e-3, "Hm.\n\n?": 1e-9})
    assert write(model, c.occurs(r"\?")).text == "We can help. Shall we meet?"


def test_three_bullets_are_not_followed_by_more_without_their_dashes(model, liking):
    points = "- Rest\n- Walk\n- Read"
    liking({f"{points}\n- Cook\n- Sing": 1, f"{points}\nCook\nSing": 1e-2, points: 1e-5})
    assert write(model, c.count("bullets", 3, 3) & c.each("bullet", c.count("words", max=3))).text == points


def test_whole_options_are_ranked_and_not_their_first_tokens(model, liking):
    liking({"The capital is Paris.": 1, "Paris": 1e-3, "The Hague": 1e-8})
    assert write(model, c.choice(["Paris", "The Hague"])).text == "Paris"


def test_the_limit_ends_it_at_a_sentence_without_a_second_draft_and_is_reported(model, liking):
    asked = liking({WALK: 1})
    reply = write(model, max_tokens=19)
    assert (reply.text, reply.finish_reason) == ("We went out. The road was long and wet. We saw a star.", "length")
    assert sum(asked) == 19


def test_a_function_vetoes_an_end_and_a_cut_off_text_is_not_satisfied(model, liking):
    def is_json(prompt, text):
        return text.endswith("}") and bool(json.loads(text))

    liking({'{"star": 1': 100, '{"star": 1}': 1})
    rule = c.function(is_json, prefix=lambda prompt, text: '{"star": 1}'.startswith(text))
    assert write(model, rule).text == '{"star": 1}'
    assert not write(model, rule, max_tokens=3).satisfied


@pytest.mark.parametrize("opening", ["", "Dear Ann, "])
def test_several_replies_open_differently_and_keep_their_rules(model, liking, opening):
    starts = ["We went out", "I saw it", "They came by", "She sat down", "He ran off"]
    liking({f"{opening}{start} in the rain.": 1e-2**rank for rank, start in enumerate(starts)})
    rule = c.keywords(["rain"]) & c.starts_with(opening) if opening else c.keywords(["rain"])
    replies = model.batch(["Hi"], rule, n=5, seed=0)
    assert sorted(reply.text for reply in replies) == sorted(f"{opening}{start} in the rain." for start in starts)


def test_replies_that_differ_only_in_their_third_word_do_not_open_differently(model, liking):
    liking({"Made with care.": 1, "Made with love.": 1, "Fresh from the kiln.": 1e-2})
    assert "Fresh from the kiln." in {reply.text for reply in model.batch(["Hi"], None, n=2, seed=0)}


@pytest.mark.parametrize("settings", [{}, {"stop": ". It"}, {"method": "sample"}], ids=str)
def test_a_streams_pieces_join_to_the_written_text(model, liking, settings):
    liking({WALK: 1, WALK.replace("wet", "dry"): 1e-3})
    pieces = list(model.stream("Hi", c.forbid(["wet"]), seed=0, max_tokens=100, **settings))
    assert "".join(pieces) == write(model, c.forbid(["wet"]), max_tokens=100, **settings).text
    assert (len(pieces) == 1) if "method" in settings else pieces[0].startswith("We went out") and pieces[1:]


@pytest.mark.parametrize(
    ("rule", "first"),
    [
        (None, "We went out."),
        (c.count("words", max=500), "We went out."),
        (c.keywords(["star"]), "We went out. The road was long and wet. We saw a star."),
        (c.count("words", max=30), WALK),
    ],
)
def test_a_stream_holds_text_back_only_while_a_rule_could_take_it_back(model, liking, rule, first):
    liking({WALK: 1})
    assert next(model.stream("Hi", rule, seed=0)) == first


def test_a_stop_string_waits_for_the_rules(model, liking):
    liking({WALK: 1, "We went star hunting. Yes.": 1e-3})
    reply = write(model, c.keywords(["star"]), stop=".")
    assert (reply.text, reply.satisfied, reply.finish_reason) == ("We went star hunting", True, "stop")


def test_asking_again_starts_with_the_same_draft_and_overrides_nothing(model, liking):
    liking({"We went out.": 1, "The moon rose.": 1, "I sat.": 1})
    alone = [write(model, method={"name": "ask_again", "steps": 1}, seed=seed).text for seed in range(6)]
    assert alone == [write(model, seed=seed).text for seed in range(6)] and len(set(alone)) > 1
    missed = write(model, c.keywords(["rain"]) & c.forbid(["."]), method="ask_again")
    assert missed.text == alone[0] and not missed.forced and missed.usage.drawn_tokens > 3 * 3
    assert write(model, c.keywords(["moon"]), method={"name": "ask_again", "steps": 20}).text == "The moon rose."


def test_a_prompt_that_ends_inside_a_token_is_healed(model, monkeypatch):
    def predict(engine, prefixes):  # after "a", it knows " book" and never a lone space
        logits = torch.full((len(prefixes), engine.vocabulary_size), -20.0)
        for row, prefix in zip(logits, prefixes, strict=True):
            written = engine.vocabulary.spell(prefix.context + tuple(prefix.tokens()))
            row[engine.vocabulary.encode({"a": " book", "a book": "!"}.get(written, "x"))[0]] = 0
        return logits

    monkeypatch.setattr(Engine, "predict", predict)
    with pytest.warns(UserWarning):
        rows = model.generate("a ", method="search", samples=1, length=5, chat=False)
    assert rows.continuation[0].startswith("book!")


def test_no_text_ends_inside_a_character(models):
    rows = dabexp.Model.load(models.gpt2).generate(["Hi", "The road"], method="search", samples=8, length=5, chat=False)
    assert not any("\ufffd" in text for text in rows.continuation)


def test_with_no_patience_for_another_draft_a_first_token_is_still_repaired(model, liking):
    liking({"Perhaps.": 100, "No": 1})
    assert model.write("Hi", c.choice(["Yes", "No"]), {"name": "search", "patience": 0, "steps": 1}).text == "No"
