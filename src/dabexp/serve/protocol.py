"""The shapes of OpenAI's chat API: a request, a completion, and the chunks of a stream."""

import json
import time
import uuid
from collections.abc import Iterator, Sequence
from dataclasses import asdict
from typing import Annotated, Any, Literal

from pydantic import BaseModel, ConfigDict, Field, ValidationError

from dabexp.documents import parse_json
from dabexp.errors import UserError
from dabexp.generation.reply import Reply
from dabexp.serve.limits import MAX_CHOICES, MAX_STOP_CHARACTERS, MAX_STOPS, ApiError

_IGNORED = ("user", "metadata", "safety_identifier", "prompt_cache_key", "service_tier")  # they change no reply
# These are not served, but clients send them with the value that turns them off.
_OFF: dict[str, Any] = {
    "frequency_penalty": 0,
    "presence_penalty": 0,
    "logit_bias": {},
    "logprobs": False,
    "top_logprobs": 0,
    "store": False,
    "modalities": ["text"],
}


class _Shape(BaseModel):
    model_config = ConfigDict(strict=True, extra="forbid", allow_inf_nan=False)


class StreamOptions(_Shape):
    include_usage: bool | None = None
    include_obfuscation: Literal[False] | None = None


class NamedSchema(_Shape):
    name: str = ""
    description: str | None = None
    strict: bool | None = None  # a schema is always enforced
    value: dict[str, Any] = Field({"type": "object"}, alias="schema")


class ResponseFormat(_Shape):
    type: Literal["text", "json_object", "json_schema"]
    json_schema: NamedSchema | None = None


class Function(_Shape):
    name: str
    description: str | None = None
    parameters: dict[str, Any] | None = None
    strict: bool | None = None


class Tool(_Shape):
    type: Literal["function"]
    function: Function


class ChatRequest(_Shape):
    model: str
    messages: list[dict[str, Any]] = Field(min_length=1)
    rules: Any = []
    n: int = Field(1, ge=1, le=MAX_CHOICES)
    max_tokens: int | None = Field(None, ge=1)
    max_completion_tokens: int | None = Field(None, ge=1)
    temperature: float | None = Field(None, ge=0, le=2)
    top_p: float | None = Field(None, gt=0, le=1)
    seed: int | None = None
    stop: list[Annotated[str, Field(min_length=1, max_length=MAX_STOP_CHARACTERS)]] = Field([], max_length=MAX_STOPS)
    stream: bool = False
    stream_options: StreamOptions = StreamOptions()
    response_format: ResponseFormat = ResponseFormat(type="text")
    tools: list[Tool] = []
    tool_choice: str | dict[str, Any] = "auto"
    parallel_tool_calls: bool = True

    @property
    def length(self) -> int | None:
        return self.max_completion_tokens or self.max_tokens

    @property
    def conversation(self) -> list[dict[str, Any]]:
        """`developer` is OpenAI's newer name for `system`, and few chat templates know it."""
        return [turn | {"role": "system"} if turn.get("role") == "developer" else turn for turn in self.messages]

    @property
    def reply_schema(self) -> dict[str, Any] | None:
        if self.response_format.type == "text":
            return None
        named = self.response_format.json_schema or NamedSchema.model_validate({})
        return ({"description": named.description} if named.description else {}) | named.value


def read_request(body: bytes) -> ChatRequest:
    stated = {
        key: value
        for key, value in _json_object(body).items()
        if value is not None and key not in _IGNORED and value != _OFF.get(key)
    }
    for key in sorted(stated.keys() - ChatRequest.model_fields.keys()):
        raise ApiError(400, f"The parameter {key!r:.60} is not served. Leave it out.", "unsupported_parameter", key)
    if isinstance(stated.get("stop"), str):
        stated["stop"] = [stated["stop"]]
    try:
        chat = ChatRequest.model_validate(stated)
    except ValidationError as error:
        first = error.errors()[0]
        place = ".".join(map(str, first["loc"]))
        raise ApiError(400, f"{place:.100}: {first['msg']}.", param=place) from None
    if chat.response_format.type == "json_schema" and not chat.response_format.json_schema:
        raise ApiError(400, "response_format needs its json_schema.", param="response_format")
    if chat.tools and not chat.parallel_tool_calls and chat.tool_choice in ("auto", "required"):
        message = "parallel_tool_calls=false is served only where tool_choice names a tool."
        raise ApiError(400, message, "unsupported_parameter", "parallel_tool_calls")
    return chat


def _json_object(body: bytes) -> dict[str, Any]:
    try:
        stated = parse_json(body.decode("utf-8-sig"), "The body")
        json.dumps(stated, ensure_ascii=False).encode()  # JSON can escape half of a character
    except UnicodeError:
        raise ApiError(400, "The body is not UTF-8 text, or holds half of a character.") from None
    except (UserError, RecursionError) as error:
        raise ApiError(400, str(error)) from None
    if not isinstance(stated, dict):
        raise ApiError(400, "The body must be a JSON object.")
    return stated


class Completion:
    """The answer to one request, whole or in chunks."""

    def __init__(self, chat: ChatRequest) -> None:
        self._head = {"id": f"chatcmpl-{uuid.uuid4().hex}", "created": int(time.time()), "model": chat.model}
        self._streams_usage = chat.stream_options.include_usage
        self._streamed = 0  # characters of the first choice

    def whole(self, replies: Sequence[Reply]) -> dict[str, Any]:
        choices = [
            {"index": index, "message": _message(reply), "logprobs": None} | _verdict(reply)
            for index, reply in enumerate(replies)
        ]
        return self._head | {"object": "chat.completion", "choices": choices, "usage": _usage(replies)}

    def opening(self, index: int) -> dict[str, Any]:
        return self._delta(index, {"role": "assistant", "content": ""})

    def piece(self, text: str) -> dict[str, Any]:
        self._streamed += len(text)
        return self._delta(0, {"content": text})

    def closing(self, replies: Sequence[Reply]) -> Iterator[dict[str, Any]]:
        """All that has not been streamed."""
        for index, reply in enumerate(replies):
            if rest := reply.content[self._streamed :]:
                yield self._delta(index, {"content": rest})
            for number, call in enumerate(reply.message.get("tool_calls", [])):
                yield self._delta(index, {"tool_calls": [{"index": number} | call]})
            yield self._chunk([{"index": index, "delta": {}} | _verdict(reply)])
        if self._streams_usage:
            yield self._chunk([]) | {"usage": _usage(replies)}

    def _delta(self, index: int, delta: dict[str, Any]) -> dict[str, Any]:
        return self._chunk([{"index": index, "delta": delta, "finish_reason": None}])

    def _chunk(self, choices: list[dict[str, Any]]) -> dict[str, Any]:
        return self._head | {"object": "chat.completion.chunk", "choices": choices}


def _message(reply: Reply) -> dict[str, Any]:
    return reply.message | ({"content": None} if reply.tool_calls and not reply.content else {})


def _verdict(reply: Reply) -> dict[str, Any]:
    """A miss ends in `content_filter`, which a client that knows nothing of rules already treats as a failure."""
    reason = "content_filter" if not reply.satisfied else "tool_calls" if reply.tool_calls else reply.finish_reason
    return {"finish_reason": reason, "satisfied": reply.satisfied, "checks": list(map(asdict, reply.checks))}


def _usage(replies: Sequence[Reply]) -> dict[str, int]:
    read, written = replies[0].usage.prompt_tokens, sum(reply.usage.completion_tokens for reply in replies)
    return {"prompt_tokens": read, "completion_tokens": written, "total_tokens": read + written}
