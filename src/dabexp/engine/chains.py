"""A batch of chains, each with a random stream of its own, and the texts they write."""

from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property

import torch
from torch import Tensor

from dabexp.checkpoints import digest
from dabexp.engine.chat import Turns
from dabexp.engine.vocabulary import Vocabulary


@dataclass(frozen=True)
class Chain:
    prompt: str
    prompt_tokens: tuple[int, ...]  # what the repetition penalty covers
    context: tuple[int, ...]  # what the model reads: the prompt, with any instruction or chat template
    unit: int  # shared by the samples of one prompt
    key: int  # decides every random number of the chain
    history: Turns = ()  # in a conversation, the turns before the prompt
    forks: int = 0  # copies made of it so far
    vocabulary: Vocabulary | None = field(default=None, compare=False, repr=False)
    keywords: tuple[str, ...] = ()  # the task's, for its prompt
    preamble: str = ""  # what the task has the model read first
    thought: tuple[int, ...] = ()  # the end of `context`, where a reasoning model wrote that
    budget: int | None = None  # the tokens that it has room for, where they are fewer than the engine's length
    rules: str = ""  # the key of its prompt's own rules, for `Constraint.leaves_for`
    cue: str = ""  # the line on tone that `context` holds, which a text should not copy
    statements: str = ""  # the rules in words, where `context` holds them
    cued_prompt: str = ""  # the prompt with both of those, and without a method's instruction

    def shown(self, continuation: str) -> str:
        return self.vocabulary.shown(continuation) if self.vocabulary else continuation


def stream_key(*labels: object) -> int:
    return int(digest(labels, size=15), 16)


def _mix(bits: Tensor) -> Tensor:
    """The SplitMix64 finaliser. int64 products wrap; the masks make the shifts logical."""
    bits = (bits ^ ((bits >> 30) & (2**34 - 1))) * -0x40A7B892E31B1A47
    bits = (bits ^ ((bits >> 27) & (2**37 - 1))) * -0x6B2FB644ECCEEE15
    return bits ^ ((bits >> 31) & (2**33 - 1))


class Chains:
    """Noise is a function of a chain's key and of the caller's labels, so the batch cannot change it."""

    def __init__(self, chains: Sequence[Chain], device: torch.device) -> None:
        self._chains, self.device = list(chains), device

    def __len__(self) -> int:
        return len(self._chains)

    def __getitem__(self, row: int) -> Chain:
        return self._chains[row]

    def __iter__(self) -> Iterator[Chain]:
        return iter(self._chains)

    def select(self, rows: Tensor) -> "Chains":
        """`rows` is a mask or a list of row numbers, which may repeat. Each further copy gets noise of its own."""
        numbers = torch.arange(len(self))[rows.cpu()].tolist()
        copies, made, chains = Counter(numbers), Counter[int](), []
        for row in numbers:
            chain = self._chains[row]
            if made[row]:
                chain = replace(chain, key=stream_key(chain.key, "fork", chain.forks + made[row]), forks=0)
            elif copies[row] > 1:
                chain = replace(chain, forks=chain.forks + copies[row] - 1)
            made[row] += 1
            chains.append(chain)
        return Chains(chains, self.device)

    def repeated(self, times: int) -> "Chains":
        """Each chain `times` in a row, with its noise unchanged. It does not look at the device."""
        return Chains([chain for chain in self for _ in range(times)], self.device)

    def forked(self, times: int) -> "Chains":
        """As `repeated`, but each further copy gets noise of its own."""
        return self.select(torch.arange(len(self)).repeat_interleave(times))

    @cached_property
    def _keys(self) -> Tensor:  # [rows]
        return torch.tensor([chain.key for chain in self], device=self.device)

    def gumbel(self, ids: Tensor, *labels: object) -> Tensor:  # [rows, ...] -> the same
        """One Gumbel variate for each id. Tied to ids, it survives two candidates swapping ranks."""
        keys = _mix(self._keys ^ stream_key(*labels)).view(-1, *[1] * (ids.dim() - 1))
        bits = _mix(keys + ids * -0x61C8864680B583EB) & (2**23 - 1)
        return -torch.log(-torch.log((bits.float() + 0.5) / 2**23))

    def draw(self, logits: Tensor, ids: Tensor, *labels: object) -> Tensor:
        """Samples ids [rows, ..., k] from softmax(logits), independently along the middle axes."""
        places = torch.arange(ids[0, ..., 0].numel(), device=ids.device).view(*ids.shape[1:-1], 1)
        winners = (logits + self.gumbel(ids + (places << 32), *labels)).argmax(-1, keepdim=True)
        return ids.gather(-1, winners).squeeze(-1)

    def normal(self, shape: Sequence[int], *labels: object) -> Tensor:  # -> [rows, *shape]
        noise = torch.empty(len(self), *shape, device=self.device)
        generator = torch.Generator(self.device)
        for row, chain in zip(noise, self, strict=True):
            row.normal_(generator=generator.manual_seed(stream_key(chain.key, *labels)))
        return noise


@dataclass(frozen=True)
class Drafts:
    """One continuation for each chain."""

    chains: Chains
    tokens: Tensor  # [rows, length]; after an end-of-text token, filler
    likelihood: Tensor | None = None  # [rows], the mean log-probability of a token, where it is known

    @property
    def prompts(self) -> list[str]:
        return [chain.prompt for chain in self.chains]

    @cached_property
    def texts(self) -> list[str]:
        """Each continuation, up to its end."""
        texts = []
        for chain, tokens in zip(self.chains, self.tokens.tolist(), strict=True):
            assert chain.vocabulary, "Make chains with `Engine.chains`."
            texts.append(chain.vocabulary.continuation(chain.vocabulary.until_end(tokens)))
        return texts

    def row(self, row: int) -> "Drafts":
        """One text alone."""
        return Drafts(Chains([self.chains[row]], self.chains.device), self.tokens[row : row + 1])

    def extended(self, candidates: Tensor) -> "Drafts":  # [rows, k] -> rows x k drafts, one token longer
        k = candidates.shape[1]
        tokens = torch.cat([self.tokens.repeat_interleave(k, 0), candidates.reshape(-1, 1)], dim=1)
        return Drafts(self.chains.repeated(k), tokens)

    def select(self, rows: Tensor) -> "Drafts":
        likelihood = None if self.likelihood is None else self.likelihood[rows]
        return Drafts(self.chains.select(rows), self.tokens[rows], likelihood)


def left_padded(rows: Sequence[Sequence[int]], fill: int, device: torch.device) -> Tensor:
    width = max(map(len, rows))
    return torch.tensor([[fill] * (width - len(row)) + list(row) for row in rows], device=device)
