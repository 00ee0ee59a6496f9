"""What each kind of server is asked, and where its answers lie in its replies."""

import copy
import threading
from abc import ABC, abstractmethod
from collections.abc import Callable, Generator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import suppress
from dataclasses import replace
from functools import cached_property, partial
from typing import Any, ClassVar, NamedTuple
from urllib.parse import urlencode

from dabexp.engine.server.connection import BrokenTextError, Connection, StreamSocket, TransientError
from dabexp.engine.server.sampling import Chances, SampleRequest, Sampling, draw_from
from dabexp.errors import require

Likeliest = dict[int, float]  # tokens and their log-probabilities, before any of the server's samplers
IMPOSSIBLE = -1e3  # JSON has no -inf, so servers write a number below this one
_BROKEN = "\ufffd"  # how part of a character is decoded
_BAN = -100  # the lowest bias that OpenAI's API allows
_WHOLE = 0.9999  # reported probabilities that add up to this leave out no token


class Sampled(NamedTuple):
    token: int
    likeliest: Likeliest | None = None  # at the position where it was drawn
    chances: Chances | None = None  # at the same position


Samples = Generator[Sampled | None, None, None]  # None marks where the server ended the text


class Dialect(ABC):
    top: ClassVar[int] = 64  # the tokens that it is asked for at each position
    shares_cache: ClassVar[bool] = True  # whether two texts that open alike compute that opening once
    most_bans: ClassVar[int | None] = None  # in one request

    def __init__(self, connection: Connection, card: dict[str, Any], tokenizer: Any) -> None:
        """`card` is the model's entry in /v1/models."""
        self.connection, self.card, self.tokenizer = connection, card, tokenizer

    @cached_property
    def plain_tokens(self) -> list[int]:
        """A few hundred tokens of ASCII letters, from all over the vocabulary."""
        spread = range(len(self.tokenizer) - 1, 0, -max(len(self.tokenizer) // 400, 1))
        return [token for token in spread if (text := self.decode([token]).strip()).isalpha() and text.isascii()]

    def decode(self, tokens: list[int]) -> str:
        """By the tokenizer here, where `spell` is by the server's."""
        return self.tokenizer.decode(tokens, clean_up_tokenization_spaces=False)

    def identity(self) -> list[Any]:
        """What tells its weights from others of the same name."""
        return []

    def limits(self) -> tuple[int | None, int]:
        """The tokens of one text, and the texts at once."""
        return self.card.get("max_model_len"), 64

    @abstractmethod
    def spell(self, tokens: list[int]) -> str: ...

    @abstractmethod
    def likeliest(self, texts: list[list[int]], slots: list[int | None]) -> list[Likeliest]:
        """The next tokens after each text. Only a server that does not share its cache is given slots."""

    @abstractmethod
    def log_probability(self, text: list[int], token: int, slot: int | None) -> float:
        """Of `token` after the text, however unlikely it is."""

    @abstractmethod
    def sample(self, request: SampleRequest, stream_socket: StreamSocket) -> Samples:
        """One try. If it stops short of the end mark, the caller asks for the rest."""


class LlamaCpp(Dialect):
    """It reports nothing of a token that leaves a character unfinished, and much here works around that."""

    shares_cache = False

    def __init__(self, connection: Connection, card: dict[str, Any], tokenizer: Any) -> None:
        super().__init__(connection, card, tokenizer)
        self._tokenizer_lock = threading.Lock()
        self._first_cached: dict[int | None, int] = {}  # the first token that each slot was left with
        self._names_slots = True
        if "meta" not in card:  # in router mode, until a request makes it load the model
            self.limits()
            self.card = {entry["id"]: entry for entry in connection.send("/v1/models")["data"]}[card["id"]]

    def identity(self) -> list[Any]:
        return [self.card["meta"]["n_params"], self.card["meta"]["size"]]

    def limits(self) -> tuple[int | None, int]:
        properties = self.connection.send(f"/props?{urlencode({'model': self.card['id']})}")
        return properties["default_generation_settings"]["n_ctx"], properties["total_slots"]

    def spell(self, tokens: list[int]) -> str:
        known = [token for token in tokens if token < self.card["meta"]["n_vocab"]]
        return self.connection.send("/detokenize", {"model": self.card["id"], "tokens": known})["content"]

    def likeliest(self, texts: list[list[int]], slots: list[int | None]) -> list[Likeliest]:
        # A request names one slot, so each text has a request of its own.
        with ThreadPoolExecutor(len(texts)) as pool:
            return list(pool.map(partial(self._likeliest_with, is_wanted=lambda token: True), texts, slots))

    def log_probability(self, text: list[int], token: int, slot: int | None) -> float:
        if _BROKEN not in self.decode([token]):
            return self._force(text, slot, token, top=1)["completion_probabilities"][0]["logprob"]
        # Part of a character shows only as an alternative to another token.
        return self._likeliest_with(text, slot, lambda other: other == token)[token]

    def sample(self, request: SampleRequest, stream_socket: StreamSocket) -> Samples:
        arrived: list[int] = []
        stream = self.connection.stream("/completion", self._body(request) | {"stream": True}, stream_socket)
        with suppress(BrokenTextError), stream as events:
            for position, event in enumerate(events):
                if position == 0:
                    self._note_cache_use(request.prompt, request.slot, event)
                withheld = event["tokens_predicted"] - len(arrived) - len(event["tokens"])
                recovered = self._withheld_tokens(event, withheld) if withheld else []
                arrived += recovered + event["tokens"]
                yield from map(Sampled, recovered)
                if event["stop"]:
                    yield None
                    return
                yield self._sampled_in(event)
            return
        if len(arrived) == request.limit:
            return
        # The next token is lost in text that is broken or cut off, so it is drawn again.
        token = self._draw_here(request.after(arrived))
        yield Sampled(token)
        if token == self.tokenizer.eos_token_id:
            yield None

    def _draw_here(self, request: SampleRequest) -> int:
        banned = set(request.banned)
        top = self._likeliest_with(list(request.prompt), request.slot, lambda token: token not in banned)
        allowed = {token: top[token] for token in top if token not in banned}
        return draw_from(request.sampling.chances(allowed), request.seed)

    def _sampled_in(self, event: dict[str, Any]) -> Sampled:
        token, (report,) = event["tokens"][0], event.get("completion_probabilities") or [{}]
        if "top_logprobs" in report:
            return Sampled(token, self._likeliest_in(event))
        chances = {entry["id"]: entry["prob"] for entry in report.get("top_probs", ()) if entry["prob"]}
        return Sampled(token, chances=chances if sum(chances.values()) > _WHOLE else None)

    def _likeliest_with(self, text: list[int], slot: int | None, is_wanted: Callable[[int], bool]) -> Likeliest:
        """Asks for more and more of the next tokens, until a wanted one is among them."""
        for count in (self.top, 1024, 16384, self.card["meta"]["n_vocab"]):
            top = self._likeliest_in(self._force(text, slot, self.plain_tokens[0], count))
            if any(map(is_wanted, top)):
                break
        return top

    def _withheld_tokens(self, event: dict[str, Any], count: int) -> list[int]:
        """The `count` tokens before the event's, from its text, which includes theirs."""
        text = event["content"]
        with self._tokenizer_lock:
            tokens = self._private_tokenizer.encode(text, add_special_tokens=False)[-count - 1 :]
        if event["stop"] or _BROKEN in text or tokens[count:] != event["tokens"] or self.decode(tokens) != text:
            raise BrokenTextError
        return tokens[:count]

    @cached_property
    def _private_tokenizer(self) -> Any:
        """Encoding changes a tokenizer's settings, so the runs' threads must not use the caller's."""
        return copy.deepcopy(self.tokenizer)

    def _force(self, text: list[int], slot: int | None, token: int, top: int) -> Any:
        """Has it draw `token` after the text. The log-probabilities in its reply are from before that bias."""
        body = self._neutral(slot) | {"prompt": text, "n_predict": 1, "n_probs": top, "logit_bias": [[token, 1e4]]}
        body |= {"samplers": ["top_k"], "top_k": 1, "response_fields": ["completion_probabilities", "timings"]}
        reply = self.connection.send("/completion", body)
        self._note_cache_use(text, slot, reply)
        return reply

    def _note_cache_use(self, text: Sequence[int], slot: int | None, reply: dict[str, Any]) -> None:
        """Without -np, the server moves idle slots' caches aside, and brings one back only to a slot that it chose.

        It does not say so. So once a slot has lost what it was left with, the choice of slots is the server's.
        """
        if len(text) > 1 and self._first_cached.get(slot) == text[0] and not reply["timings"]["cache_n"]:
            self._names_slots = False
        self._first_cached[slot] = text[0]

    def _body(self, request: SampleRequest) -> dict[str, Any]:
        return self._neutral(request.slot) | {
            "prompt": request.prompt,
            "n_predict": request.limit,
            "n_probs": self.top,
            # The model's own probabilities cost it a softmax of the whole vocabulary. Those after the samplers do not.
            "post_sampling_probs": not request.with_likeliest,
            "timings_per_token": True,
            "seed": request.short_seed,
            "logit_bias": [[token, False] for token in request.banned],
            "samplers": ["top_k", "min_p", "temperature", "top_p"],  # in this order, and no others
            "top_k": request.sampling.top_k if request.sampling.temperature else 1,
            "min_p": request.sampling.min_p,
            "temperature": request.sampling.temperature,
            "top_p": request.sampling.top_p,
        }

    def _neutral(self, slot: int | None) -> dict[str, Any]:
        """Overrides the server's command line, where a list of samplers does not."""
        samplers = {"mirostat": 0, "dynatemp_range": 0, "grammar": "", "ignore_eos": False, "backend_sampling": False}
        return {
            "model": self.card["id"],
            "id_slot": slot if self._names_slots else -1,
            "cache_prompt": True,
            **samplers,
        }

    @staticmethod
    def _likeliest_in(reply: dict[str, Any]) -> Likeliest:
        return {entry["id"]: entry["logprob"] for entry in reply["completion_probabilities"][0]["top_logprobs"]}


class Vllm(Dialect):
    top = 20  # its default limit
    most_bans = 1024

    def identity(self) -> list[Any]:
        return [str(self.card.get("root")).rstrip("/").rpartition("/")[2]]

    def spell(self, tokens: list[int]) -> str:
        return self.connection.send("/detokenize", {"model": self.card["id"], "tokens": tokens})["prompt"]

    def likeliest(self, texts: list[list[int]], slots: list[int | None]) -> list[Likeliest]:
        return self._next_tokens(texts, Sampling())

    def log_probability(self, text: list[int], token: int, slot: int | None) -> float:
        (found,) = self._next_tokens(text, Sampling(), logprobs=1, logprob_token_ids=[token])
        require(token in found, f"The vLLM at {self.connection.url} ignores logprob_token_ids. Update it.")
        return found[token]

    def sample(self, request: SampleRequest, stream_socket: StreamSocket) -> Samples:
        body = self._body(request.prompt, request.sampling, request.limit)
        body |= {"stream": True, "return_token_ids": True, "seed": request.short_seed}
        if request.banned:
            body["logit_bias"] = dict.fromkeys(map(str, request.banned), _BAN)
        if request.with_likeliest and self._reports_raw_probabilities:
            body["logprobs"] = self.top
        with self.connection.stream("/v1/completions", body, stream_socket) as events:
            for choice in (choice for event in events for choice in event["choices"]):
                tokens = choice.get("token_ids") or []
                tops = self._likeliest_in(choice) if choice.get("logprobs") else [None] * len(tokens)
                yield from (Sampled(token, top) for token, top in zip(tokens, tops, strict=True))
                if choice.get("finish_reason") in ("stop", "length"):
                    yield None

    @cached_property
    def _reports_raw_probabilities(self) -> bool:
        """Under --logprobs-mode processed_logprobs they are from after the samplers, so top_k=1 leaves only one."""
        (found,) = self._next_tokens(self.plain_tokens[:1], Sampling(top_k=1))
        return sum(value > IMPOSSIBLE for value in found.values()) > 1

    def _next_tokens(self, prompt: Any, sampling: Sampling, **options: Any) -> list[Likeliest]:
        body = self._body(prompt, sampling, 1) | {"ignore_eos": True, "logprobs": self.top} | options
        choices = sorted(self.connection.send("/v1/completions", body)["choices"], key=lambda choice: choice["index"])
        return [self._likeliest_in(choice)[0] for choice in choices]

    def _body(self, prompt: Any, sampling: Sampling, limit: int) -> dict[str, Any]:
        body = {"model": self.card["id"], "prompt": prompt, "max_tokens": limit, "return_tokens_as_token_ids": True}
        return body | _all_samplers(sampling)

    @staticmethod
    def _likeliest_in(choice: dict[str, Any]) -> list[Any]:
        tops = choice["logprobs"]["top_logprobs"]
        return [{int(name.removeprefix("token_id:")): value for name, value in top.items()} for top in tops]


class VllmRust(Vllm):
    """vLLM's Rust front end takes one prompt in a request."""

    def likeliest(self, texts: list[list[int]], slots: list[int | None]) -> list[Likeliest]:
        with ThreadPoolExecutor(len(texts)) as pool:
            return list(pool.map(lambda text: self._next_tokens(text, Sampling())[0], texts))


class Sglang(Dialect):
    _RESERVED = 6  # tokens of its context that a text cannot use

    def limits(self) -> tuple[int | None, int]:
        context, at_once = super().limits()
        return context and context - self._RESERVED, at_once

    def spell(self, tokens: list[int]) -> str:
        body = {"model": self.card.get("parent") or self.card["id"], "tokens": tokens, "skip_special_tokens": False}
        return self.connection.send("/detokenize", body)["text"]

    def likeliest(self, texts: list[list[int]], slots: list[int | None]) -> list[Likeliest]:
        replies = self._next_tokens(texts, top_logprobs_num=self.top)
        return [self._likeliest_in(reply["meta_info"]["output_top_logprobs"][0]) for reply in replies]

    def log_probability(self, text: list[int], token: int, slot: int | None) -> float:
        reply = self._next_tokens(text, token_ids_logprob=[token])
        ((value, _, _),) = reply["meta_info"]["output_token_ids_logprobs"][0]
        return IMPOSSIBLE if value is None else value

    def sample(self, request: SampleRequest, stream_socket: StreamSocket) -> Samples:
        options: dict[str, Any] = {"max_new_tokens": request.limit, "sampling_seed": request.short_seed}
        if request.banned:
            options["logit_bias"] = dict.fromkeys(map(str, request.banned), _BAN)
        sampling = request.sampling
        if sampling.min_p and self._is_deterministic:  # its sampler would fail an assertion, which ends the server
            sampling = replace(sampling, min_p=0.0)
        body = self._body(request.prompt, sampling, **options) | {"stream": True}
        # Its log-probabilities are from after the bias and the temperature.
        with_likeliest = request.with_likeliest and not request.banned and sampling.temperature in (0, 1)
        if with_likeliest:
            body |= {"return_logprob": True, "top_logprobs_num": self.top}
        arrived = 0
        with self.connection.stream("/generate", body, stream_socket) as events:
            for event in events:
                details = event["meta_info"]
                ending = (details.get("finish_reason") or {}).get("type")
                if ending == "abort":
                    raise TransientError("dropped the request")
                # By the server's settings, an event lists all tokens so far or only the new ones. Both end alike.
                for back in range(arrived - details["completion_tokens"], 0):
                    top = self._likeliest_in(details["output_top_logprobs"][back]) if with_likeliest else None
                    yield Sampled(event["output_ids"][back], top)
                arrived = details["completion_tokens"]
                if ending:
                    yield None

    @cached_property
    def _is_deterministic(self) -> bool:
        """Only then does it heed a seed."""
        return bool(self.connection.send("/get_server_info").get("enable_deterministic_inference"))

    def _next_tokens(self, prompt: Any, **wanted: Any) -> Any:
        body = self._body(prompt, Sampling(), max_new_tokens=1, ignore_eos=True)
        return self.connection.send("/generate", body | {"return_logprob": True} | wanted)

    def _body(self, prompt: Any, sampling: Sampling, **options: Any) -> dict[str, Any]:
        samplers = _all_samplers(sampling) | {"top_k": sampling.top_k or -1}
        adapter = {"lora_path": self.card["id"]} if self.card.get("parent") else {}
        return {"input_ids": prompt, "sampling_params": samplers | options, **adapter}

    @staticmethod
    def _likeliest_in(entries: list[Any]) -> Likeliest:
        return {token: value for value, token, _ in entries if value is not None}


def _all_samplers(sampling: Sampling) -> dict[str, Any]:
    """For vLLM and SGLang, which may take a setting that is left out from the model's generation_config."""
    return {
        "temperature": sampling.temperature,
        "top_k": sampling.top_k,
        "top_p": sampling.top_p,
        "min_p": sampling.tempered_min_p,
        "repetition_penalty": 1.0,
        "presence_penalty": 0.0,
        "frequency_penalty": 0.0,
    }


# By a card's `owned_by`.
DIALECTS: dict[str, type[Dialect]] = {
    "llamacpp": LlamaCpp,
    "vllm": Vllm,
    "vllm-frontend-rs": VllmRust,
    "sglang": Sglang,
}
