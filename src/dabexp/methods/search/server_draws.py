"""Keeps a server drawing for each chain, for as long as the chain takes the tokens that it draws."""

from collections.abc import Mapping
from dataclasses import dataclass
from functools import cached_property
from typing import Self, cast

import torch

from dabexp.engine import Engine, Prefix
from dabexp.engine.server import Sampling, ServedModel, TokenRun


@dataclass(frozen=True)
class Draw:
    """The tokens that the server draws after a prefix. The answer is those that have arrived: one or more."""

    prefix: Prefix
    sampling: Sampling
    seed: int  # it counts only if a new request must start
    limit: int
    keeps_logits: bool


class ServerDraws:
    def __init__(self, engine: Engine) -> None:
        self._engine, self._model = engine, cast(ServedModel, engine.lm)
        self._runs: dict[int, TokenRun] = {}  # by chain

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self._close_all_but({})

    def take(self, draws: Mapping[int, Draw], wait: bool) -> dict[int, list[int]]:
        """The new tokens of each chain that has some. A chain that asks for none, or went back, has its run closed."""
        self._close_all_but(draws)
        for chain, draw in draws.items():
            if chain not in self._runs:
                self._runs[chain] = self._model.start(
                    draw.prefix,
                    draw.sampling,
                    seed=draw.seed,
                    limit=draw.limit,
                    banned=self._banned,
                    keep_logits=draw.keeps_logits,
                )
        if wait and self._runs:
            self._model.wait(list(self._runs.values()))
        taken = {chain: tokens for chain, run in self._runs.items() if (tokens := run.take())}
        self._engine.count(sum(map(len, taken.values())))
        return taken

    def _close_all_but(self, draws: Mapping[int, Draw]) -> None:
        for chain, run in list(self._runs.items()):
            if chain not in draws or run.prefix is not draws[chain].prefix or run.finished:
                self._runs.pop(chain).close()

    @cached_property
    def _banned(self) -> list[int]:
        logits = torch.zeros(self._engine.vocabulary_size, device=self._engine.device)
        return self._engine.ban_(logits, 1).isneginf().nonzero()[:, 0].tolist()
