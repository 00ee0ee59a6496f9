"""Answers that SmolLM2-135M-Instruct has right by itself, and that a grammar must not change."""

import datetime
import json

import pydantic
import pytest
from schemas import INTEGER, NUMBER, TEXT, record

import dabexp
from dabexp import constraints as c

COPY = "Repeat this JSON exactly: "
pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def model():
    return dabexp.Model.load("HuggingFaceTB/SmolLM2-135M-Instruct", "cpu", "fp32")


class Event(pydantic.BaseModel):
    start: datetime.datetime


class LocalEvent(pydantic.BaseModel):
    start: pydantic.NaiveDatetime


def test_copies_are_exact(model):
    cases = [
        ('{"first": 10, "last": 25, "city": "Oslo"}', record([], city=TEXT, first=INTEGER, last=INTEGER)),
        (r'{"name": "Ren\u00e9e"}', record(name=TEXT)),
        ('{"charge": 1.6021766340000001e-19}', record(charge=NUMBER)),
        ('{"id": 123456789012345678901234}', record(id=INTEGER)),
        *(('{"start": "2025-03-14T09:30:00"}', event) for event in (Event, LocalEvent)),
    ]
    replies = model.batch([COPY + text for text, _ in cases], [c.json(schema) for _, schema in cases], seed=0)
    assert [json.loads(reply.text) for reply in replies] == [json.loads(text) for text, _ in cases]
    assert replies[-1].parsed == LocalEvent(start=datetime.datetime(2025, 3, 14, 9, 30))


@pytest.mark.parametrize("cue", ["auto", None])
def test_whole_options_are_ranked(model, cue):
    options = ["Paris", "The Hague"]
    rules = [c.choice(options), c.json({"enum": options})]
    replies = model.batch(["What is the capital of France?"] * 2, rules, seed=0, cue=cue)
    assert [reply.text for reply in replies] == ["Paris", '"Paris"']


def test_a_ban_sees_the_decoded_string(model):
    rule = c.json(record(note=TEXT)) & c.forbid(["terrible"])
    reply = model.write(COPY + r'{"note": "Room:\nterrible"}', rule, seed=0, cue=None)
    assert (
        reply.satisfied and reply.parsed["note"].startswith("Room") and "terrible" not in reply.parsed["note"].split()
    )


def test_a_list_that_the_limit_cuts_has_no_value(model):
    text = json.dumps({"items": list(range(102, 109)), "total": 735})
    rule = c.json(record(items={"type": "array", "items": INTEGER}, total=INTEGER))
    reply = model.write(COPY + text, rule, seed=0, max_tokens=30)
    assert (reply.finish_reason, reply.parsed) == ("length", None)


def test_a_counted_field_is_whole_sentences_and_a_quoted_one_is_from_its_source(model):
    email = "Our checkout page has been down since nine. We are unable to process orders. Please help."
    fields = {"summary": c.count("words", 10, 25), "evidence": c.quote(email)}
    ticket = model.write(f"File this email:\n{email}", c.json(fields=fields), seed=0).parsed
    assert 10 <= len(ticket["summary"].split()) <= 25 and ticket["summary"].endswith(".")
    assert ticket["evidence"] in email and " " in ticket["evidence"]
