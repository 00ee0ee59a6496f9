"""Words and phrases as a constraint."""

import copy
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self, cast

import torch
from torch import Tensor

from dabexp.constraints.base import Constraint
from dabexp.constraints.matcher import Matcher
from dabexp.constraints.matches import words_wanted
from dabexp.constraints.protocols import Candidates, Measurement
from dabexp.constraints.rule import quoted_list
from dabexp.engine import Chain, Chains, Drafts, Engine
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require, require_choice, require_positive, require_range
from dabexp.fingerprint import Fingerprinted
from dabexp.words import count_substring, count_word, forms_of, tidy_keywords

LOG_PROBABILITY_FLOOR = -20.0
MAX_TIMES = 1_000


def unigram_loss(log_probabilities: Tensor, chains: Chains, step: int) -> Tensor:  # [rows, length, words] -> [rows]
    """Low when each word is likely at some position, which Gumbel noise helps to pick."""
    floored = log_probabilities.clamp_min(LOG_PROBABILITY_FLOOR)
    cells = torch.arange(floored[0].numel(), device=floored.device).view_as(floored[:1]).expand_as(floored)
    attention = (floored + chains.gumbel(cells, "unigram", step)).softmax(dim=1)
    return -(attention * floored).sum(1).mean(-1)


@dataclass
class Keywords(Fingerprinted, Constraint):
    """Built with no keywords, it takes each chain's own, and has no anchors and no spellings."""

    kind: str = "keywords"
    weight: float = 1.0
    require: str = "any"
    match: str = "word"
    divisor: float = 1.0
    words: list[Any] | None = None  # by default, the task's; a nested list gives alternatives
    times: int | None = None  # that each must stand, for each time that it is listed

    hard = True
    spellings = cast(Sequence[list[int]], ())

    def __post_init__(self) -> None:
        super().__post_init__()
        require_choice("constraint.require", self.require, ["any", "all"])
        require_choice("constraint.match", self.match, ["word", "substring"])
        require_positive("constraint.divisor", self.divisor)
        require_range("constraint.times", 1 if self.times is None else self.times, 1, MAX_TIMES)

    def asks_for(self, keywords: Sequence[str]) -> Sequence[str]:
        return tidy_keywords(self.words) if self.words else keywords

    def _times(self, keyword: str) -> int:
        return (self.times or 1) * max(self._listed[keyword], 1)

    @cached_property
    def _listed(self) -> Counter[str]:
        return Counter(tidy_keywords([word])[0] for word in self.words or ())

    def check(self, vocabulary: Vocabulary, length: int, keywords: Sequence[str]) -> None:
        words = self.asks_for(keywords)
        require(words, "There are no keywords. Give task.keywords='[pizza,ice cream]', or a task.topic.")
        sizes = [self._times(word) * min(len(vocabulary.word(form)) for form in forms_of(word)) for word in words]
        needed = sum(sizes) if self.require == "all" else max(sizes)
        require(
            needed <= length,
            f"The keywords ({', '.join(words)}) need {needed} tokens. Raise the limit of {length}.",
        )

    def build(self, engine: Engine, keywords: Sequence[str]) -> Self:
        return copy.copy(self)._bound(engine, self.asks_for(keywords))

    def _bound(self, engine: Engine, keywords: Sequence[str]) -> Self:
        self.engine, self.keywords = engine, list(keywords)
        self.spellings = [engine.vocabulary.word(self._allowed(keyword)[0]) for keyword in keywords]
        self._count = count_word if self.match == "word" else count_substring
        return self

    def _allowed(self, keyword: str) -> list[str]:
        return list(filter(self.engine.bans.allows, forms_of(keyword))) or [keyword]

    def required_words(self, chain: Chain) -> list[tuple[str, ...]]:
        """A group is listed as often as it must stand."""
        keywords = self.keywords or chain.keywords
        groups, times = [self._allowed(keyword) for keyword in keywords], list(map(self._times, keywords))
        if self.match == "word":  # it may open a sentence
            groups = [[*group, *(form[:1].upper() + form[1:] for form in group)] for group in groups]
        if self.require == "any":
            easiest = [group for group, needed in zip(groups, times, strict=True) if needed == min(times)]
            groups, times = [[form for group in easiest for form in group]] if 1 in times else easiest[:1], [min(times)]
        return [tuple(dict.fromkeys(group)) for group, count in zip(groups, times, strict=True) for _ in range(count)]

    def start(self, chain: Chain) -> Matcher:
        return words_wanted(self.required_words(chain), chain.prompt, whole=self.match == "word")

    def statement(self, prompt: str, keywords: Sequence[str]) -> str:
        if not (words := self.asks_for(keywords)):
            return ""
        conjunction = "and" if self.require == "all" else "or"
        noun = "words" if len(words) > 1 and self.require == "all" else "word"
        most = max(map(self._times, words))
        times = f" at least {most} times{' each' * (noun == 'words')}" if most > 1 else ""
        return f"Use the {noun} {quoted_list(words, conjunction)}{times}."

    def measure(self, chain: Chain, text: str) -> Measurement:
        words = self.keywords or chain.keywords
        found = [word for word in words if self._count(chain.prompt, f" {text}", word) >= self._times(word)]
        missing = [word for word in words if word not in found]
        is_met = not missing or (found and self.require == "any")
        summary = f"has {quoted_list(found, 'and')}" if is_met else f"lacks {quoted_list(missing, 'and')}"
        return Measurement(list(map(str, found)), list(map(str, words)), summary)

    @property
    def anchors(self) -> list[int]:
        """Only each keyword's first token is pulled in. `arrange` lays the rest behind it."""
        return [spelling[0] for spelling in self.spellings]

    def hits(self, drafts: Drafts) -> Tensor:  # -> [rows, keywords], bool
        return torch.tensor(self._hits(drafts), device=drafts.tokens.device)

    def _hits(self, drafts: Drafts) -> list[list[bool]]:
        return [
            [self._count(chain.prompt, text, word) >= self._times(word) for word in self.keywords or chain.keywords]
            for chain, text in zip(drafts.chains, self.engine.texts(drafts.tokens), strict=True)
        ]

    def _counts(self, drafts: Drafts) -> Tensor:  # -> [2, rows]: the keywords found, and all
        return torch.tensor([[sum(hits), len(hits)] for hits in self._hits(drafts)], device=drafts.tokens.device).T

    def score(self, drafts: Drafts) -> Tensor:
        """Coverage. Likelihood, worth less than one keyword, breaks ties."""
        found, total = self._counts(drafts)
        return (found + (0 if drafts.likelihood is None else drafts.likelihood.exp() / 2)) / total

    def attainment(self, drafts: Drafts) -> Tensor:
        found, total = self._counts(drafts)
        return (found / (total if self.require == "all" else 1)).clamp_max(1)

    def satisfied(self, drafts: Drafts) -> Tensor:
        return self.attainment(drafts) == 1

    def surrogate(self, drafts: Drafts, logits: Tensor, step: int) -> Tensor:
        """Minus the unigram loss over all the keywords' tokens."""
        tokens = [token for spelling in self.spellings for token in spelling]
        return -unigram_loss(logits.log_softmax(-1)[..., tokens], drafts.chains, step)

    @torch.enable_grad()
    def gradient(self, drafts: Drafts, candidates: Candidates, step: int) -> Tensor:
        """Of minus the unigram loss, in the biased scores."""
        assert candidates.log_probabilities is not None
        anchors = torch.tensor(self.anchors, device=candidates.ids.device)
        is_anchor = (candidates.ids[..., None] == anchors).float()  # [rows, length, k, words]
        at_anchors = candidates.log_probabilities.gather(-1, is_anchor.argmax(2)).requires_grad_()
        possible = at_anchors.masked_fill(~self._open_places(drafts), -torch.inf)
        pull = torch.autograd.grad(-unigram_loss(possible, drafts.chains, step).sum(), at_anchors)[0]
        # The log-softmax's Jacobian, at the candidates alone.
        shared = candidates.log_probabilities.exp() * pull.sum(-1, keepdim=True)
        return ((is_anchor @ pull[..., None]).squeeze(-1) - shared) / self.divisor

    def wanted(self, drafts: Drafts) -> Tensor:
        return self._open_places(drafts) & ~(self.hits(drafts) | self.satisfied(drafts)[:, None])[:, None]

    def arrange(self, drafts: Drafts, bias: Tensor) -> Tensor:
        """Keeps the keywords that a text has won, and completes those whose first token was drawn."""
        rows = bias.tolist()
        for row, text, hits in zip(rows, drafts.tokens.tolist(), self.hits(drafts).tolist(), strict=True):
            won = [
                (at, spelling)
                for spelling, hit in zip(self.spellings, hits, strict=True)
                if hit
                for at in [at for at in range(len(text)) if text[at : at + len(spelling)] == spelling][:1]
            ]
            missing = [spelling for spelling, hit in zip(self.spellings, hits, strict=True) if not hit]
            begun = [(at, spelling) for at, token in enumerate(row) for spelling in missing if token == spelling[0]]
            taken: set[int] = set()
            for at, spelling in won + begun:
                places = range(at, at + len(spelling))
                if places.stop <= len(row) and taken.isdisjoint(places):
                    row[at : places.stop] = spelling
                    taken.update(places)
        return torch.tensor(rows, device=bias.device)

    def _open_places(self, drafts: Drafts) -> Tensor:  # -> [rows, length, words], bool
        """Where a keyword can start: with room for all its tokens, and before the text has ended."""
        device = drafts.tokens.device
        positions = torch.arange(drafts.tokens.shape[1], device=device)[:, None]
        sizes = torch.tensor([len(spelling) for spelling in self.spellings], device=device)
        lengths = torch.tensor([len(row) for row in self.engine.written(drafts.tokens)], device=device)
        return (positions + sizes <= len(positions)) & (positions <= lengths[:, None, None])
