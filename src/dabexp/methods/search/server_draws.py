"""Keeps a server drawing for each chain, for as long as the chain takes the tokens that it draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import torch

from dabexp.engine import Engine, Prefix
from dabexp.engine.server import Sampled, Sampling, ServedModel, TokenRun


@dataclass(frozen=True)
class Draw:
    """The token that the server draws after a prefix. The answer is `Sampled`."""

    prefix: Prefix
    sampling: Sampling
    seed: int  # it does not count while a run goes on
    limit: int  # of tokens in a run that starts here
    keeps_logits: bool


class ServerDraws:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._model = engine, cast(ServedModel, engine.lm)
        self._runs: dict[int, TokenRun] = {}  # by chain

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._close_all_but({})

    def take(self, draws: Mapping[int, Draw], wait: bool) -> dict[int, Sampled]:
        """The next token of each chain that has one. A chain that asks for none, or went back, has its run closed."""
        self._close_all_but(draws)
        for chain, draw in draws.items():
            if chain not in self._runs:
                self._runs[chain] = self._start(draw)
        if wait:
            self._model.wait(list(self._runs.values()))
        taken = {chain: sampled for chain, run in self._runs.items() if (sampled := run.take())}
        self._engine.count(len(taken))
        return taken

    def _start(self, draw: Draw) -> TokenRun:
        return self._model.start(
            draw.prefix,
            draw.sampling,
            seed=draw.seed,
            limit=draw.limit,
            banned=self._banned,
            keep_logits=draw.keeps_logits,
        )

    def _close_all_but(self, draws: Mapping[int, Draw]) -> None:
        for chain, run in list(self._runs.items()):
            if chain not in draws or run.prefix is not draws[chain].prefix or run.finished:
                self._runs.pop(chain).close()

    @cached_property
    def _banned(self) -> list[int]:
        logits = torch.zeros(self._engine.vocabulary_size, device=self._engine.device)
        return self._engine.ban_(logits, 1).isneginf().nonzero()[:, 0].tolist()
