"""`dabexp.logits_processor`: constraints inside transformers' own `generate`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, cast

import torch
import transformers
from torch import Tensor

from dabexp.arguments import checked
from dabexp.console import warn
from dabexp.constraints.affixes import StartsWith
from dabexp.constraints.base import Constraint, with_kind
from dabexp.constraints.classifier import Classification
from dabexp.constraints.conflicts import require_compatible
from dabexp.constraints.grammar import Choice, Regex
from dabexp.constraints.json import Json
from dabexp.constraints.masks import Masks, Progress
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.rule import Rule, matcher_of
from dabexp.engine import Chain, Cost, Engine
from dabexp.engine.borrowed import Borrowed, lent
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UnsupportedError, require, require_range
from dabexp.methods.search import Search
from dabexp.methods.search.queries import token_bias

_SERVED = (Regex, Choice, Json, StartsWith, Forbidden, Classification)


@checked
def logits_processor(
    constraint: Constraint,
    tokenizer: Any,
    max_new_tokens: int | None = None,
    eos_token_id: int | Sequence[int] | None = None,
    top_k: int = 64,
    weight: float = 1.0,
) -> transformers.LogitsProcessor:
    """For regex, choice, json, starts_with, forbid and a classifier: what needs no step back.

    Given `generate`'s `max_new_tokens`, it closes a grammar in time. `eos_token_id` is by default the tokenizer's.
    Of the tokens that the rules take it leaves the `top_k` likeliest. `weight` is the nats that a classifier adds
    for each standard deviation of a token's leaning.
    """
    for leaf in _parts(constraint := with_kind(constraint)):
        if not isinstance(leaf, _SERVED):
            raise UnsupportedError(
                f"A logits processor cannot keep {leaf.kind}, which needs a search that steps back. It keeps regex, "
                "choice, json, starts_with, forbid and a classifier. For the rest, use dabexp.Model(lm, tokenizer)."
            )
    require_compatible(constraint.leaves())
    require(hasattr(tokenizer, "get_vocab"), f"{tokenizer!r:.60} is no tokenizer.")
    require_range("top_k", top_k, 1)
    require_range("weight", weight, 0)
    vocabulary = Vocabulary(Borrowed(_NoModel(), tokenizer))
    ends = vocabulary.end_tokens if eos_token_id is None else torch.tensor(eos_token_id).view(-1).tolist()
    require(ends, "The tokenizer has no end-of-text token. Give eos_token_id.")
    if max_new_tokens is not None:
        require_range("max_new_tokens", max_new_tokens, 1)
        for leaf in constraint.leaves():
            leaf.check(vocabulary, max_new_tokens, ())
    return _Processor(constraint, Masks(vocabulary, ends, top_k, max_new_tokens), weight)


def _parts(constraint: Constraint) -> Iterator[Constraint]:
    for leaf in constraint.leaves():
        yield leaf
        for nested in leaf.nested() if isinstance(leaf, Rule) else ():
            yield from _parts(nested)


class _NoModel(torch.nn.Module):
    """So that a tokenizer can stand alone where a model and its tokenizer do."""

    def __init__(self) -> None:
        super().__init__()
        self.config = transformers.PreTrainedConfig()


@dataclass(eq=False)
class _NoEngine:
    """All that a classifier asks of an engine, and of its model, to work out a leaning."""

    vocabulary: Vocabulary
    vocabulary_size: int
    device: torch.device
    precision: torch.dtype = torch.float32
    cost: Cost = field(default_factory=Cost)

    @property
    def lm(self) -> "_NoEngine":
        return self

    def written(self, tokens: Tensor) -> list[list[int]]:
        return [self.vocabulary.until_end(row) for row in tokens.tolist()]


class _Processor(transformers.LogitsProcessor):
    """It knows a row by its tokens, so beams may be reordered. Rows that follow none of the last start a new call."""

    def __init__(self, constraint: Constraint, masks: Masks, weight: float) -> None:
        self._constraint, self._masks, self._weight = constraint, masks, weight
        self._has_rules = any(isinstance(leaf, Rule) for leaf in constraint.leaves())
        self._first: Progress | None = None
        self._last: dict[tuple[int, ...], Progress] = {}

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # [rows, any], [rows, vocabulary] -> the latter
        rows = list(map(tuple, input_ids.tolist()))
        follows = all(row[:-1] in self._last for row in rows) and not all(row[-1] in self._masks.ends for row in rows)
        first = self._first = self._first or self._start(scores)
        self._last = {row: self._after(self._last[row[:-1]], row[-1]) if follows else first for row in rows}
        changed = [self._changed(self._last[row], own) for row, own in zip(rows, scores.cpu(), strict=True)]
        return torch.stack(changed).to(scores.device)

    def _start(self, scores: Tensor) -> Progress:
        """Only now are the model's device and the width of its head known."""
        vocabulary = self._masks.vocabulary
        engine = cast(Engine, _NoEngine(vocabulary, scores.shape[1], scores.device))
        with lent(self._constraint.checkpoints()):
            built = self._constraint.build(engine, ())
            self._leanings = {id(leaf): _push(leaf) for leaf in _parts(built) if isinstance(leaf, Classification)}
        return Progress(matcher_of(built, Chain("", (), (), 0, 0, vocabulary=vocabulary)))

    def _after(self, progress: Progress, token: int) -> Progress:
        if progress.state and token in self._masks.ends and not progress.state.is_accepting:
            warn("A text reached a point where its rules allow no token, and was ended there. It does not keep them.")
        return self._masks.advance(progress, token) if self._has_rules else progress

    def _changed(self, progress: Progress, scores: Tensor) -> Tensor:  # [vocabulary] -> the same
        scores = self._masks.masked(progress, scores) if self._has_rules else scores
        is_likely = scores >= scores.max() + math.log(Search.min_p)
        for tone in progress.state.scorers if progress.state else ():
            push = self._weight * self._leanings[id(tone)].to(scores.dtype)
            scores = scores + torch.where(is_likely, push, push.clamp_max(0))  # no unlikely token is lifted
        return scores


def _push(classifier: Classification) -> Tensor:  # -> [vocabulary]
    """Its leaning, less what is noise."""
    return classifier.weight * token_bias(classifier.leaning.cpu())
