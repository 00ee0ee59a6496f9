"""Plain sampling for one chain: from a local model a token at a time, and from a server in runs.

A new draft often sets out as the one before did. Where a server has told from what it drew, the next token is drawn
here from the same probabilities, and the server is asked only once the draft takes a new turn.
"""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace

import torch

from dabexp.constraints.matcher import AllOf
from dabexp.engine import Chain, Chains, Engine, Prefix
from dabexp.engine.chains import stream_key
from dabexp.engine.server import Chances, Sampling, draw_from
from dabexp.engine.vocabulary import BROKEN
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Asks, Candidates, Drops, Rank
from dabexp.methods.search.server_draws import Draw
from dabexp.spans import ENGLISH

_LONGEST_CHARACTER = 4  # bytes, and so at most as many tokens


class Drafter:
    def __init__(self, sampling: Sampling, engine: Engine, chain: Chain, keeps_logits: bool = False) -> None:
        """With `keeps_logits`, a server reports its likeliest tokens at each position, for repairs to use."""
        self.engine, self.chain, self._keeps_logits = engine, chain, keeps_logits
        self._sampling = self._unbiased = sampling
        self.limit = min(chain.budget or engine.length, engine.length)
        self.drawn = 0  # tokens of text, kept or dropped
        self._bias_scale, self._draws = 0.0, 0
        # Only where this chain has taken a token. What else has arrived depends on timing, and its text must not.
        self._chances: dict[tuple[Prefix, Sampling], Chances | None] = {}

    def set_bias(self, scale: float, widening: float) -> None:
        """A stronger bias needs more tokens to choose from, so `min_p` is divided by `widening`."""
        self._bias_scale = scale
        self._sampling = replace(self._unbiased, min_p=(self._unbiased.min_p or 0) / widening)

    def count(self, token: int) -> None:
        """For each token that the caller reads of a run."""
        self._draws += 1
        self.drawn += token not in self.engine.vocabulary.end_tokens

    def draw(self, hypothesis: Hypothesis, only_text: bool = False) -> Asks[list[int]]:
        """The model's next tokens, with no regard for the rules."""
        room = self.limit - len(hypothesis.tokens)
        is_biased = self._bias_scale and any(scorer.leaning is not None for scorer in hypothesis.matcher.scorers)
        if self.engine.server and not is_biased and self.engine.decoding.repetition_penalty == 1:
            return [(yield from self._served_token(hypothesis.prefix, room))]
        (candidates,) = yield [self.rank(hypothesis)]
        tokens = candidates.tokens
        drawn = tokens[self.sample(candidates, range(len(tokens)))]
        if only_text and not _is_text(hypothesis, drawn, room):
            others = [index for index, token in enumerate(tokens) if _is_text(hypothesis, token, room)]
            drawn = tokens[self.sample(candidates, others)] if others else drawn
        return [drawn]

    def _served_token(self, prefix: Prefix, room: int) -> Asks[int]:
        seed = stream_key(self.chain.key, "draw", self._draws) % 2**31
        if chances := self._chances.get((prefix, self._sampling)):
            self.engine.cost.charge(self.engine.lm.weights, 1)
            return draw_from(chances, seed)
        (sampled,) = yield [Draw(prefix, self._sampling, seed, room, self._keeps_logits)]
        self._chances[prefix, self._sampling] = sampled.chances
        return sampled.token

    def candidates(self, hypothesis: Hypothesis, fits: Callable[[int], bool]) -> Asks[Candidates]:
        """The likeliest next tokens. If one fits of those that a server drew from, they will do, and save a request."""
        chances = None if self._keeps_logits else self._chances.get((hypothesis.prefix, self._sampling))
        if not chances or not any(map(fits, chances)):
            (candidates,) = yield [self.rank(hypothesis)]
            return candidates
        tokens = sorted(chances, key=chances.__getitem__, reverse=True)
        logits = [self._sampling.temperature * math.log(chances[token]) for token in tokens]
        ids = torch.tensor([tokens]) + (self._draws << 32)
        return Candidates(tokens, logits, logits, Chains([self.chain], ids.device).gumbel(ids, "search")[0].tolist())

    def fitting(self, candidates: Candidates, fits: Callable[[int], bool]) -> list[int]:
        return candidates.fitting(fits, self._sampling.min_p or 0)

    def rank(self, hypothesis: Hypothesis) -> Rank:
        return Rank(self.chain, hypothesis, self._sampling.top_k or None, self._draws, self._bias_scale)

    def sample(self, candidates: Candidates, indices: Sequence[int]) -> int:
        sampling = self._sampling
        return candidates.sample(indices, sampling.temperature, sampling.top_p, sampling.min_p or 0)


def _is_text(hypothesis: Hypothesis, token: int, room: int) -> bool:
    """Not bytes that make no character, nor the start of one that the limit would cut."""
    if token in hypothesis.vocabulary.end_tokens:
        return not hypothesis.partial
    if not hypothesis.tokens and hypothesis.matcher.in_grammar and hypothesis.vocabulary.spell([token]).isspace():
        return True  # a reply shows no white space in front, so substitutions.py keeps it as an unseen lead-in
    piece = hypothesis.piece(token)
    return bool(piece) and (room >= _LONGEST_CHARACTER or BROKEN not in piece)


def first_hypothesis(drafter: Drafter, matcher: AllOf, language: str = ENGLISH) -> Asks[Hypothesis]:
    """Token healing: a prompt that ends in a mark may end inside a token, as "https:" does, so that is chosen anew."""
    engine, chain = drafter.engine, drafter.chain
    vocabulary, context = engine.vocabulary, chain.context
    empty = Hypothesis(vocabulary, engine.prefix(context), matcher, language)
    last = vocabulary.pieces[context[-1]]
    if vocabulary.replies or len(context) < 2 or not chain.prompt.endswith(last) or last[-1:].isalnum():
        return empty
    longer = [token for token, piece in enumerate(vocabulary.pieces) if piece.startswith(last) and BROKEN not in piece]
    if not longer:
        return empty
    before = engine.prefix(context[:-1])
    (drops,) = yield [Drops(before, longer, is_exact=False)]
    likeliest = min(zip(drops, longer, strict=True))[1]
    healed = empty.inserting(vocabulary.pieces[likeliest].removeprefix(last))
    if healed is None or len(healed.tokens) >= drafter.limit:
        return empty
    return replace(healed, prefix=before.then(likeliest), parent=None)
