"""What a chain may ask of the models, and the loop that answers many chains at once.

A chain is a coroutine. It yields a list of queries, and is sent their answers. So all chains share each
forward pass, and the search itself holds no tensor.
"""

import math
from collections import defaultdict
from collections.abc import Callable, Generator, Iterable, Iterator, Sequence
from dataclasses import dataclass
from itertools import islice
from typing import Any, TypeVar

import torch
from torch import Tensor
from torch.nn.functional import softshrink

from dabexp.constraints import Constraint
from dabexp.constraints.protocols import Range
from dabexp.engine import Chain, Chains, Drafts, Engine, Prefix
from dabexp.engine.chains import left_padded
from dabexp.engine.logits import penalise_
from dabexp.engine.products import top_k
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.server_draws import Draw, ServerDraws

Result = TypeVar("Result")
Asks = Generator[list[Any], list[Any], Result]

_NOISE_LEVEL = 0.5  # standard deviations within which a token's effect on a classifier is noise
_MAX_BIAS = 4.0  # standard deviations past which it counts for no more
_UNSEEN_DROP = 2.0  # nats under the last token that a server reports, as a guess for one that it does not
_ROWS_AT_ONCE = 256  # of logits: 100 MB for a vocabulary of 100,000


@dataclass(frozen=True)
class Rank:
    """The likeliest tokens after a hypothesis. The answer is `Candidates`."""

    chain: Chain
    hypothesis: Hypothesis
    count: int | None  # None asks for the whole vocabulary
    draw_number: int = 0  # keys the noise
    bias_scale: float = 0.0


@dataclass(frozen=True)
class Candidates:
    tokens: list[int]  # the likeliest first
    log_probabilities: list[float]  # the model's own
    scores: list[float]  # those, under the repetition penalty and the token bias
    noise: list[float]  # Gumbel

    def drop(self, index: int) -> float:
        """The log-probability that a token loses against the model's favourite."""
        return max(self.log_probabilities) - self.log_probabilities[index]

    def fitting(self, fits: Callable[[int], bool], min_p: float) -> list[int]:
        """The indices of the tokens that fit and that `sample` could draw. The others are not worth a check."""
        found: list[int] = []
        gap = math.log(min_p) if min_p else -math.inf
        for index in sorted(range(len(self.tokens)), key=self.log_probabilities.__getitem__, reverse=True):
            if found and self.log_probabilities[index] < self.log_probabilities[found[0]] + gap:
                break
            if fits(self.tokens[index]):
                found.append(index)
        return found

    def sample(self, indices: Iterable[int], temperature: float, top_p: float, min_p: float) -> int:
        """One of these indices. `min_p` is of the model's own probabilities, so no bias lifts an unlikely token."""
        indices = list(indices)
        if min_p:
            floor = max(self.log_probabilities[index] for index in indices) + math.log(min_p)
            indices = [index for index in indices if self.log_probabilities[index] >= floor]
        if top_p < 1 and temperature:
            indices.sort(key=self.scores.__getitem__, reverse=True)
            mass = torch.tensor([self.scores[index] / temperature for index in indices]).softmax(0)
            indices = indices[: int((mass.cumsum(0) - mass < top_p).sum())]
        return max(indices, key=lambda index: self.scores[index] + temperature * self.noise[index])


@dataclass(frozen=True)
class Drops:
    """For each token, the log-probability that it loses against the favourite. The answer is a list of them."""

    prefix: Prefix
    tokens: Sequence[int]
    is_exact: bool = True  # if not, a token that a server did not report gets a guess, which saves a request


@dataclass(frozen=True)
class Check:
    """A constraint's verdict on a finished text. The answer is a `Verdict`."""

    constraint: Constraint
    chain: Chain
    tokens: tuple[int, ...]


@dataclass(frozen=True)
class Verdict:
    score: float
    achieved: bool
    satisfied: bool
    overshoots: bool = False  # whether it lies above the range that the constraint aims at


