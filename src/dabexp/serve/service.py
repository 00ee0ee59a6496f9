"""Writes the replies to requests, as `Model.stream` and `Model.batch` would, each on a thread of its own."""

import math
import threading
import traceback
from collections.abc import Callable, Sequence
from contextlib import closing
from typing import Any, NoReturn, Self

import torch

from dabexp import constraints as c
from dabexp.console import say
from dabexp.constraints.base import Constraint, Unconstrained
from dabexp.constraints.notation import joined
from dabexp.constraints.rule import Rule
from dabexp.engine.language_model import LanguageModel
from dabexp.errors import ServerError, UserError, require
from dabexp.generation.batches import Batch, built_constraint, prepared_engine
from dabexp.generation.prompts import reply_requests
from dabexp.generation.reply import Reply, stream_reply, write_replies
from dabexp.generation.request import REPLY_LENGTH, Request
from dabexp.generation.settings import write_options
from dabexp.serve.limits import ApiError, Limits
from dabexp.serve.passes import Passes
from dabexp.serve.protocol import ChatRequest
from dabexp.serve.rules import client_rules, require_interruptible
from dabexp.serve.threads import pool
from dabexp.serve.turns import Cancelled, Stalled, Turns
from dabexp.streams import Stream

# Pieces of text, of which the first is empty and tells that the request is sound. Then the replies, or an error.
Event = str | list[Reply] | ApiError
Send = Callable[[Event], object]
_WARM_UP = "Say hello to me."  # enough words for their language to be detected, which loads a model


class Service:
    def __init__(
        self,
        lm: LanguageModel,
        name: str,
        limits: Limits,
        rules: Sequence[Constraint] = (),
        classifiers: Sequence[tuple[str, str]] = (),
    ) -> None:
        """`rules` hold in every reply. A request may use `classifiers`, each a model and a label."""
        self.name, self._lm, self._limits, self._rules, self._classifiers = name, lm, limits, rules, classifiers
        self._turns = Turns()
        self._passes = Passes(lm, self._turns)
        self._places = threading.Semaphore(limits.max_requests)
        # A classifier runs on its request's thread. All else that does is too small for a second core.
        runs_models = classifiers or not all(isinstance(part, Rule) for rule in rules for part in rule.leaves())
        self._threads = pool(limits.max_requests, "dabexp-request", torch.get_num_threads() if runs_models else 1)
        self._closed = threading.Event()

    def __enter__(self) -> Self:
        self._threads.submit(self._warm_up).result()
        threading.Thread(target=self._turns.watch, args=[self._closed], daemon=True).start()
        return self

    def __exit__(self, *error: object) -> None:
        self._threads.shutdown()
        self._passes.close()
        self._closed.set()

    def start(self, chat: ChatRequest, send: Send, cancelled: threading.Event) -> None:
        """It does not wait. `send` is called from another thread."""
        if chat.model != self.name:
            raise ApiError(404, f"This server has only the model {self.name}.", "model_not_found", "model")
        if (chat.length or 0) > self._limits.max_tokens:
            raise ApiError(400, f"max_tokens can be at most {self._limits.max_tokens:,}.", param="max_tokens")
        if not self._places.acquire(blocking=False):
            message = f"The server is at its limit of {self._limits.max_requests} requests at once. Try again soon."
            raise ApiError(429, message, "rate_limit_exceeded")
        self._threads.submit(self._serve, chat, send, cancelled)

    def _warm_up(self) -> None:
        """A fault in the operator's settings shows now, and no request waits for a classifier to load."""
        used = [
            {"classifier": {"model": model, "label": label, "avoid": avoid}}
            for model, label in self._classifiers
            for avoid in (False, True)  # each has a token bias of its own
        ]
        for rules in used or [{}]:
            stated: dict[str, Any] = {"messages": [{"role": "user", "content": _WARM_UP}], "rules": rules, "seed": 0}
            stated |= {} if self._rules else {"max_tokens": 1}
            with self._turns.taken(threading.Event(), max_stall=math.inf):
                self._replies(ChatRequest(model=self.name, **stated), lambda event: None)

    def _serve(self, chat: ChatRequest, send: Send, cancelled: threading.Event) -> None:
        outcome: Event
        try:
            with self._turns.taken(cancelled, self._limits.max_stall):
                outcome = self._replies(chat, send)
        except (Exception, Cancelled, Stalled) as error:
            outcome = self._for_client(error)
        self._places.release()
        send(outcome)

    def _replies(self, chat: ChatRequest, send: Send) -> list[Reply]:
        request = self._checked(chat)
        engine, (unit,) = prepared_engine(self._lm, request), request.units
        read, length, most = len(request.context(unit)), request.budget(unit), self._limits.max_prompt_tokens
        require(read <= most, f"The prompt has {read:,} tokens, with its rules and tools. The limit is {most:,}.")
        with self._passes.shared_by(engine):
            batch = Batch.start(engine, request, [unit], built_constraint(engine, request, unit.keywords, length))
            send("")
            if not chat.stream or chat.n > 1 or request.tools(unit):
                return [reply for _, reply in write_replies(batch)]
            with closing(stream_reply(batch)) as pieces:
                stream = Stream(pieces)
                for piece in stream:
                    send(piece)
                return [stream.result]

    def _checked(self, chat: ChatRequest) -> Request:
        rules = [*self._rules, *client_rules(chat.rules, self._classifiers)]
        for schema in (chat.reply_schema, *(tool.function.parameters for tool in chat.tools)):
            require_interruptible(schema)
        if chat.reply_schema is not None:
            rules.append(c.json(chat.reply_schema))
        most = self._limits.max_tokens
        settings = {
            "max_tokens": chat.length or (most if most < REPLY_LENGTH else None),
            "temperature": chat.temperature,
            "seed": chat.seed,
            "stop": chat.stop,
            "tools": [tool.model_dump(exclude_none=True) for tool in chat.tools],
            "tool_choice": chat.tool_choice,
            "cache": "tree",
        }
        method = {"name": "search"} | ({} if chat.top_p is None else {"top_p": chat.top_p})
        constraint, options = joined(rules) if rules else Unconstrained(), write_options("request", settings, chat.n)
        (request,) = reply_requests(
            self._lm.checkpoint, [chat.conversation], [constraint], method, options, _no_training
        )
        return request

    def _for_client(self, error: BaseException) -> ApiError:
        match error:
            case ServerError():
                return ApiError(503, str(error), "engine_unavailable")
            case UserError():
                return ApiError(400, str(error))
            case RecursionError():
                return ApiError(400, "The request is nested too deep, or its schema's $refs lead in a circle.")
            case Stalled():
                message = f"The rules took too long to check: over {self._limits.max_stall:g} s. Simplify them."
                return ApiError(400, message, "rules_too_slow", "rules")
            case Cancelled():
                return ApiError(499, "The client hung up.")
        cause = error.__cause__ or error
        # Its message is left out, as it may quote the prompt.
        say(f"A request failed with {type(cause).__name__}:\n{''.join(traceback.format_tb(cause.__traceback__))}")
        return ApiError(500, f"dabexp failed with {type(cause).__name__}. The server's log has the place.")


def _no_training(*arguments: Any, **keywords: Any) -> NoReturn:
    raise AssertionError("search trains nothing")
