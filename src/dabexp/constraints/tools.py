"""Tool calls in the model's own format, each with arguments that are valid for its tool."""

import json
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field
from functools import cached_property, partial
from typing import Any, Unpack

from dabexp.arguments import checked
from dabexp.checkpoints import digest
from dabexp.constraints.base import Constraint
from dabexp.constraints.grammar import require_within
from dabexp.constraints.json_matcher import JsonMatcher
from dabexp.constraints.json_parser import Parser
from dabexp.constraints.json_unescaped import reading_strings
from dabexp.constraints.matcher import Matcher
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.rule import Rule, drafts_of, holds, matcher_of
from dabexp.constraints.schema import Fault, Path, rewritten, schema_of
from dabexp.constraints.schema_shapes import shapes_of
from dabexp.constraints.settings import Settings
from dabexp.constraints.tool_definitions import Tool, read_tool
from dabexp.constraints.tool_matcher import BeforeCalls, CallRules, UntilCall
from dabexp.engine import Chain
from dabexp.engine.tool_calls import CallFormat, ToolCall
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require, require_choice

MAX_TOOLS = 128
_MODES = ("auto", "required", "none")


@dataclass
class Tools(Rule):
    kind: str = "tools"
    tools: list[Any] = field(default_factory=list)  # functions and definitions
    choice: str = "auto"  # or `required`, `none`, or the name of the one tool to call

    def __post_init__(self) -> None:
        super().__post_init__()
        require(0 < len(self.tools) <= MAX_TOOLS, f"Give 1 to {MAX_TOOLS} tools.")
        require(len(self._by_name) == len(self.tools), "Two tools have one name. Rename one.")
        require_choice("tool_choice", self.choice, [*_MODES, *self._by_name])

    @cached_property
    def _by_name(self) -> dict[str, Tool]:
        return {tool.name: tool for tool in map(read_tool, self.tools)}

    @property
    def _callable(self) -> list[Tool]:
        return list(self._by_name.values()) if self.choice in _MODES else [self._by_name[self.choice]]

    def stands_for(self) -> dict[str, Any]:
        return {"tools": json.dumps(self.shown_tools())}

    def shown_tools(self) -> list[dict[str, Any]]:
        return [tool.definition for tool in self._by_name.values()]

    @property
    def is_streamable(self) -> bool:
        """A call may be taken back as a whole, as at the limit on tokens."""
        return False

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        require(vocabulary.chat, "Tools need a chat model, and chat=True.")
        first = self._start(vocabulary.template.required_call_format())
        require_within("A tool call", first.completion, vocabulary, length)

    def adapt(self, other: Constraint) -> Constraint:
        """A ban also holds in a call. Any other rule is about an answer in words."""
        if isinstance(other, Forbidden):
            return reading_strings(other)
        is_on_answer = other.hard and not isinstance(getattr(other, "rule", other), Forbidden)
        return UnlessCalled(other.kind, other.weight, other) if is_on_answer else other

    def call_schema(self, call_format: CallFormat) -> dict[str, Any]:
        """That of the JSON after the format's opening tag."""
        place = "#/items" if call_format.is_list else "#"
        calls = {"anyOf": [_call_schema(tool, f"{place}/anyOf/{number}") for number, tool in enumerate(self._callable)]}
        most = {} if self.choice in _MODES else {"maxItems": 1}
        return {"type": "array", "items": calls, "minItems": 1, **most} if call_format.is_list else calls

    def start(self, chain: Chain) -> Matcher:
        return self._start(_format_of(chain)) if chain.vocabulary else Matcher()

    def _start(self, call_format: CallFormat) -> Matcher:
        first = Parser(shapes_of(schema_of(json.dumps(self.call_schema(call_format)))).top, {})
        rules = CallRules(
            call_format,
            JsonMatcher(first, self._fault_in_json),
            may_speak=self.choice in ("auto", "none"),
            may_call=self.choice != "none",
            may_repeat=self.choice in _MODES,
        )
        return BeforeCalls(rules)

    def _fault_in_json(self, text: str) -> Fault | None:
        value = json.loads(text)
        for index, call in enumerate(value if isinstance(value, list) else [value]):
            if fault := self._fault_in_call(call):
                return fault._replace(path=(index,) * isinstance(value, list) + fault.path)
        return None

    def _fault_in_call(self, call: Any) -> Fault | None:
        if not isinstance(call, dict) or call.keys() != {"name", "arguments"}:
            return Fault((), "a call has a name and arguments")
        tool = next((tool for tool in self._callable if tool.name == call["name"]), None)
        if tool is None:
            return Fault(("name",), f"{call['name']!r:.60} is no tool that may be called")
        fault = tool.arguments.syntax_fault(json.dumps(call["arguments"]))
        return fault and fault._replace(path=("arguments", *fault.path))

    def _fault(self, chain: Chain, text: str) -> Fault | None:
        try:
            _, calls = _format_of(chain).read(text)
        except (ValueError, RecursionError) as error:
            return Fault((), f"a call cannot be read: {error}")
        counts = {"auto": True, "required": bool(calls), "none": not calls}
        if not counts.get(self.choice, len(calls) == 1):
            return Fault((), f"{len(calls)} calls, under tool_choice={self.choice}")
        return next(filter(None, map(self._fault_in_call, calls)), None)

    def holds(self, chain: Chain, text: str) -> bool:
        return self._fault(chain, text) is None

    def measure(self, chain: Chain, text: str) -> Measurement:
        if fault := self._fault(chain, text):
            return Measurement(None, self.choice, f"not valid, {fault}")
        names = [call["name"] for call in _format_of(chain).read(text)[1]]
        return Measurement(names, self.choice, f"calls {', '.join(names) or 'no tool'}")

    def calls(self, chain: Chain, text: str) -> tuple[str, list[ToolCall]]:
        """The words and the calls of a text that keeps the rule. The same seed and conversation give the same ids."""
        words, calls = _format_of(chain).read(text)
        return words, [
            ToolCall(
                id=f"call_{digest([chain.key, chain.context, number], size=16)}",
                name=call["name"],
                arguments=self._by_name[call["name"]].parse(call["arguments"]),
                arguments_json=json.dumps(call["arguments"], ensure_ascii=False),
            )
            for number, call in enumerate(calls)
        ]


