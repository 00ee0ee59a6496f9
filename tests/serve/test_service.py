"""Several requests at once, and an engine that fails."""

import json
import threading
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from http.client import HTTPConnection
from types import SimpleNamespace

import openai
import pytest
import torch
from servers import StandIn
from serving import serving

from dabexp.engine import Engine
from dabexp.engine.prefix_tree import PrefixTree
from dabexp.serve import turns
from dabexp.serve.service import Service


@pytest.fixture
def started(monkeypatch):
    """For each request that the service has taken, whether it is cancelled."""
    flags, start = [], Service.start

    def recorded(service, chat, send, cancelled):
        start(service, chat, send, cancelled)
        flags.append(cancelled)

    monkeypatch.setattr(Service, "start", recorded)
    return flags


@pytest.fixture
def in_line(monkeypatch):
    """How many threads have the turn or wait for it."""
    seen, taken = set(), turns.Turns.taken
    monkeypatch.setattr(
        turns.Turns, "taken", lambda self, *rest, **named: seen.add(self) or taken(self, *rest, **named)
    )
    return lambda: sum(len(one._line) for one in seen)


@pytest.mark.parametrize(("cache_tokens", "most_shared"), [(10_000, 3), (1, 1)])
def test_new_requests_join_a_long_ones_passes_and_each_gets_its_own_reply(
    client, chat, gate, in_line, wait_until, monkeypatch, cache_tokens, most_shared
):
    monkeypatch.setattr("dabexp.serve.passes.CACHE_TOKENS", cache_tokens)
    long = chat | {"extra_body": {"rules": {"regex": "[a-z]{30}"}}, "max_tokens": 40}
    others = [
        chat | {"temperature": 0, "max_tokens": 4},
        chat | {"messages": [{"role": "user", "content": "Hi"}], "max_tokens": 5},
    ]
    create = client.chat.completions.create
    alone = [create(**request).choices[0].message.content for request in (long, *others)]
    gate.passes.clear()
    gate.is_open.clear()
    with ThreadPoolExecutor() as pool:
        futures = [pool.submit(create, **long)]
        wait_until(lambda: gate.passes)
        futures += [pool.submit(create, **request) for request in others]
        wait_until(lambda: in_line() == 3)
        gate.is_open.set()
    assert [future.result().choices[0].message.content for future in futures] == alone
    assert max(map(len, gate.passes)) == most_shared
    assert gate.passes[-1] == gate.passes[0]  # the long one began first, and ended last


@pytest.mark.parametrize("stream", [False, True])
def test_a_client_that_hangs_up_stops_its_work(url, chat, gate, started, in_line, wait_until, stream):
    gate.is_open.clear()
    with closing(HTTPConnection(url.removeprefix("http://"))) as connection:
        connection.request("POST", "/v1/chat/completions", json.dumps(chat | {"stream": stream}))
        wait_until(lambda: gate.passes and started)
    wait_until(started[0].is_set)
    gate.is_open.set()
    wait_until(lambda: not in_line())
    assert len(gate.passes) == 1


def test_a_schema_that_takes_for_ever_is_ended_and_others_go_on(client, chat, monkeypatch, in_line, wait_until):
    doubling = {f"d{at}": {"allOf": [{"$ref": f"#/$defs/d{at + 1}"}] * 2} for at in range(60)} | {"d60": {}}
    schema = {"const": 1, "not": {"not": {"$ref": "#/$defs/d0"}}, "$defs": doubling}
    with ThreadPoolExecutor() as pool:
        with monkeypatch.context() as patch:  # only for this request, as a slow machine may stall a good one that long
            taken = turns.Turns.taken
            patch.setattr(turns.Turns, "taken", lambda self, cancelled, max_stall: taken(self, cancelled, 0.5))
            bad = pool.submit(
                client.chat.completions.create, **chat, extra_body={"rules": {"json": {"schema": schema}}}
            )
            wait_until(lambda: in_line() or bad.done())
        assert client.chat.completions.create(**chat).choices[0].message.content
        with pytest.raises(openai.BadRequestError, match="took too long"):
            bad.result()


def test_turns_that_are_each_a_little_slow_add_up(monkeypatch):
    clock, line = SimpleNamespace(now=0), turns.Turns()
    monkeypatch.setattr(turns, "time", SimpleNamespace(monotonic=lambda: clock.now))

    def work(seconds_per_turn):
        with line.taken(threading.Event(), max_stall=20):
            for _ in range(1000):
                clock.now += seconds_per_turn
                with line.given_up():
                    clock.now += 100  # the wait for the model does not count

    with pytest.raises(turns.Stalled):
        work(1)
    work(0.1)


def test_an_engine_that_fails_gives_503_and_serves_again_once_it_is_back(name, chat, connect, monkeypatch):
    monkeypatch.setattr("dabexp.engine.server.connection.WAITS", (0, 0))
    with StandIn(name, "llamacpp") as engine, serving("--model", name, "--url", engine.url) as url:
        create = connect(url).chat.completions.create
        expected = create(**chat).choices

        engine.fault = lambda count: "cut"  # it takes the request, and dies on it
        with pytest.raises(openai.InternalServerError, match=r"503.*broke off"):
            create(**chat)
        with pytest.raises(openai.APIError, match="broke off"):
            list(create(**chat, stream=True))
        engine.fault = lambda count: None

        with monkeypatch.context() as patch:  # it drops every connection
            patch.setattr(engine, "verify_request", lambda *request: False)
            for stream in (False, True):
                with pytest.raises(openai.InternalServerError, match=r"503.*cannot be reached"):
                    create(**chat, stream=stream)
        assert create(**chat).choices == expected


def test_a_request_that_waits_for_the_engine_holds_up_no_other(name, chat, connect):
    with StandIn(name, "vllm") as engine, serving("--model", name, "--url", engine.url) as url:
        create, second = connect(url).chat.completions.create, []

        def ask_meanwhile(count):
            engine.fault = lambda count: None
            second.append(create(**chat))

        engine.fault = ask_meanwhile
        assert create(**chat).choices == second[0].choices


@pytest.mark.parametrize("has_classifier", [False, True])
def test_only_models_work_on_several_cores(name, chat, connect, models, monkeypatch, has_classifier):
    cores = {}

    def record(owner, method):
        plain = getattr(owner, method)

        def recording(*arguments):
            cores[owner] = torch.get_num_threads()
            return plain(*arguments)

        monkeypatch.setattr(owner, method, recording)

    record(PrefixTree, "predict")
    record(Engine, "predict")
    flags, before = ("--classifier", models.roberta, "positive") * has_classifier, torch.get_num_threads()
    torch.set_num_threads(2)
    try:
        with serving("--model", name, *flags) as url:
            connect(url).chat.completions.create(**chat)
    finally:
        torch.set_num_threads(before)
    assert cores == {PrefixTree: 2, Engine: 2 if has_classifier else 1}
