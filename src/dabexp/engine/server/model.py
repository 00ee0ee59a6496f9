"""A server as the engine's back end."""

import copy
from collections import Counter
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from typing import Any

import torch
import transformers
from torch import Tensor

from dabexp.checkpoints import Served
from dabexp.engine.hardware import computed_in
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.packed import multiplied_weights
from dabexp.engine.prefixes import Prefix
from dabexp.engine.server.dialects import IMPOSSIBLE, Likeliest
from dabexp.engine.server.runs import TokenRun
from dabexp.engine.server.sampling import SampleRequest, Sampling
from dabexp.engine.weights import load_config, load_tokenizer, quiet_loading
from dabexp.errors import UnsupportedError

# The repetition penalty needs logits less their mean, which no server gives. In GPT-2 and SmolLM2 the 20th is 13 ± 2.
_ANCHOR_RANK, _ANCHOR = 20, 13.0


class ServedModel(LanguageModel):
    """It has no weights here. `device` and `precision` are for the models that steer it.

    A prefix's `cache` holds the likeliest next tokens and their log-probabilities, the likeliest first.
    """

    reads_pools = _head_is_table = _plain_head = False

    def __init__(self, checkpoint: Served, device: torch.device, precision: torch.dtype) -> None:
        self.checkpoint, self.tokenizer, self.server = checkpoint, load_tokenizer(checkpoint), checkpoint.server
        self.device, self.dtype, self.precision = device, computed_in(precision), precision
        self.config = load_config(checkpoint).get_text_config()
        # Only the cost needs the shapes. A model that also reads images may have no class for causal text.
        with torch.device("meta"), quiet_loading(checkpoint.name):
            body = transformers.AutoModel.from_config(copy.deepcopy(load_config(checkpoint))).get_decoder()
        self.vocabulary_size, self.width = self.config.vocab_size, body.get_input_embeddings().embedding_dim
        self.weights = multiplied_weights(body) + self.vocabulary_size * self.width

    @property
    def model(self) -> Any:
        raise UnsupportedError(f"This method needs the weights of {self.checkpoint.name}, which are on a server.")

    def forward(self, *arguments: Any, **options: Any) -> Tensor:
        return self.model

    def predict(self, prefixes: Sequence[Prefix], centred: bool) -> Tensor:  # -> [rows, vocabulary]
        unknown = [prefix for prefix in dict.fromkeys(prefixes) if not prefix.cache]
        for rows in self._turns(unknown):
            tops = self.server.likeliest([_text(unknown[row]) for row in rows])
            for row, top in zip(rows, tops, strict=True):
                self._keep(unknown[row], top)
        logits = torch.full((len(prefixes), self.vocabulary_size), -torch.inf)
        for row_logits, prefix in zip(logits, prefixes, strict=True):
            values = list(prefix.cache.values())
            row_logits[list(prefix.cache)] = torch.tensor(values) + (_ANCHOR - values[:_ANCHOR_RANK][-1])
        return logits.to(self.device)

    def log_probabilities(self, prefixes: Sequence[Prefix], tokens: Sequence[int]) -> list[float]:
        """Of each token after its prefix. The server is asked only for those that are not among the likeliest kept."""
        pairs = list(zip(prefixes, tokens, strict=True))
        found = {(prefix, token): prefix.cache[token] for prefix, token in pairs if token in (prefix.cache or ())}
        unknown = [pair for pair in dict.fromkeys(pairs) if pair not in found]
        for rows in self._turns([prefix for prefix, _ in unknown]):
            asked = [unknown[row] for row in rows]
            with ThreadPoolExecutor(len(asked)) as pool:
                values = pool.map(lambda pair: self.server.log_probability(_text(pair[0]), pair[1]), asked)
                found.update(zip(asked, values, strict=True))
        return [found[pair] for pair in pairs]

    def start(
        self, prefix: Prefix, sampling: Sampling, *, seed: int, limit: int, banned: Sequence[int], keep_logits: bool
    ) -> TokenRun:
        """Has the server sample up to `limit` tokens, none of them `banned`, or through what it takes for an end token.

        With `keep_logits`, `predict` needs no request at a position where the server reported the model's own logits.
        """
        request = SampleRequest(tuple(_text(prefix)), sampling, seed, limit, tuple(banned), keep_logits)
        return TokenRun(self.server, prefix, request, self._keep)

    def wait(self, runs: Sequence[TokenRun]) -> None:
        """Until one of them has something to take or is finished."""
        self.server.runs.wait_for_tokens(runs)

    def _keep(self, prefix: Prefix, top: Likeliest) -> None:
        if prefix.cache:
            return
        with self.server.connection.reading():
            known = [token for token, value in top.items() if 0 <= token < self.vocabulary_size and value > IMPOSSIBLE]
            if not known:
                raise ValueError
        known.sort(key=lambda token: -top[token])
        prefix.cache = {token: top[token] for token in known[: self.server.dialect.top]}

    def _turns(self, prefixes: list[Prefix]) -> Iterator[list[int]]:
        """The rows to ask about at once.

        Where each text has a cache of its own, its slot, texts take turns so that little is read again: siblings on
        their parent's slot, and a context's texts on its share of the slots.
        """
        self.server.runs.wait_for_closed_runs(prefixes)
        turns: list[list[int]] = [[] for _ in prefixes]
        share = max(self.server.slots // max(len({prefix.context for prefix in prefixes}), 1), 1)
        next_turn, slots_taken = Counter[Any](), Counter[Any]()
        for row, prefix in enumerate(prefixes):
            turn = next_turn[prefix.parent or prefix]
            while slots_taken[turn, prefix.context] >= share:
                turn += 1
            turns[turn].append(row)
            if not self.server.dialect.shares_cache:
                next_turn[prefix.parent or prefix] = turn + 1
                slots_taken[turn, prefix.context] += 1
        for rows in turns:
            yield from (rows[at : at + self.server.parallel] for at in range(0, len(rows), self.server.parallel))


def _text(prefix: Prefix) -> list[int]:
    return [*prefix.context, *prefix.tokens()]
