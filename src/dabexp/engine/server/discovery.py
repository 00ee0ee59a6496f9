"""Finding out what a server is and which model it runs, and noticing when that changes."""

from collections.abc import Callable, Iterator
from contextlib import AbstractContextManager, contextmanager, nullcontext
from typing import Any

import torch

from dabexp.checkpoints import Checkpoint, Served, digest
from dabexp.engine.server.connection import Connection
from dabexp.engine.server.dialects import DIALECTS, Dialect, Likeliest
from dabexp.engine.server.model import ServedModel
from dabexp.engine.server.runs import RunQueue
from dabexp.engine.server.slots import Slots
from dabexp.engine.weights import load_tokenizer
from dabexp.errors import ServerError, UserError, require, require_choice, require_range

TIMEOUT = 300.0


def connect(
    url: str,
    tokenizer: Checkpoint,
    timeout: float | None = None,
    parallel: int | None = None,
    served_name: str | None = None,
) -> Served:
    server = Server(url, tokenizer, TIMEOUT if timeout is None else timeout, parallel, served_name)
    return Served(server.name, tokenizer.source, tokenizer.revision, tokenizer.local, tokenizer.base, server)


class Server:
    def __init__(
        self, url: str, tokenizer: Checkpoint, timeout: float, parallel: int | None, served_name: str | None
    ) -> None:
        require_range("model.parallel", 1 if parallel is None else parallel, 1)
        self.connection, self._tokenizer = Connection(url, timeout), tokenizer
        with self.connection.reading():
            cards = self._cards()
            self.dialect = self._dialect(self._chosen_card(cards, served_name))
            self.name, self.identity = _short_name(self.dialect.card), _identity(self.dialect)
            self.limit, self.slots = self.dialect.limits()
            self._require_same_tokens()
        self.parallel = parallel or self.slots
        self.runs, self.slot_pool = RunQueue(self.parallel), Slots(self.slots)
        self._failures_checked = self.connection.failures
        # Whoever shares this server between threads can set this, to let the others work while one waits.
        self.on_wait: Callable[[], AbstractContextManager[None]] = nullcontext

    @contextmanager
    def waiting(self) -> Iterator[None]:
        """For code that only waits for the server. So an error in it is the server's, and not the caller's."""
        with self.on_wait():
            try:
                yield
            except UserError as error:
                raise ServerError(str(error)) from None

    def model(self, checkpoint: Served, device: torch.device, precision: torch.dtype) -> ServedModel:
        return ServedModel(checkpoint, device, precision)

    def likeliest(self, texts: list[list[int]], slots: list[int | None]) -> list[Likeliest]:
        with self.connection.reading():
            found = self.dialect.likeliest(texts, slots)
            if len(found) != len(texts):
                raise ValueError
        self.require_same_model_after_failures()
        return found

    def log_probability(self, text: list[int], token: int, slot: int | None) -> float:
        with self.connection.reading():
            found = float(self.dialect.log_probability(text, token, slot))
        self.require_same_model_after_failures()
        return found

    def require_same_model(self) -> None:
        failures = self.connection.failures
        with self.waiting(), self.connection.reading():
            namesakes = (card for card in self._cards().values() if _short_name(card) == self.name)
            same = any(_identity(self._dialect(card)) == self.identity for card in namesakes)
            require(same, f"The server at {self.connection.url} no longer runs {self.name}. Start it with that again.")
        self._failures_checked = failures

    def require_same_model_after_failures(self) -> None:
        """A server that failed may have been started again."""
        if self.connection.failures != self._failures_checked:
            self.require_same_model()

    def _cards(self) -> dict[str, Any]:
        """The entries of /v1/models, by name."""
        cards = {card["id"]: card for card in self.connection.send("/v1/models")["data"]}
        require(cards, f"The server at {self.connection.url} has no model.")
        require(
            all(card.get("owned_by") in DIALECTS for card in cards.values()),
            f"The server at {self.connection.url} is not llama.cpp, vLLM or SGLang. Steering must continue a reply "
            "from given tokens, and see the likeliest next ones by id. Ollama and OpenAI's API offer no way to.",
        )
        for card in cards.values():
            if card.get("parent") in cards:  # a LoRA's card has no limit of its own
                card["max_model_len"] = cards[card["parent"]].get("max_model_len")
        return cards

    def _dialect(self, card: dict[str, Any]) -> Dialect:
        return DIALECTS[card["owned_by"]](self.connection, card, load_tokenizer(self._tokenizer))

    def _chosen_card(self, cards: dict[str, Any], served_name: str | None) -> dict[str, Any]:
        if served_name is not None:
            require_choice("model.served_name", served_name, cards)
            return cards[served_name]
        models = {card.get("root") or name for name, card in cards.items()}  # vLLM lists each alias, with one root
        require(
            len(models) == 1,
            f"The server at {self.connection.url} has several models. Set model.served_name (in Python, served_name; "
            f"for dabexp write, --served-name) to one of: {', '.join(cards)}.",
        )
        return cards.get(self._tokenizer.name) or next(iter(cards.values()))

    def _require_same_tokens(self) -> None:
        """It is sent ids, so only their meaning matters, and not how it would split a text."""
        end = self.dialect.tokenizer.eos_token_id
        tokens = [*self.dialect.plain_tokens, *([] if end is None else [end])]
        require(
            "".join(self.dialect.spell(tokens).split()) == "".join(self.dialect.decode(tokens).split()),
            f"The tokens of {self.name} at {self.connection.url} are not those of {self._tokenizer.name}. "
            "Name the model that the server's was made from.",
        )


def _short_name(card: dict[str, Any]) -> str:
    return card["id"].rstrip("/").rpartition("/")[2]


def _identity(dialect: Dialect) -> str:
    return digest([dialect.card["owned_by"], _short_name(dialect.card), *dialect.identity()])
