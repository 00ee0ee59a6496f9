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
from collections import Counter
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from socketserver import BaseRequestHandler, ThreadingTCPServer
from threading import Thread
from typing import Any

import httpx
import psutil
from replies import CLICHES, SCHEMA, STORIES, timed

import dabexp
from dabexp import constraints as c

LENGTH, RUNS = 64, 3
CLIENTS = 32
DELAY_SECONDS = 0.02
BANS = [{"forbid": CLICHES}]
_CLIENT = httpx.Client(timeout=600, limits=httpx.Limits(max_connections=None))


@dataclass
class Endpoint:
    """A server of OpenAI's chat API."""

    url: str
    model: str
    rules: Sequence[Any] = ()

    @property
    def route(self) -> str:
        return f"{self.url}/v1/chat/completions"

    def body(self, prompt: str, seed: int) -> dict[str, Any]:
        body = {"model": self.model, "messages": [{"role": "user", "content": prompt}], "seed": seed}
        return body | {"max_tokens": LENGTH, "temperature": 0.6} | ({"rules": self.rules} if self.rules else {})

    def tokens(self, prompts: Sequence[str], seed: int) -> int:
        """Of the replies to these, asked for at once."""
        with ThreadPoolExecutor(len(prompts)) as pool:
            answers = pool.map(lambda prompt: _CLIENT.post(self.route, json=self.body(prompt, seed)), prompts)
            return sum(answer.raise_for_status().json()["usage"]["completion_tokens"] for answer in answers)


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


def _compared(name: str, ours: Callable[[int], int], theirs: Callable[[int], int]) -> dict[str, float]:
    """Each side takes a seed, and returns the tokens of its replies. They take turns, and each figure is a median."""
    turns = [
        [1000 * seconds / tokens for seconds, tokens in (timed(ours, seed), timed(theirs, seed))]
        for seed in range(RUNS)
    ]
    return {
        f"{name}_ms": statistics.median(mine for mine, _ in turns),
        f"{name}_plain_ms": statistics.median(other for _, other in turns),
        f"{name}_ratio": statistics.median(mine / other for mine, other in turns),
    }


def in_process(name: str) -> dict[str, float]:
    """Sixteen requests at once, beside `Model.batch` for the same prompts and bans."""
    model, bans = dabexp.Model.load(name, "cpu", "fp32"), c.forbid(CLICHES)

    def batch(seed: int) -> int:
        replies = model.batch(STORIES, bans, max_tokens=LENGTH, temperature=0.6, seed=seed)
        return sum(reply.usage.completion_tokens for reply in replies)

    model.write(STORIES[0], bans, max_tokens=2)
    with _serving(name, "--device", "cpu") as (ours, _):
        return _compared("served_16", lambda seed: ours.tokens(STORIES, seed), batch)


def in_front_of(url: str, name: str) -> dict[str, float]:
    """Replies under bans, beside the server's own replies with no rule."""
    theirs = Endpoint(url, name)

    def compared(label: str, ours: Endpoint, size: int) -> dict[str, float]:
        def asked(endpoint: Endpoint) -> Callable[[int], int]:
            return lambda seed: endpoint.tokens(STORIES if size > 1 else [STORIES[seed]], seed)

        ours.tokens(STORIES[-1:], 0)  # the first call is not timed
        return _compared(label, asked(ours), asked(theirs))

    with _serving(name, "--url", url) as (ours, _):
        figures = compared("steered_1", ours, 1) | compared("steered_16", ours, len(STORIES))
    with _delayed(url, DELAY_SECONDS) as far, _serving(name, "--url", far) as (ours, _):
        return figures | compared("delayed_1", ours, 1)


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
