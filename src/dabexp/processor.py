"""`dabexp.logits_processor`: constraints inside transformers' own `generate`."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from functools import partial
from itertools import dropwhile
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
from dabexp.constraints.lark import Grammar
from dabexp.constraints.masks import Masks, Progress
from dabexp.constraints.matcher import AllOf, Matcher
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.quote import Quote
from dabexp.constraints.rule import Rule, matcher_of
from dabexp.constraints.strictness import strict
from dabexp.engine import Chain, Cost, Engine
from dabexp.engine.borrowed import Borrowed, lent
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UnsupportedError, require, require_range
from dabexp.methods.search import Search
from dabexp.methods.search.queries import token_bias

_SERVED = (Regex, Choice, Json, Grammar, Quote, StartsWith, Forbidden, Classification)
_PROMPT_TOKENS_READ = 32  # from its end, where a banned word or phrase may have begun


@checked
def logits_processor(
    constraint: Constraint,
    tokenizer: Any,
    max_new_tokens: int | None = None,
    eos_token_id: int | Sequence[int] | None = None,
    top_k: int = 64,
    weight: float = 1.0,
    model: Any = None,
) -> transformers.LogitsProcessorList:
    """For regex, choice, json, grammar, quote, starts_with, forbid and a classifier: what needs no step back.

    Pass the result as `generate`'s `logits_processor`. Given `generate`'s `max_new_tokens`, it closes a grammar in
    time. `eos_token_id` is by default the tokenizer's. Of the tokens that the rules take it leaves the `top_k`
    likeliest. `weight` is the nats that a classifier adds for each standard deviation of a token's effect on it.

    Where a token spells a banned word, `model` is asked whether it means a longer one, such as "catnip" for "cat".
    Without it, the longer words that are spared are those that the prompt holds.
    """
    for part in _parts(constraint := with_kind(constraint)):
        if not isinstance(part, _SERVED):
            raise UnsupportedError(
                f"A logits processor cannot keep {part.kind}, which needs a search that steps back. It keeps regex, "
                "choice, json, grammar, quote, starts_with, forbid and a classifier. "
                "For the rest, use dabexp.Model(lm, tokenizer)."
            )
    require_compatible(constraint.leaves())
    require(hasattr(tokenizer, "get_vocab"), f"{tokenizer!r:.60} is no tokenizer.")
    is_causal = (
        isinstance(model, torch.nn.Module) and not getattr(model, "config", _NoModel().config).is_encoder_decoder
    )
    require(model is None or is_causal, f"model={model!r:.60} must be the causal language model that generates.")
    require_range("top_k", top_k, 1)
    require_range("weight", weight, 0)
    vocabulary = Vocabulary(Borrowed(_NoModel(), tokenizer))
    end_tokens = vocabulary.end_tokens if eos_token_id is None else torch.tensor(eos_token_id).view(-1).tolist()
    require(end_tokens, "The tokenizer has no end-of-text token. Give eos_token_id.")
    if max_new_tokens is not None:
        require_range("max_new_tokens", max_new_tokens, 1)
        for part in constraint.leaves():
            part.check(vocabulary, max_new_tokens, ())
    return _ProcessorPerCall(_Steering(constraint, Masks(vocabulary, end_tokens, top_k, max_new_tokens), weight, model))


def _parts(constraint: Constraint) -> Iterator[Constraint]:
    """Its leaves, and those on parts of the text."""
    for leaf in constraint.leaves():
        yield leaf
        for nested in leaf.nested() if isinstance(leaf, Rule) else ():
            yield from _parts(nested)


class _ProcessorPerCall(transformers.LogitsProcessorList):
    """A processor cannot see where a call begins. But each `generate` reads this list anew, and so gets a new one."""

    def __init__(self, steering: "_Steering") -> None:
        super().__init__([_Processor(steering)])
        self._steering = steering

    def __iter__(self) -> Iterator["_Processor"]:
        yield _Processor(self._steering)

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # type: ignore[override]
        """As one processor in a list of the caller's. A call is then over once it has drawn `max_new_tokens`."""
        if self[0].steps == self._steering.masks.length:
            self[0] = _Processor(self._steering)
        return self[0](input_ids, scores)