@checked
def tools(tools: Sequence[Any], choice: str | Mapping[str, Any] = "auto", **settings: Unpack[Settings]) -> Tools:
    """Replies that call these tools, which are functions or definitions in OpenAI's form.

    Under `choice="auto"` the model may answer in words. It may also be "required", "none", or the name of a tool.
    """
    if isinstance(choice, Mapping):
        named = choice.get("function", choice)
        require(isinstance(named, Mapping) and "name" in named, f"tool_choice={choice!r:.60} names no function.")
        choice = str(named["name"])
    return Tools(tools=list(tools), choice=choice, **settings)


@dataclass
class UnlessCalled(Rule):
    """A rule that a reply need not keep if it calls a tool."""

    rule: Any = None

    def nested(self) -> Sequence[Constraint]:
        return [self.rule]

    def holds(self, chain: Chain, text: str) -> bool:
        return _has_call(chain, text) or holds(self.rule, chain, text)

    def start(self, chain: Chain) -> Matcher:
        return UntilCall(matcher_of(self.rule, chain), _format_of(chain).opening)

    def measure(self, chain: Chain, text: str) -> Measurement | None:
        if _has_call(chain, text):
            return Measurement(None, None, "does not apply to a tool call")
        return self.rule.measure_draft(drafts_of(chain, text))

    def parse(self, chain: Chain, text: str) -> Any:
        return None if _has_call(chain, text) else self.rule.parse(chain, text)


def _format_of(chain: Chain) -> CallFormat:
    assert chain.vocabulary
    return chain.vocabulary.template.required_call_format()


def _has_call(chain: Chain, text: str) -> bool:
    return _format_of(chain).opening in text


def _call_schema(tool: Tool, place: str) -> dict[str, Any]:
    """`place` is where it stands in the schema of all calls."""
    arguments = rewritten(json.loads(tool.arguments.schema_text), partial(_moved, f"{place}/properties/arguments"))
    properties = {"name": {"const": tool.name}, "arguments": arguments}
    return {"type": "object", "properties": properties, "required": list(properties), "additionalProperties": False}


def _moved(place: str, schema: dict[str, Any], path: Path) -> dict[str, Any]:
    """With its `$ref` pointing at the same part as before."""
    moved = {key: value for key, value in schema.items() if key != "$id"}
    reference = str(schema.get("$ref"))
    return moved | {"$ref": place + reference[1:]} if reference == "#" or reference.startswith("#/") else moved
