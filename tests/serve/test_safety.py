"""Who may call, what a request may name, and its limits."""

import os
import re
import signal
from concurrent.futures import ThreadPoolExecutor

import httpx
import openai
import processes
import pytest
from servers import StandIn
from serving import serving

from dabexp.serve.access import KEY
from dabexp.serve.limits import MAX_BODY_BYTES

pytestmark = pytest.mark.usefixtures("no_key")
NESTINGS = [
    lambda rule: rule,
    lambda rule: [[{"each": {"unit": "line", "rule": [rule]}}]],
    lambda rule: {"each": {"unit": "line", "in_order": [None, rule]}},
    lambda rule: {"json": {"fields": {"a": {"each": {"unit": "word", "rule": rule}}}}},
]


@pytest.fixture
def no_key(monkeypatch):
    monkeypatch.delenv(KEY, raising=False)


@pytest.fixture(scope="module")
def http(url):
    with httpx.Client(base_url=url, timeout=None) as client:
        yield client


def refusal(http, **request):
    reply = http.post("/v1/chat/completions", **request)
    assert reply.json()["error"].keys() == {"message", "type", "param", "code"}
    return reply.status_code, reply.json()["error"]["message"]


def test_it_listens_on_loopback_and_another_address_needs_a_key(url, cli, forbid):
    forbid("socket.create_server")
    code, _, err = cli("serve", "--host", "0.0.0.0")
    assert url.startswith("http://127.0.0.1:") and code == 1 and KEY in err


@pytest.mark.parametrize("headers", [{"Origin": "http://page.test"}, {"Origin": "null"}, {"Host": "page.test"}])
def test_a_web_page_cannot_call_it(http, chat, headers):
    assert refusal(http, json=chat, headers=headers)[0] == 403
    assert http.get("/v1/models", headers=headers).status_code == 403
    assert "access-control-allow-origin" not in http.options("/v1/chat/completions", headers=headers).headers


@pytest.mark.parametrize("nested", NESTINGS)
def test_a_rule_can_name_nothing_to_load(http, chat, nested, models, tmp_path):
    (path := tmp_path / "schema.json").write_text("{}")
    causes = [
        ({"function": "operator.eq"}, "rule=function is unknown"),
        ({"described": {"description": "cats", "name": models.encoder}}, "rule=described is unknown"),
        ({"classifier": {"model": models.bert, "label": "positive"}}, "started with"),
        ({"classifier": "bundled:sentiment3"}, "started with"),
        ({"json": str(path)}, "cannot name a schema"),
        ({"json": {"schema": "fractions.Fraction"}}, "cannot name a schema"),
        ({"json": {"schema": {"$ref": path.as_uri()}}}, "is outside it"),
        ({"grammar": "start: %json {}"}, "%json"),
        ({"regex": {"pattern": "a", "kind": "described"}}, "setting=kind is unknown"),
    ]
    for rule, cause in causes:
        status, message = refusal(http, json=chat | {"rules": nested(rule)})
        assert status == 400 and cause in message


def test_a_ref_fetches_nothing(http, chat, name):
    with StandIn(name, "vllm") as other:
        asked = []
        other.reply = lambda path, body: asked.append(path) or {}
        schema = {"properties": {"a": {"$ref": f"{other.url}/schema.json"}}}
        for stated in (
            {"response_format": {"type": "json_schema", "json_schema": {"schema": schema}}},
            {"tools": [{"type": "function", "function": {"name": "ring", "parameters": schema}}]},
        ):
            status, message = refusal(http, json=chat | stated)
            assert status == 400 and "is outside it" in message
    assert not asked


