"""What the caller of `write`, `stream` and `batch` gets."""

from collections import Counter
from collections.abc import Generator
from dataclasses import dataclass, field
from typing import Any, Literal

from dabexp.constraints import Measurement
from dabexp.constraints.tools import Tools
from dabexp.engine import Drafts
from dabexp.engine.tool_calls import ToolCall
from dabexp.generation.batches import Batch
from dabexp.generation.traces import traces
from dabexp.methods import Samples
from dabexp.steps import Step, steps_of
from dabexp.streams import Stream


@dataclass(frozen=True)
class Check:
    name: str  # the kind of this part of the constraint. A second part of one kind is `count_2`
    satisfied: bool
    score: float  # higher is better
    value: Any  # what was measured, such as 157
    target: Any  # what was asked for, such as (0, 160)
    summary: str  # both in words, such as "157 characters, of at most 160"


@dataclass(frozen=True)
class Usage:
    prompt_tokens: int  # all that the model read, with the template and the cue
    completion_tokens: int  # those of the text, and of a reasoning model's thought
    drawn_tokens: int  # those, and the tokens of every draft that was dropped

    @property
    def dropped_tokens(self) -> int:
        return self.drawn_tokens - self.completion_tokens


@dataclass(frozen=True)
class Reply:
    text: str
    satisfied: bool  # whether every check is
    finish_reason: Literal["stop", "length"]  # `length` wherever the limit on tokens shaped the text
    checks: list[Check]  # one for each part of the constraint, in the caller's order
    forced: list[tuple[int, int]]  # the spans of `text` where a rule overrode the model
    usage: Usage
    read: str  # all that the model read before it wrote
    parsed: Any = None  # under `json`, the value. None unless the text is whole and valid
    tool_calls: list[ToolCall] = field(default_factory=list)  # empty unless the text is whole and its calls valid
    content: str = ""  # the text without those calls
    steps: list[Step] = field(default_factory=list)  # with `trace=True`, each text that the method tried

    @property
    def ended(self) -> bool:
        """Whether it ended by itself or at a stop string."""
        return self.finish_reason == "stop"

    @property
    def message(self) -> dict[str, Any]:
        """The assistant's turn, in OpenAI's form, to append to a conversation."""
        calls = [
            {"id": call.id, "type": "function", "function": {"name": call.name, "arguments": call.arguments_json}}
            for call in self.tool_calls
        ]
        return {"role": "assistant", "content": self.content} | ({"tool_calls": calls} if calls else {})

    def __str__(self) -> str:
        return self.text


def write_replies(batch: Batch) -> list[tuple[int, Reply]]:
    """Each reply, after the index of its prompt."""
    indices = [unit.prompt_index for unit in batch.units for _ in range(batch.request.samples)]
    return list(zip(indices, _replies(batch, batch.generate()), strict=True))


def stream_reply(batch: Batch) -> Generator[str, None, Reply]:
    """For a batch of one chain. Text that may be the start of a stop string is held back."""
    (chain,), stream, sent = batch.chains, Stream(batch.stream()), 0
    stop_starts = {stop[:size] for stop in batch.engine.vocabulary.stops for size in range(1, len(stop))}
    for (continuation,) in stream:
        text = chain.shown(continuation)
        safe = len(text) - max((len(start) for start in stop_starts if text.endswith(start)), default=0)
        if safe > sent:
            yield text[sent:safe]
            sent = safe
    (reply,) = _replies(batch, stream.result)
    if rest := reply.text[sent:]:
        yield rest
    return reply


def _replies(batch: Batch, samples: Samples) -> list[Reply]:
    drafts, written = Drafts(batch.chains, samples.tokens), batch.engine.written(samples.tokens)
    ended, drawn, replies = batch.ended(samples), batch.drawn(samples), []
    traced = traces(batch, samples, shown=True) if batch.request.trace else [[] for _ in batch.chains]
    for row, chain in enumerate(batch.chains):
        text, checks = chain.shown(drafts.texts[row]), _checks(batch, drafts.row(row))
        hidden = len(drafts.texts[row]) - len(text)  # the white space in front
        spans = [(max(start - hidden, 0), min(end - hidden, len(text))) for start, end in samples.forced[row]]
        # What the limit on tokens shaped may hold made-up values, so it is not read.
        parts = zip(batch.constraint.leaves_for(chain), checks, strict=True)
        met = [part for part, check in parts if check.satisfied and ended[row]]
        content, calls = next((part.calls(chain, text) for part in met if isinstance(part, Tools)), (text, []))
        kept, thought = len(written[row]), len(chain.thought)
        replies.append(
            Reply(
                text=text,
                satisfied=all(check.satisfied for check in checks),
                finish_reason="stop" if ended[row] else "length",
                checks=checks,
                forced=[(start, end) for start, end in spans if start < end],
                usage=Usage(len(chain.context) - thought, kept + thought, max(drawn[row], kept) + thought),
                read=batch.engine.vocabulary.tokenizer.decode(chain.context, clean_up_tokenization_spaces=False),
                parsed=next((value for part in met if (value := part.parse(chain, text)) is not None), None),
                tool_calls=calls,
                content=content if calls else text,
                steps=steps_of(traced[row], text),
            )
        )
    return replies


def _checks(batch: Batch, draft: Drafts) -> list[Check]:
    """For one text. A part is named as it was stated, since what it builds may have no kind."""
    (chain,), seen, checks = draft.chains, Counter[str](), []
    stated_parts, built_parts = batch.request.constraint.leaves_for(chain), batch.constraint.leaves_for(chain)
    for stated, part in zip(stated_parts, built_parts, strict=True):
        seen[stated.kind] += 1
        name = stated.kind if seen[stated.kind] == 1 else f"{stated.kind}_{seen[stated.kind]}"
        satisfied, score = bool(part.achieved(draft)), float(part.score(draft))
        found = part.measure_draft(draft) or Measurement(score, None, "met" if satisfied else "not met")
        checks.append(Check(name, satisfied, score, found.value, found.target, found.summary))
    return checks
