"""Tool calls, on models that recite known texts through the real templates and tokenizers."""

import datetime
import json
from functools import cache

import pydantic
import pytest
import reciting
import transformers as tf
from schemas import TEXT, record

import dabexp
from dabexp import constraints as c
from dabexp.engine.tool_calls import CallFormat
from dabexp.errors import UserError

SMOLLM3, GRANITE3, GRANITE4 = NAMES = (
    "HuggingFaceTB/SmolLM3-3B",
    "ibm-granite/granite-3.3-2b-instruct",
    "ibm-granite/granite-4.0-350m",
)


class Guest(pydantic.BaseModel):
    name: str


def book(day: datetime.date, guests: list[Guest], json: bool = False):
    """Book a table.

    Args:
        day: When to come.
    """


RING = {"type": "function", "function": {"name": "ring", "description": "Rings.", "parameters": record(who=TEXT)}}
TOOLS = [book, RING]
BOOKING = {"name": "book", "arguments": {"guests": [{"name": "Zoë"}], "day": "2026-04-18"}}
RINGING = {"name": "ring", "arguments": {"who": "Ann"}}


def spelt(*calls, name=GRANITE4):
    return (CallFormat("<|tool_call|>") if name == GRANITE3 else CallFormat("<tool_call>", "</tool_call>")).write(calls)


@cache
def pair_of(name):
    tokenizer = tf.AutoTokenizer.from_pretrained(name)
    sizes = {"n_embd": 8, "n_layer": 1, "n_head": 1, "n_positions": 2048, "vocab_size": len(tokenizer)}
    config = tf.GPT2Config(bos_token_id=None, eos_token_id=tokenizer.eos_token_id, **sizes)
    return dabexp.Model(tf.GPT2LMHeadModel(config).eval(), tokenizer), tokenizer


@pytest.fixture
def write(monkeypatch):
    def reply(texts, rule=None, prompt="Hi", name=GRANITE4, **settings):
        model, tokenizer = pair_of(name)
        script = reciting.Script(tokenizer, texts)
        monkeypatch.setattr("dabexp.engine.engine.Engine.predict", lambda _, prefixes: script.predict(prefixes, False))
        return model.write(prompt, rule, **{"tools": TOOLS, "seed": 0, "temperature": 0, "max_tokens": 120} | settings)

    return reply


@pytest.mark.parametrize("name", NAMES)
def test_two_calls_come_through_and_their_results_go_back(write, name):
    reply = write([text := spelt(BOOKING, RINGING, name=name)], name=name)
    first, second = reply.tool_calls
    assert (reply.text, reply.forced, reply.satisfied) == (text, [], True) and "When to come." in reply.read
    assert (first.name, first.arguments) == ("book", {"guests": [Guest(name="Zoë")], "day": datetime.date(2026, 4, 18)})
    assert (second.name, second.arguments) == ("ring", {"who": "Ann"}) and first.id != second.id

    results = [first.result({"on": first.arguments["day"]}), second.result("No answer.")]
    messages = json.loads(json.dumps([{"role": "user", "content": "Hi"}, reply.message, *results]))
    answer = write(["Done."], c.count("words", max=5), messages, name)
    assert (answer.message, answer.tool_calls) == ({"role": "assistant", "content": "Done."}, [])
    order = ["Hi\n\nWrite at most 5 words.", text, '{"on":"2026-04-18"}', "No answer."]
    assert sorted(order, key=answer.read.index) == order


@pytest.mark.parametrize(
    ("wanted", "choice"),
    [
        (spelt({"name": "phone", "arguments": {"who": "Ann"}}), "auto"),
        (spelt({"name": "ring", "arguments": {"person": "Ann"}}), "auto"),
        (spelt({"name": "ring", "arguments": {"who": 7}}), "auto"),
        (spelt(RINGING) + "\nDone.", "auto"),
        ("I cannot.", "required"),
        (spelt(BOOKING), "ring"),
        (spelt(RINGING, RINGING), {"type": "function", "function": {"name": "ring"}}),
    ],
)
def test_a_call_is_made_valid(write, wanted, choice):
    reply = write([wanted, spelt(RINGING)], tool_choice=choice)
    assert [(call.name, call.arguments) for call in reply.tool_calls] == [("ring", {"who": "Ann"})]


def test_words_may_come_before_a_call_or_in_its_place(write):
    reply = write(["I will.\n" + spelt(RINGING)])
    assert (reply.content, reply.message["content"], len(reply.tool_calls)) == ("I will.", "I will.", 1)
    reply = write([spelt(RINGING), "No."], tool_choice="none")
    assert (reply.text, reply.tool_calls, reply.satisfied) == ("No.", [], True) and "Rings." in reply.read


def test_a_call_that_the_limit_shaped_is_not_handed_over(write):
    reply = write([spelt(BOOKING)], max_tokens=30)
    assert (reply.finish_reason, reply.tool_calls) == ("length", [])


def test_a_ban_holds_in_a_call_and_another_rule_only_in_an_answer(write):
    rule = c.json(Guest) & c.forbid(["Bob"])
    reply = write([spelt(RINGING).replace("Ann", "Bob"), spelt(RINGING)], rule)
    assert (reply.text, reply.satisfied, reply.parsed) == (spelt(RINGING), True, None)
    assert write(['{"name": "Ann"}'], rule).parsed == Guest(name="Ann")


def test_the_plain_mask_calls_in_the_models_format(write):
    assert write([spelt(RINGING | {"name": "phone"}), spelt(RINGING)], method="mask").text == spelt(RINGING)


@pytest.mark.parametrize(
    ("settings", "cause"),
    [
        ({"tools": [RING, RING]}, "one name"),
        ({"tools": ["ring"]}, "is no tool"),
        ({"tools": [lambda: 0]}, "needs a name"),
        ({"tools": [{"name": "a", "input_schema": {}}]}, "tool a: It has 'input_schema'"),
        ({"tools": [{"name": "a", "parameters": TEXT}]}, "schema of an object"),
        ({"tool_choice": "rang"}, "ring"),
        ({"tools": None, "tool_choice": "required"}, "needs tools"),
        ({"chat": False}, "chat model"),
    ],
)
def test_bad_tools_are_refused(write, settings, cause):
    with pytest.raises(UserError, match=cause):
        write([], **settings)


def test_a_model_with_no_format_for_calls_is_refused(models):
    with pytest.raises(UserError, match=r"has no tool calls.*ask for the call with json"):
        dabexp.Model.load(models.gpt2).write("Hi", tools=TOOLS)
