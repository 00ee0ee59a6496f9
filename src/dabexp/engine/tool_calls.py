"""How a chat model writes a call of a tool."""

import json
from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import pydantic_core


@dataclass(frozen=True)
class ToolCall:
    id: str
    name: str
    arguments: dict[str, Any]  # for a Python function, in the types of its annotations
    arguments_json: str

    def result(self, value: Any) -> dict[str, Any]:
        """The message that hands the tool's result back. A value that is no text is written as JSON."""
        content = value if isinstance(value, str) else pydantic_core.to_json(value, fallback=str).decode()
        return {"role": "tool", "tool_call_id": self.id, "name": self.name, "content": content}


@dataclass(frozen=True)
class CallFormat:
    """Each call is {"name": …, "arguments": {…}}. It has tags of its own, or all calls are one list after one tag."""

    opening: str
    closing: str = ""

    @property
    def is_list(self) -> bool:
        return not self.closing

    @property
    def ending(self) -> str:
        return self.closing and f"\n{self.closing}"

    def write(self, calls: Sequence[Mapping[str, Any]]) -> str:
        if self.is_list:
            return self.opening + json.dumps(calls, ensure_ascii=False)
        return "\n".join(f"{self.opening}\n{json.dumps(call, ensure_ascii=False)}{self.ending}" for call in calls)

    def read(self, text: str) -> tuple[str, list[Any]]:
        """The words before the first call, and the calls. It raises ValueError for a text in another form."""
        words, tag, rest = text.partition(self.opening)
        calls: list[Any] = []
        while tag:
            value, end = json.JSONDecoder().raw_decode(rest := rest.lstrip())
            rest = rest[end:].lstrip()
            if not rest.startswith(self.closing) or isinstance(value, list) != self.is_list:
                raise ValueError("it is not in the model's format")
            calls += value if self.is_list else [value]
            between, tag, rest = rest.removeprefix(self.closing).partition(self.opening)
            if between.strip():
                raise ValueError("words follow it")
        return words.strip(), calls


_FORMATS = (CallFormat("<tool_call>", "</tool_call>"), CallFormat("<|tool_call|>"))
_NOT_JSON = ("<function=", "<arg_key>")  # some templates put XML between the same tags


def call_format(template: str) -> CallFormat | None:
    """The one that a chat template's source asks for, if it is known."""
    found = next((known for known in _FORMATS if known.opening in template), None)
    return None if any(mark in template for mark in _NOT_JSON) else found


def plain_call(call: Any) -> dict[str, Any]:
    """A call of a message, as its name and arguments. OpenAI's form has the arguments as a JSON text."""
    function = call.get("function", call) if isinstance(call, Mapping) else None
    if not isinstance(function, Mapping) or "name" not in function:
        raise ValueError(f"the tool call {call!r:.60} names no function")
    arguments = function.get("arguments") or {}
    with suppress(ValueError):
        arguments = json.loads(arguments) if isinstance(arguments, str) else arguments
    return {"name": function["name"], "arguments": arguments}
