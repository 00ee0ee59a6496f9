"""Grammars through `write`, on a model that wants to write known texts. Each list has the likeliest text first."""

import datetime
import json
import random

import pydantic
import pytest
import reciting
from schemas import CLOSED, INTEGER, NUMBER, TEXT, random_case, random_text, record

import dabexp
from dabexp import constraints as c

PET = record(["name"], name=TEXT, kg=NUMBER) | CLOSED


@pytest.fixture(scope="module")
def pair():
    return reciting.probed_pair()


@pytest.fixture
def write(pair, monkeypatch):
    def reply(texts, rule, method="search", max_tokens=60, **more):
        script = reciting.Script(pair[1], texts)
        monkeypatch.setattr("dabexp.engine.prefix_tree.PrefixTree.predict", lambda _, *a, **k: script.predict(*a, **k))
        return pair[0].write("Hi", rule, method, seed=0, temperature=0, cue=None, max_tokens=max_tokens, **more)

    return reply


def test_a_reply_that_is_valid_comes_back_unchanged(write):
    rng = random.Random(1)
    for _ in range(25):
        schema, value = random_case(rng)
        reply = write([text := random_text(rng, value)], c.json(schema), max_tokens=1000)
        assert (reply.text, reply.parsed, reply.forced, reply.satisfied) == (text, value, [], True), schema


def test_a_list_of_like_objects_is_no_loop(write):
    text = json.dumps([{"status": "in stock, and ready to ship from the warehouse"}] * 5, indent=2)
    assert write([text], c.json(), max_tokens=200).text == text


@pytest.mark.parametrize(
    ("rule", "text"),
    [
        (c.choice(["打印机", "打字机", "none"]), "打字机"),
        (c.regex(r"\p{Han}+ [😀-🙏]"), "你好 😎"),
        (c.grammar('start: "Nguyễn" | "Nguyen"'), "Nguyễn"),
        (c.quote("Это наш новый принтер."), "новый принтер"),
        (c.json(record(名前={"enum": ["東京", "大阪"]}) | CLOSED), '{"名前": "大阪"}'),
    ],
    ids=lambda value: getattr(value, "kind", ""),
)
def test_a_character_of_several_tokens_comes_through_a_grammar(write, rule, text):
    reply = write([text], rule)
    assert (reply.text, reply.forced, reply.satisfied) == (text, [], True)


class Meeting(pydantic.BaseModel):
    room: str
    start: datetime.datetime

    @pydantic.field_validator("room")
    @classmethod
    def is_free(cls, room):
        assert room != "Oak"
        return room


START = '"start": "2025-03-14T09:30:00"}'


@pytest.mark.parametrize(
    ("rule", "wanted", "second"),
    [
        (c.choice(["Paris", "The Hague"]), "The capital is Paris.", "Paris"),
        (c.json(record(a={"enum": ["Paris", "The Hague"]})), '{"a": "The city of Paris"}', '{"a": "Paris"}'),
        (c.json(record([], pet=PET, n=INTEGER)), '{"n": 1, "pet": {"name": null}}', '{"n": 1}'),
        (c.json(PET), '{"name": "Rex", "kg": null}', '{"name": "Rex"}'),
        (c.json(PET), '{"name": "Rex", "breed": "pug"}', '{"name": "Rex"}'),
        (c.json(record(name=TEXT)), json.dumps(record(name=TEXT | {"description": "long " * 60})), '{"name": "Rex"}'),
        (c.json(record(name=TEXT)), '{"pet": "Rex"}', '{"name": "Rex"}'),
        (c.json(record(p=NUMBER | {"minimum": 0, "maximum": 1})), '{"p": 8.5}', '{"p": 0.85}'),
        (c.json(record(n=INTEGER)), '{"n": 3.5}', '{"n": 3}'),
        (c.json(record(stars=INTEGER | {"maximum": 5})), '{"stars": 1000000}', '{"stars": 5}'),
        (c.json(set[str]), '["a", "b", "a"]', '["a", "b"]'),
        (c.json(Meeting), '{"room": "Oak", ' + START, '{"room": "Elm", ' + START),
        (c.json({"type": "array", "contains": {"const": 1}}), "[2, 3]", "[2, 1]"),
        (c.json() & c.forbid(["terrible"]), '["Room:\\nterrible"]', '["Room:\\nsmall"]'),
        (c.json() & c.forbid(["bad"]), '["so \\u0062ad"]', '["so poor"]'),
        (c.json(fields={"why": c.quote("It fell over.")}), '{"why": "It toppled over"}', '{"why": "It fell over"}'),
    ],
    ids=lambda value: value if isinstance(value, str) else "",
)
def test_where_the_model_is_refused_it_gets_its_next_answer(write, rule, wanted, second):
    reply = write([wanted, second], rule)
    assert (reply.text, reply.satisfied, reply.finish_reason) == (second, True, "stop")