@pytest.mark.parametrize("stream", [False, True])
@pytest.mark.parametrize(
    ("stated", "status", "cause"),
    [
        ({"model": "other"}, 404, "only the model"),
        ({"n": 9}, 400, "n: Input should be less than or equal to 8"),
        ({"max_tokens": 4097}, 400, "at most 4,096"),
        ({"stop": ["a"] * 17}, 400, "stop: "),
        ({"temperature": "hot"}, 400, "temperature: "),
        ({"frequency_penalty": 1}, 400, "'frequency_penalty' is not served"),
        ({"tools": [{"type": "function", "function": {"name": "a"}}], "parallel_tool_calls": False}, 400, "parallel"),
        ({"messages": []}, 400, "messages: "),
        ({"messages": [{"role": "user", "content": "x" * 700}]}, 400, "The limit is 600"),
        ({"messages": [{"role": "user", "content": [{"type": "image_url"}]}]}, 400, "Only text"),
        ({"messages": [{"role": "user", "content": "x" * MAX_BODY_BYTES}]}, 413, "1,000,000 bytes"),
        ({"rules": "rules.yaml"}, 400, "is no rule"),
        ({"rules": [{"forbid": "a"}] * 101}, 400, "over 100 rules"),
        ({"rules": {"count": {"unit": "miles"}}}, 400, "miles"),
        ({"rules": {"occurs": "("}}, 400, "no regular expression"),
        ({"rules": {"json": {"schema": {"patternProperties": {}, "unevaluatedProperties": False}}}}, 400, "both"),
        ({"rules": {"json": {"schema": {"x": {"$schema": "a"}}}}}, 400, "top level"),
    ],
)
def test_a_bad_request_is_told_its_cause_before_any_forward_pass(http, chat, gate, stream, stated, status, cause):
    found, message = refusal(http, json=chat | stated | {"stream": stream})
    assert found == status and cause in message and not gate.passes


@pytest.mark.parametrize(
    ("body", "cause"),
    [(b"{", "not JSON"), (b"[]", "object"), (b"\xff", "UTF-8"), (rb'{"a": "\ud83d"}', "half"), (b"[" * 10**5, "JSON")],
    ids=range(5),
)
def test_a_body_that_is_no_json(http, body, cause):
    status, message = refusal(http, content=body)
    assert status == 400 and cause in message


@pytest.mark.slow
def test_the_command_wants_its_key_logs_no_secret_and_finishes_its_replies_on_sigterm(
    name, chat, connect, tmp_path, wait_until
):
    (log := tmp_path / "log").touch()
    chat["messages"][0]["content"] = "a private matter"
    with StandIn(name, "vllm") as engine:
        flags = "--model", name, "--url", engine.url, "--port", 0
        process = processes.start("serve", *flags, out=log, err=log, **{KEY: "open-sesame"})
        try:
            wait_until(lambda: "/v1" in log.read_text() or not process.is_alive())
            url = re.search(r"(http://\S+)/v1", log.read_text())[1]
            with pytest.raises(openai.AuthenticationError):
                connect(url, "wrong").chat.completions.create(**chat)
            assert httpx.get(f"{url}/health", timeout=None).json() == {"status": "ok"}
            create = connect(url, "open-sesame").chat.completions.create
            expected = create(**chat).choices[0].message.content

            def refuses_connections():
                try:
                    return not httpx.get(f"{url}/health", timeout=None)
                except httpx.TransportError:
                    return True

            def stop_it(count):
                engine.fault = lambda count: None
                os.kill(process.pid, signal.SIGTERM)
                wait_until(refuses_connections)

            engine.fault = stop_it
            assert create(**chat).choices[0].message.content == expected
            wait_until(lambda: not process.is_alive())
        finally:
            process.kill()
    assert log.read_text() == f"Serving {name} at {url}/v1\n"


def test_a_fault_of_the_servers_own_is_logged_without_its_message(client, chat, monkeypatch, caplog):
    def fail(*arguments):
        raise MemoryError(chat["messages"][0]["content"])

    with monkeypatch.context() as patch, pytest.raises(openai.InternalServerError, match="MemoryError"):
        patch.setattr("dabexp.engine.prefix_tree.PrefixTree.predict", fail)
        client.chat.completions.create(**chat)
    assert "MemoryError" in caplog.text and "The book" not in caplog.text
    assert client.chat.completions.create(**chat).choices[0].message.content


def test_a_full_server_says_so_at_once(name, chat, connect, gate, wait_until):
    with serving("--model", name, "--max-requests", 1) as url, ThreadPoolExecutor() as pool:
        create = connect(url).chat.completions.create
        gate.passes.clear()
        gate.is_open.clear()
        first = pool.submit(create, **chat)
        try:
            wait_until(lambda: gate.passes)
            with pytest.raises(openai.RateLimitError, match="limit of 1"):
                create(**chat)
        finally:
            gate.is_open.set()
        assert first.result().choices == create(**chat).choices
