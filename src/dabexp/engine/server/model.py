"""A server as the engine's back end."""

import copy
from collections.abc import Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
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
from dabexp.engine.server.runs import TokenRun, wait_for_tokens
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
        with self.server.waiting(), closing(self._turns(unknown, spread=True)) as turns:
            for slots in turns:
                tops = self.server.likeliest([_text(unknown[row]) for row in slots], list(slots.values()))
                for row, top in zip(slots, tops, strict=True):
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

        def ask(row: int, slot: int | None) -> None:
            prefix, token = unknown[row]
            found[prefix, token] = self.server.log_probability(_text(prefix), token, slot)

        # These texts are seldom continued, so they are not worth computing their context on a further slot.
        with self.server.waiting(), closing(self._turns([prefix for prefix, _ in unknown], spread=False)) as turns:
            for slots in turns:
                with ThreadPoolExecutor(len(slots)) as pool:
                    list(pool.map(ask, slots, slots.values()))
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
        with self.server.waiting():
            wait_for_tokens(runs)

    def _keep(self, prefix: Prefix, top: Likeliest) -> None:
        if prefix.cache:
            return
        with self.server.connection.reading():
            known = [token for token, value in top.items() if 0 <= token < self.vocabulary_size and value > IMPOSSIBLE]
            if not known:
                raise ValueError
        known.sort(key=lambda token: -top[token])
        prefix.cache = {token: top[token] for token in known[: self.server.dialect.top]}

    def _turns(self, prefixes: list[Prefix], spread: bool) -> Generator[dict[int, int | None], None, None]:
        """The rows to ask about at once, each with its slot if the server has such. Close it to free the slots."""
        server, waiting = self.server, list(range(len(prefixes)))
        if server.dialect.shares_cache:
            yield from (dict.fromkeys(waiting[at : at + server.parallel]) for at in waiting[:: server.parallel])
            return
        server.runs.wait_for_closed_runs(prefixes)
        while waiting:
            with server.slot_pool.reserve([prefixes[row] for row in waiting], server.parallel, spread) as chosen:
                turn: dict[int, int | None] = {waiting[index]: slot.number for index, slot in chosen.items()}
                yield turn
            waiting = [row for row in waiting if row not in turn]


def _text(prefix: Prefix) -> list[int]:
    return [*prefix.context, *prefix.tokens()]
