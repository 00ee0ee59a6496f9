"""The steps of one chain, as the terminal, the report and `Reply.steps` show them."""

import math
import re
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any

MOST_SHOWN = 30


@dataclass(frozen=True)
class Token:
    text: str  # empty if it holds only the first bytes of a character
    changed: bool  # whether the step before had another token at this position
    bias: str | None  # the bias token that pulled at this position

    @property
    def took_bias(self) -> bool:
        """Whether it is the bias token itself. Otherwise that only drew it to tokens with a near embedding."""
        return self.bias is not None and self.bias.lstrip(" ") == self.text.lstrip(" ")


@dataclass(frozen=True)
class Step:
    number: int  # from 1
    text: str
    score: float | None  # the constraint's, where higher is better. None unless it is finite
    satisfied: bool | None  # None in a trace that does not say
    kept: bool  # whether the chain returned this step's text. If several have that text, the first is marked
    tokens: list[Token]  # their texts join to `text`. In a trace that has no tokens they are words, with no `bias`
    bias: list[str]  # the bias token of every position. Empty for a step that had none


def steps_of(entries: Sequence[Mapping[str, Any]], returned: str) -> list[Step]:
    """`entries` are the `steps` of a row of trace.jsonl, and `returned` is that chain's `continuation`."""
    kept = next((number for number, entry in enumerate(entries, start=1) if entry["continuation"] == returned), None)
    steps = [
        Step(
            number=entry.get("number", number),
            text=entry["continuation"],
            score=entry["score"],
            satisfied=entry.get("satisfied"),
            kept=number == kept,
            tokens=_tokens(entry),
            bias=entry.get("bias_text") or [],
        )
        for number, entry in enumerate(entries, start=1)
    ]
    return _with_changes(steps)


def abridged(steps: Sequence[Step], most: int = MOST_SHOWN) -> list[Step]:
    """At most `most` steps, which is 3 or more. Each one's changes are then those since the step before it here.

    The first, the kept and the last step stay. Of the rest, steps that set a new best score come before steps that
    only changed the text, and a step that repeats the one before is left out.
    """
    if len(steps) <= most:
        return list(steps)
    improved, changed, best = [], [], -math.inf
    for index, step in enumerate(steps):
        if step.score is not None and step.score > best:
            improved.append(index)
            best = step.score
        elif index and step.text != steps[index - 1].text:
            changed.append(index)
    chosen = {0, len(steps) - 1} | {index for index, step in enumerate(steps) if step.kept}
    for indices in (improved, changed):
        chosen.update(_spread([index for index in indices if index not in chosen], most - len(chosen)))
    return _with_changes([steps[index] for index in sorted(chosen)])


def _spread(indices: list[int], count: int) -> list[int]:
    """At most `count` of them, evenly spaced."""
    return indices if len(indices) <= count else [indices[at * len(indices) // count] for at in range(count)]


def _tokens(entry: Mapping[str, Any]) -> list[Token]:
    if "token_text" not in entry:
        return [Token(word, False, None) for word in re.findall(r"\s*\S+|\s+", entry["continuation"])]
    bias = dict(enumerate(entry["bias_text"] or []))
    return [Token(text, False, bias.get(position)) for position, text in enumerate(entry["token_text"])]


def _with_changes(steps: list[Step]) -> list[Step]:
    marked = []
    for before, step in zip(steps[:1] + steps, steps, strict=False):  # the first is compared with itself
        old = {position: token.text for position, token in enumerate(before.tokens)}
        tokens = [replace(token, changed=token.text != old.get(at)) for at, token in enumerate(step.tokens)]
        marked.append(replace(step, tokens=tokens))
    return marked
