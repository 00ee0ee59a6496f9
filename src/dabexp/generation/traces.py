"""From the steps that a method took to the entries of trace.jsonl."""

import math
from collections.abc import Callable, Sequence
from functools import cache
from itertools import accumulate, pairwise
from typing import Any

from torch import Tensor

from dabexp.engine import Drafts
from dabexp.engine.vocabulary import BROKEN
from dabexp.generation.batches import Batch
from dabexp.methods import Samples

Entry = dict[str, Any]
Spell = Callable[[tuple[int, ...]], str]
_MOST_BYTES = 4  # of one character in UTF-8


def traces(batch: Batch, samples: Samples, shown: bool = False) -> list[list[Entry]]:
    """For each chain, an entry for each of its steps. With `shown`, its text is as `write` returns it."""
    entries: list[list[Entry]] = [[] for _ in batch.chains]
    spell = cache(batch.engine.vocabulary.spell)
    verdicts: dict[tuple[int, str], bool] = {}  # a chain may repeat a text hundreds of times
    for step in samples.history:
        drafts, rows = Drafts(batch.chains.select(step.rows), step.tokens), step.rows.tolist()
        keys = list(zip(rows, drafts.texts, strict=True))
        if unjudged := [at for at, key in enumerate(keys) if key not in verdicts]:
            satisfied = batch.satisfied(drafts.select(step.rows.new_tensor(unjudged)))
            verdicts.update(zip((keys[at] for at in unjudged), satisfied, strict=True))
        biases = [None] * len(rows) if step.bias is None else step.bias.tolist()
        columns = keys, step.numbers.tolist(), batch.engine.written(step.tokens), finite(step.scores), biases
        for (row, continuation), number, tokens, score, bias in zip(*columns, strict=True):
            text = batch.chains[row].shown(continuation) if shown else continuation
            entries[row].append(
                {
                    "number": number,
                    "continuation": text,
                    "token_text": token_texts(tokens, text, spell),
                    "score": score,
                    "satisfied": verdicts[row, continuation],
                    "bias_tokens": bias,
                    "bias_text": bias and [spell((token,)) for token in bias],
                }
            )
    return entries


def token_texts(tokens: Sequence[int], text: str, spell: Spell) -> list[str]:
    """`text`, cut into one piece for each token. A character that takes several tokens goes to the last of them.

    `text` may differ from what the tokens spell by white space in front, and by a stop string that was cut off.
    """
    pieces, pending = [], tuple[int, ...]()
    for token in tokens:
        pending += (token,)
        is_whole = not spell(pending).endswith(BROKEN) or len(pending) == _MOST_BYTES
        pieces.append(spell(pending) if is_whole else "")
        pending = () if is_whole else pending
    shift = _indent(text) - _indent("".join(pieces))
    ends = [max(end + shift, 0) for end in accumulate(map(len, pieces[:-1]))]
    return [text[start:end] for start, end in pairwise([0, *ends, len(text)]) if start < len(text)]


def _indent(text: str) -> int:
    return len(text) - len(text.lstrip())


def finite(scores: Tensor) -> list[float | None]:
    """JSON has no NaN and no infinity."""
    return [score if math.isfinite(score) else None for score in scores.tolist()]