@pytest.mark.parametrize(
    ("rule", "text"),
    [(c.choice(["spam", "not spam"]), "not spam"), (c.json({"enum": ["spam", "not spam"]}), '"not spam"')],
)
def test_an_option_without_its_quotes_or_with_a_capital_is_still_the_answer(write, rule, text):
    assert write(["Not spam.", '"spam"', "spam"], rule).text == text


def test_a_model_that_wants_to_answer_in_words_does_so_first_and_unseen(write):
    words = "It fell on 9 November 1989."
    reply = write([words, f"{words}\n\nAnswer: 1989-11-09", "2023-10-22"], c.regex(r"\d{4}-\d\d-\d\d"))
    assert reply.text == "1989-11-09" and reply.usage.dropped_tokens >= 7


@pytest.mark.parametrize("layout", ["```json\n{}\n```", "Here it is:\n\n```\n{}\n```\nEnjoy.", "Here:\n{}", "\n{}"])
@pytest.mark.parametrize(
    ("rule", "text", "other"), [(c.json(PET), '{"name": "Rex"}', '{"name": "x"}'), (c.regex(r"\d+"), "12", "7")]
)
def test_an_answer_in_a_code_fence_or_after_a_lead_in_comes_alone(write, layout, rule, text, other):
    assert write([layout.format(text), other], rule).text == text


def test_a_ban_is_not_dodged_with_a_space(write):
    assert write(["It isn't so.", "It isn 't so.", "It isn`t so."], c.forbid(["isn't"])).text != "It isn 't so."


def test_words_beside_json_are_read_without_its_escapes(write):
    text = '["Room:\\nterrible"]'
    assert write([text], c.json() & c.keywords(["terrible"])).text == text
    (_, ban) = write([text], c.json() & c.forbid(["terrible"]), "ask_again").checks
    assert (ban.name, ban.satisfied, ban.value) == ("forbidden", False, ["terrible"])


@pytest.mark.parametrize("hidden", ['["Room:\\nterrible"]', '["so \\u0074errible"]'])
def test_an_escape_hides_no_word_from_the_setting_banned(write, hidden):
    assert write([hidden, '["Room:\\nsmall"]', '["so small"]'], c.json(), banned=["terrible"]).text.endswith('small"]')


def test_parsed_is_the_types_own_value(write):
    reply = write(['{"room": "Elm", ' + START], c.json(Meeting))
    assert reply.parsed == Meeting(room="Elm", start=datetime.datetime(2025, 3, 14, 9, 30))


def test_a_validator_that_nothing_passes_is_a_miss_with_no_value(write):
    class Never(pydantic.BaseModel):
        n: int

        @pydantic.model_validator(mode="after")
        def refuse(self):
            raise ValueError("never")

    reply = write(['{"n": 7}'], c.json(Never), {"name": "search", "patience": 10})
    assert (reply.text, reply.satisfied, reply.parsed) == ('{"n": 7}', False, None)
    assert "never" in reply.checks[0].summary


@pytest.mark.parametrize("limit", [12, 16, 19])
def test_json_that_the_limit_shaped_has_no_value(write, limit):
    text = json.dumps({"items": [101, 102, 103, 104, 105], "total": 515})
    reply = write([text], c.json(record(items={"type": "array"}, total=INTEGER)), max_tokens=limit)
    assert (reply.finish_reason, reply.parsed) == ("length", None) and "total" in json.loads(reply.text)


def test_an_option_that_does_not_fit_is_not_swapped_in_silence(write):
    reply = write(["Well", "New South Wales Australia"], c.choice(["No", "New South Wales Australia"]), max_tokens=3)
    assert reply.finish_reason == "length"


def test_a_random_model_writes_a_large_object(models):
    schema = record(**{f"k{number}": {"enum": [True, "ab", 12]} for number in range(8)})
    reply = dabexp.Model.load(models.gpt2).write("Hi", c.json(schema), cue=None, max_tokens=110, seed=0)
    assert reply.satisfied and json.loads(reply.text).keys() >= schema["properties"].keys()


def test_the_plain_mask_keeps_the_schemas_order_of_keys(write):
    wanted, rule = '{"kg": 2, "name": "Rex"}', c.json(PET)
    assert write([wanted, '{"name": "Rex"}'], rule, "mask").text == '{"name": "Rex"}'
    assert write([wanted, '{"name": "Rex"}'], rule).text == wanted
