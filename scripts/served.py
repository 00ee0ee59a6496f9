"""Measures `dabexp serve` from outside, as its clients meet it. docs/performance.md has the method."""

import itertools
import json
import random
import re
import socket
import statistics
import subprocess
import sys
import time
from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass, replace
from operator import truediv
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import Any

import httpx
import psutil
from replies import CLICHES, SCHEMA, STORIES, timed

import dabexp
from dabexp import constraints as c
from dabexp.methods.search import Search

LENGTH, RUNS = 64, 3
CLIENTS = 32
DELAY_SECONDS = 0.02
BANS = {"rules": [{"forbid": CLICHES}]}
ONE_BAN = {"rules": [{"forbid": ["small"]}]}
SEARCH_SAMPLING = {"top_k": Search.top_k, "top_p": Search.top_p, "min_p": Search.min_p}  # llama.cpp's defaults differ
_CLIENT = httpx.Client(timeout=600, limits=httpx.Limits(max_connections=None))


@dataclass
class Endpoint:
    """A server of OpenAI's chat API."""

    url: str
    model: str
    extra_body: dict[str, Any]

    @property
    def route(self) -> str:
        return f"{self.url}/v1/chat/completions"

    def body(self, prompt: str, seed: int) -> dict[str, Any]:
        body = {"model": self.model, "messages": [{"role": "user", "content": prompt}], "seed": seed}
        return body | {"max_tokens": LENGTH, "temperature": 0.6} | self.extra_body

    def tokens(self, prompts: Sequence[str], seed: int) -> Counter[str]:
        """Of the replies to these, asked for at once.

        `search` writes up to the limit as the server does, but does not return a sentence that the limit broke off.
        """
        with ThreadPoolExecutor(len(prompts)) as pool:
            answers = pool.map(lambda prompt: _CLIENT.post(self.route, json=self.body(prompt, seed)), prompts)
            completions = [answer.raise_for_status().json() for answer in answers]
        counts = Counter[str]()
        for completion in completions:
            returned, reason = completion["usage"]["completion_tokens"], completion["choices"][0]["finish_reason"]
            assert reason in ("stop", "length"), "A reply missed its rules."
            counts.update(returned=returned, written=LENGTH if reason == "length" else returned)
        return counts


@contextmanager
def _serving(name: str, *flags: str) -> Iterator[tuple[Endpoint, psutil.Process]]:
    command = [sys.executable, "-m", "dabexp", "serve", "--model", name, "--port", "0", "--precision", "fp32", *flags]
    with subprocess.Popen(command, stderr=subprocess.PIPE, text=True) as process:
        assert process.stderr
        try:
            address = next(filter(None, (re.search(r"(http://\S+)/v1", line) for line in process.stderr)), None)
            if address is None:
                raise SystemExit(f"This did not start: {' '.join(command)}")
            Thread(target=sys.stderr.writelines, args=[process.stderr], daemon=True).start()
            yield Endpoint(address[1], name, BANS), psutil.Process(process.pid)
        finally:
            process.terminate()


def in_process(name: str) -> dict[str, float]:
    """Sixteen requests at once, beside `Model.batch` for the same prompts and bans. Each figure is a median."""
    model, bans = dabexp.Model.load(name, "cpu", "fp32"), c.forbid(CLICHES)
    model.write(STORIES[0], bans, max_tokens=2)
    ours, theirs = [], []
    with _serving(name, "--device", "cpu") as (endpoint, _):
        for seed in range(RUNS):
            seconds, tokens = timed(endpoint.tokens, STORIES, seed)
            ours.append(1000 * seconds / tokens["returned"])
            seconds, replies = timed(model.batch, STORIES, bans, max_tokens=LENGTH, temperature=0.6, seed=seed)
            theirs.append(1000 * seconds / sum(reply.usage.completion_tokens for reply in replies))
    return {
        "served_16_ms": statistics.median(ours),
        "served_16_plain_ms": statistics.median(theirs),
        "served_16_ratio": statistics.median(map(truediv, ours, theirs)),
    }


def in_front_of(url: str, name: str) -> dict[str, dict[str, float]]:
    """Replies under bans, beside llama.cpp's own replies with no rule. Start it with --metrics and --cache-ram 0."""
    plain = Endpoint(url, name, SEARCH_SAMPLING)
    with (
        _delayed(url, DELAY_SECONDS) as far,
        _serving(name, "--url", url) as (near, _),
        _serving(name, "--url", far) as (delayed, _),
    ):
        sides = {"bans": near, "one_ban": replace(near, extra_body=ONE_BAN)}
        far_sides = {f"delayed_{side}": replace(endpoint, url=delayed.url) for side, endpoint in sides.items()}
        for endpoint in (plain, delayed, *sides.values()):  # the first call is not timed
            _CLIENT.post(endpoint.route, json=endpoint.body("Hi", 0) | {"max_tokens": 2}).raise_for_status()
        alone = _compared(plain, sides | far_sides, [[story] for story in STORIES])
        together = _compared(plain, sides, [STORIES] * RUNS)
    return {f"{side}_1": alone[side] for side in alone} | {f"{side}_16": together[side] for side in together}