class _Processor(transformers.LogitsProcessor):
    """It knows a row by its tokens, so beams may be reordered. Rows that follow none of the last are prompts."""

    def __init__(self, steering: "_Steering") -> None:
        self._steering = steering
        self._rows: dict[tuple[int, ...], Progress] = {}
        self.steps = 0  # since the prompts

    def __call__(self, input_ids: Tensor, scores: Tensor) -> Tensor:  # [rows, any], [rows, vocabulary] -> the latter
        steering, rows = self._steering, list(map(tuple, input_ids.tolist()))
        have_ended = all(row[-1] in steering.masks.end_tokens for row in rows)
        if not have_ended and all(row[:-1] in self._rows for row in rows):
            self._rows = {row: steering.advance(self._rows[row[:-1]], row[-1]) for row in rows}
        else:
            steering.prepare(scores)
            self._rows, self.steps = {row: steering.start(row) for row in rows}, 0
        prompts = [row[: len(row) - self.steps] for row in rows]
        steered = list(map(steering.steered, [self._rows[row] for row in rows], prompts, scores.cpu()))
        self.steps += 1
        return torch.stack(steered).to(scores.device)


class _Steering:
    """What all calls share. It holds nothing of any text."""

    def __init__(self, constraint: Constraint, masks: Masks, weight: float, model: Any) -> None:
        self._constraint, self.masks, self._weight, self._model = constraint, masks, weight, model
        self._has_rules = any(isinstance(leaf, Rule) for leaf in constraint.leaves())
        self._token_biases: dict[int, Tensor] | None = None  # [vocabulary] each, by their classifiers' identities

    def prepare(self, scores: Tensor) -> None:  # [rows, vocabulary]
        """Only the first scores show the model's device and the width of its head."""
        if self._token_biases is not None:
            return
        self._size, self._device = scores.shape[1], scores.device
        engine = cast(Engine, _NoEngine(self.masks.vocabulary, self._size, self._device))
        with lent(self._constraint.checkpoints()):
            self._constraint = self._constraint.build(engine, ())
            self._token_biases = {
                id(part): self._weight * part.weight * token_bias(part.leaning.cpu())
                for part in _parts(self._constraint)
                if isinstance(part, Classification)
            }

    def start(self, prompt: tuple[int, ...]) -> Progress:
        """Only bans read the prompt, as it may hold the start of a banned word."""
        vocabulary = self.masks.vocabulary
        chain = Chain(vocabulary.spell(prompt[-_PROMPT_TOKENS_READ:]), (), (), 0, 0, vocabulary=vocabulary)
        matchers: list[Matcher] = [
            leaf.start_continuation(chain) if isinstance(leaf, Forbidden) else matcher_of(leaf, chain)
            for leaf in self._constraint.leaves()
        ]
        return Progress(strict(AllOf(matchers)))

    def advance(self, progress: Progress, token: int) -> Progress:
        if progress.matcher and token in self.masks.end_tokens and not progress.matcher.is_accepting:
            warn("A text reached a point where its rules allow no token, and was ended there. It does not keep them.")
        return self.masks.advance(progress, token) if self._has_rules else progress

    def steered(
        self, progress: Progress, prompt: tuple[int, ...], scores: Tensor
    ) -> Tensor:  # [vocabulary] -> the same
        assert self._token_biases is not None
        if self._has_rules:
            scores = self.masks.masked(progress, scores, partial(self._look_ahead, prompt))
        is_likely = scores >= scores.max() + math.log(Search.min_p)
        for scorer in progress.matcher.scorers if progress.matcher else ():
            bias = self._token_biases[id(scorer)].to(scores.dtype)
            scores = scores + torch.where(is_likely, bias, bias.clamp_max(0))  # no unlikely token is lifted
        return scores

    @torch.no_grad()
    def _look_ahead(self, prompt: tuple[int, ...], text: tuple[int, ...]) -> Tensor:  # -> [vocabulary]
        if self._model is None:
            return _prompt_lookup(prompt, text, self._size)
        padding = self.masks.vocabulary.tokenizer.pad_token_id
        ids = torch.tensor([[*dropwhile(lambda token: token == padding, prompt), *text]], device=self._device)
        return self._model(input_ids=ids, use_cache=False).logits[0, -1].float().softmax(-1).cpu()


def _prompt_lookup(prompt: tuple[int, ...], text: tuple[int, ...], size: int) -> Tensor:  # -> [size]
    """A stand-in for the model: the shares of the tokens that follow the text's longest ending within the prompt."""
    places = list(range(len(prompt)))  # of the tokens that follow the ending so far
    for distance, token in enumerate(reversed(text), start=1):
        matching = [place for place in places if place >= distance and prompt[place - distance] == token]
        if not matching and distance > 1:
            break
        places = matching
    counts = torch.bincount(torch.tensor([prompt[place] for place in places], dtype=torch.long), minlength=size)
    return counts[:size] / max(len(places), 1)


class _NoModel(torch.nn.Module):
    """So that a tokenizer can stand alone where a model and its tokenizer do."""

    def __init__(self) -> None:
        super().__init__()
        self.config = transformers.PreTrainedConfig()


@dataclass(eq=False)
class _NoEngine:
    """All that a classifier asks of an engine, and of its model, to work out its token bias."""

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