def aims_at_range(constraint: Any) -> bool:
    return getattr(constraint, "between", None) is not None and isinstance(constraint, Range)


def token_bias(leaning: Tensor) -> Tensor:  # [vocabulary] -> the same
    """From each token's mean effect on a score, in standard deviations."""
    return softshrink(leaning, _NOISE_LEVEL).clamp(-_MAX_BIAS, _MAX_BIAS)


class Scheduler:
    def __init__(self, engine: Engine) -> None:
        self._engine = engine
        self._biases: dict[tuple[int, ...], list[float] | None] = {}  # by the scorers' identities

    def run(self, coroutines: Sequence[Asks[Result]]) -> Generator[None, None, list[Result]]:
        """Yields before each round of answers, so that its caller can stream."""
        results: dict[int, Result] = {}
        waiting: dict[int, list[Any]] = {}
        # Beyond a server's slots, chains would push each other out of its cache. So one starts as another ends.
        at_once = self._engine.server.slots if self._engine.server else len(coroutines)
        numbers = iter(range(len(coroutines)))
        answers: dict[int, Any] = dict.fromkeys(islice(numbers, at_once))
        with ServerDraws(self._engine) as server:
            while True:
                while answers:
                    number = next(iter(answers))
                    try:
                        waiting[number] = coroutines[number].send(answers.pop(number))
                    except StopIteration as stop:
                        results[number] = stop.value
                        waiting.pop(number, None)
                        answers |= dict.fromkeys(islice(numbers, 1))
                if not waiting:
                    return [results[number] for number in range(len(coroutines))]
                self._engine.on_progress(len(results) / len(coroutines))
                yield
                draws = {number: queries[0] for number, queries in waiting.items() if isinstance(queries[0], Draw)}
                others = {number: queries for number, queries in waiting.items() if number not in draws}
                answers = {number: [drawn] for number, drawn in server.take(draws, wait=not others).items()}
                # Tokens that have arrived go first. Until one is refused, the server draws on for nothing.
                answers = answers or self._answer(others)

    def _answer(self, waiting: dict[int, list[Any]]) -> dict[int, list[Any]]:
        asked = [query for queries in waiting.values() for query in queries]
        answers: dict[int, Any] = dict(self._verdicts([query for query in asked if isinstance(query, Check)]))
        of_model = [query for query in asked if isinstance(query, Rank | Drops)]
        for start in range(0, len(of_model), _ROWS_AT_ONCE):
            answers.update(self._from_model(of_model[start : start + _ROWS_AT_ONCE]))
        return {number: [answers[id(query)] for query in queries] for number, queries in waiting.items()}

    def _from_model(self, queries: Sequence[Rank | Drops]) -> Iterator[tuple[int, Any]]:
        ranks = [query for query in queries if isinstance(query, Rank)]
        drops = [query for query in queries if isinstance(query, Drops)]
        prefixes = [*(query.hypothesis.prefix for query in ranks), *(query.prefix for query in drops)]
        logits = self._engine.predict(list(map(self._within_context, prefixes)))  # [rows, vocabulary]
        for count in {query.count for query in ranks}:
            rows = [row for row, query in enumerate(ranks) if query.count == count]
            alike = [ranks[row] for row in rows]
            found = self._candidates(alike, logits if len(rows) == len(logits) else logits[rows], count)
            yield from zip(map(id, alike), found, strict=True)
        for query, row in zip(drops, logits[len(ranks) :], strict=True):
            yield id(query), self._drops(query, row)

    def _within_context(self, prefix: Prefix) -> Prefix:
        """A text that is scored may run past the model's context. It will not fit, so its last scores do not matter."""
        while prefix.parent and len(prefix.context) + prefix.depth > self._engine.vocabulary.limit:
            prefix = prefix.parent
        return prefix

    def _candidates(self, queries: Sequence[Rank], logits: Tensor, count: int | None) -> Iterator[Candidates]:
        engine = self._engine
        if count is None:  # a server's unreported tokens come last
            logits = logits.clamp_min(logits.amax(-1, keepdim=True) - 100)
        normalisers = logits.logsumexp(-1, keepdim=True)
        log_probabilities = logits - normalisers
        scores, ids = top_k(engine.ban_(self._penalised_(logits, queries), 1), count or logits.shape[1])
        found = torch.stack([ids.float(), log_probabilities.gather(1, ids), scores - normalisers]).cpu()  # [3, rows, k]
        ids, draw_numbers = found[0].long(), torch.tensor([[query.draw_number << 32] for query in queries])
        noise = Chains([query.chain for query in queries], ids.device).gumbel(ids + draw_numbers, "search")
        sizes = found[2].isfinite().sum(1).tolist()
        for query, size, *columns in zip(
            queries, sizes, ids.tolist(), *found[1:].tolist(), noise.tolist(), strict=True
        ):
            tokens, likelihoods, gains, noises = (column[:size] for column in columns)
            if query.bias_scale and (bias := self._bias(query.hypothesis.matcher.scorers)):
                gains = [gain + query.bias_scale * bias[token] for token, gain in zip(tokens, gains, strict=True)]
            yield Candidates(tokens, likelihoods, gains, noises)

    def _penalised_(self, logits: Tensor, queries: Sequence[Rank]) -> Tensor:
        penalty = self._engine.decoding.repetition_penalty
        if penalty == 1:
            return logits
        seen = [
            () if query.hypothesis.matcher.in_grammar else query.chain.prompt_tokens + query.hypothesis.tokens
            for query in queries
        ]
        return penalise_(logits, left_padded(seen, -1, logits.device).long(), penalty)

    def _bias(self, scorers: Sequence[Any]) -> list[float] | None:
        key = tuple(map(id, scorers))
        if key not in self._biases:
            leanings = [scorer.weight * scorer.leaning for scorer in scorers if scorer.leaning is not None]
            total = torch.stack(leanings).sum(0) if leanings else None
            self._biases[key] = None if total is None else token_bias(total / total.std().clamp_min(1e-12)).tolist()
        return self._biases[key]

    def _drops(self, query: Drops, logits: Tensor) -> list[float]:  # logits: [vocabulary]
        best = logits.max()
        drops: list[float] = (best - logits[list(query.tokens)]).tolist()
        if math.inf not in drops:
            return drops
        unseen = [token for token, drop in zip(query.tokens, drops, strict=True) if drop == math.inf]
        if query.is_exact and self._engine.server:
            served: Any = self._engine.lm
            top, *exact = served.log_probabilities([query.prefix] * (len(unseen) + 1), [int(logits.argmax()), *unseen])
            known = {token: top - value for token, value in zip(unseen, exact, strict=True)}
        else:
            known = dict.fromkeys(unseen, float(best - logits[logits.isfinite()].min()) + _UNSEEN_DROP)
        return [known.get(token, drop) for token, drop in zip(query.tokens, drops, strict=True)]

    def _verdicts(self, checks: Sequence[Check]) -> Iterator[tuple[int, Verdict]]:
        device, groups = self._engine.device, defaultdict(list)
        for check in checks:
            groups[id(check.constraint), len(check.tokens)].append(check)
        for group in groups.values():
            tokens = torch.tensor([check.tokens for check in group], dtype=torch.long, device=device)
            drafts, asked = Drafts(Chains([check.chain for check in group], device), tokens), group[0].constraint
            columns = [asked.score(drafts), asked.achieved(drafts), asked.satisfied(drafts)]
            columns += [asked.overshoots(drafts)] if isinstance(asked, Range) and aims_at_range(asked) else []
            for check, *values in zip(group, *(column.tolist() for column in columns), strict=True):
                yield id(check), Verdict(*values)