def _compared(plain: Endpoint, others: dict[str, Endpoint], trials: list[list[str]]) -> dict[str, dict[str, float]]:
    """The sides take turns at each trial, which is some prompts at once. The figures are of all trials together."""
    totals: dict[str, Counter[str]] = defaultdict(Counter)
    for seed, prompts in enumerate(trials):
        for side, endpoint in ({"plain": plain} | others).items():
            _forget_prompts(plain)
            before = _computed(plain.url)
            seconds, tokens = timed(endpoint.tokens, prompts, seed)
            totals[side].update(tokens + (_computed(plain.url) - before), ms=round(1000 * seconds))

    def ratio(side: str, cost: str, unit: str) -> float:
        return totals[side][cost] / totals[side][unit] / (totals["plain"][cost] / totals["plain"][unit])

    return {
        side: {
            "ratio": ratio(side, "ms", "written"),
            "ratio_returned": ratio(side, "ms", "returned"),
            "ratio_drawn": ratio(side, "drawn", "written"),
            **total,
        }
        for side, total in totals.items()
    }


def _forget_prompts(server: Endpoint) -> None:
    """Leaves only the chat template in each of llama.cpp's slots, so that no side gains from another's prompt."""
    slots = _CLIENT.get(f"{server.url}/props").json()["total_slots"]
    bodies = [server.body("", 0) | {"max_tokens": 1, "id_slot": slot} for slot in range(slots)]
    with ThreadPoolExecutor(slots) as pool:
        list(pool.map(lambda body: _CLIENT.post(server.route, json=body).raise_for_status(), bodies))


def _computed(url: str) -> Counter[str]:
    """The tokens that llama.cpp has read and drawn since it started."""
    page = _CLIENT.get(f"{url}/metrics").raise_for_status().text
    metrics = dict(line.split() for line in page.splitlines() if line.startswith("llamacpp:"))
    names = {"read": "llamacpp:prompt_tokens_total", "drawn": "llamacpp:tokens_predicted_total"}
    return Counter({key: int(float(metrics[name])) for key, name in names.items()})


@contextmanager
def _delayed(url: str, seconds: float) -> Iterator[str]:
    """The address of a relay on this machine that holds each request back. Streams and hang-ups pass through it."""
    address = httpx.URL(url)

    def forward(source: socket.socket, target: socket.socket) -> None:
        target.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)
        with suppress(OSError):
            while chunk := source.recv(2**16):
                time.sleep(seconds if chunk.startswith((b"GET /", b"POST /")) else 0)
                target.sendall(chunk)
            target.shutdown(socket.SHUT_WR)

    class Relay(BaseRequestHandler):
        def handle(self) -> None:
            with socket.create_connection((address.host, address.port or 80)) as server:
                Thread(target=forward, args=[self.request, server], daemon=True).start()
                forward(server, self.request)

    with ThreadingTCPServer(("127.0.0.1", 0), Relay) as relay:
        relay.daemon_threads = True
        Thread(target=relay.serve_forever, daemon=True).start()
        yield f"http://127.0.0.1:{relay.server_address[1]}"
        relay.shutdown()


def under_load(name: str, seconds: float) -> dict[str, float]:
    """Counts what `CLIENTS` clients get, and reads the server's memory at the end of each fifth of the time."""
    with _serving(name) as (endpoint, process), ThreadPoolExecutor(CLIENTS) as pool:
        end = time.monotonic() + seconds
        clients = [pool.submit(_client, endpoint, number, end) for number in range(CLIENTS)]
        memory = {}
        for fifth in range(1, 6):
            time.sleep(seconds / 5)
            memory[f"mb_after_{fifth}_fifths"] = process.memory_info().rss / 1e6
        counts = sum((client.result() for client in clients), Counter[str]())
    kinds = ("good_served", "good_failed", "bad_refused", "bad_not_refused", "hung_up")
    return {kind: counts[kind] for kind in kinds} | memory


def _client(endpoint: Endpoint, number: int, end: float) -> Counter[str]:
    """Of ten requests, about one is bad, and one is left after its first chunk. No two have one prompt or ban."""
    chance, counts = random.Random(number), Counter[str]()
    for seed in itertools.takewhile(lambda _: time.monotonic() < end, itertools.count()):
        ban = {"forbid": [f"word{number}x{seed}"]}
        rule = chance.choice(
            [{"count": {"unit": "words", "max": 20}}, {"keywords": ["sea"]}, {"json": {"schema": SCHEMA}}]
        )
        body = endpoint.body(f"{chance.choice(STORIES)} {number} {seed}", seed) | {"rules": [ban, rule]}
        kind = chance.random()
        if kind < 0.1:
            bad = chance.choice(["{", json.dumps(body | {"n": 99}), json.dumps(body | {"rules": [{"regex": "("}]})])
            counts[
                "bad_refused" if _CLIENT.post(endpoint.route, content=bad).status_code == 400 else "bad_not_refused"
            ] += 1
        elif kind < 0.2:
            with _CLIENT.stream("POST", endpoint.route, json=body | {"stream": True}) as answer:
                next(answer.iter_lines())
            counts["hung_up"] += 1
        else:
            is_served = False
            with suppress(httpx.TransportError):
                is_served = _CLIENT.post(endpoint.route, json=body).is_success
            counts["good_served" if is_served else "good_failed"] += 1
    return counts
