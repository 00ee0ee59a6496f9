"""Known answers, and the lenient parser that reads every method's replies."""

import json

import pytest

from dabexp.metrics.base import Text
from dabexp.metrics.checkers import passes_extraction
from dabexp.metrics.extraction import KnownAnswers

PERSON = {"schema": {"type": "object", "required": ["name", "age"]}, "answer": {"name": "Ann", "age": 1}}
LABEL = {"schema": {"enum": ["spam", "not spam"]}, "answer": "not spam"}
CALLS = [{"name": "a", "arguments": {"x": 1}}, {"name": "b", "arguments": {}}]
TOOLS = {"tools": [{"function": {"name": name, "parameters": {}}} for name in "ab"], "answer": CALLS}


@pytest.mark.parametrize(
    ("row", "text", "expected", "is_valid"),
    [
        (PERSON, 'Here [it] is:\n```json\n{"age": 1.0, "name": "ann", "city": null}\n```', (1, 1, None), True),
        (PERSON, '{"name": "Ann", "age": true, "city": "Oslo"}', (0, 1 / 3, None), True),
        (PERSON, '{"name": "Ann", "age": 1', (0, 0, None), False),
        (LABEL, "It is Not spam.", (1, 1, None), True),
        (LABEL, "It is ham.", (0, 0, None), False),
        (TOOLS, "".join(f"<tool_call>{json.dumps(call)}</tool_call>" for call in CALLS[::-1]), (1, 1, 1), True),
        (TOOLS, json.dumps(CALLS[0]), (0, 2 / 3, 0), True),
        (TOOLS, '<tool_call>{"name": "c", "arguments": {}}</tool_call>', (0, 0, 0), False),
    ],
)
def test_a_reply_is_scored_against_its_answer(row, text, expected, is_valid):
    values = KnownAnswers([json.dumps(row)]).measure([Text("", text, 0)])
    assert tuple(values[name][0] for name in ("wholly_right", "right_fields", "right_tool")) == expected
    assert passes_extraction(row, text) == is_valid
