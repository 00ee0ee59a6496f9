"""OpenAI's client and LangChain's, against the real server."""

import json
from typing import Literal

import openai
import pydantic
import pytest
from langchain_openai import ChatOpenAI
from serving import serving

import dabexp
from dabexp import constraints as c

YES_OR_NO = {"rules": [{"choice": ["Yes", "No"]}]}


class Ring(pydantic.BaseModel):
    who: Literal["Ann", "Bo"]


@pytest.fixture(scope="module")
def model(name):
    return dabexp.Model.load(name)


def test_a_reply_is_the_librarys_whole_or_streamed(client, chat, model, name):
    expected = model.write(chat["messages"], c.forbid(["a"]), seed=0, max_tokens=12)
    chat |= {"extra_body": {"rules": {"forbid": ["a"]}}}
    whole = client.chat.completions.create(**chat, frequency_penalty=0, user="ann", logprobs=None)
    (choice,) = whole.choices
    assert (choice.message.content, choice.finish_reason) == (expected.text, expected.finish_reason)
    assert choice.satisfied and [check["name"] for check in choice.checks] == ["forbidden"]
    assert whole.usage.total_tokens == expected.usage.prompt_tokens + expected.usage.completion_tokens

    *chunks, last = client.chat.completions.create(**chat, stream=True, stream_options={"include_usage": True})
    assert "".join(chunk.choices[0].delta.content or "" for chunk in chunks) == expected.text
    assert (chunks[-1].choices[0].checks, last.usage) == (choice.checks, whole.usage)
    assert [card.id for card in client.models.list()] == [name]


def test_the_settings_reach_the_search(client, chat, model):
    messages = [{"role": "system", "content": "Hi"}, *chat["messages"]]
    settings = {"n": 2, "temperature": 1.5, "seed": 3, "stop": "e"}
    replies = model.batch([messages], None, {"name": "search", "top_p": 0.5}, max_tokens=9, **settings)
    chat |= settings | {"top_p": 0.5, "max_completion_tokens": 9}
    chat["messages"] = [{"role": "developer", "content": [{"type": "text", "text": "Hi"}]}, *chat["messages"]]
    expected, streamed = [reply.text for reply in replies], ["", ""]
    assert [choice.message.content for choice in client.chat.completions.create(**chat).choices] == expected
    for chunk in client.chat.completions.create(**chat, stream=True):
        streamed[chunk.choices[0].index] += chunk.choices[0].delta.content or ""
    assert streamed == expected


def test_a_parsed_object(client, chat):
    completion = client.chat.completions.parse(**chat | {"max_tokens": 80}, response_format=Ring)
    assert isinstance(completion.choices[0].message.parsed, Ring)


def test_a_tool_call_whole_and_streamed_and_its_result(client, chat):
    tools = {"tools": [openai.pydantic_function_tool(Ring)], "max_tokens": 160}
    forced = chat | tools | {"tool_choice": {"type": "function", "function": {"name": "Ring"}}}
    (choice,) = client.chat.completions.create(**forced).choices
    (call,) = choice.message.tool_calls
    assert (choice.finish_reason, choice.message.content, call.function.name) == ("tool_calls", None, "Ring")
    Ring.model_validate_json(call.function.arguments)
    with client.chat.completions.stream(**forced) as stream:
        message = stream.get_final_completion().choices[0].message
    assert not message.content and message.tool_calls[0].function.arguments == call.function.arguments

    chat["messages"] += [choice.message, {"role": "tool", "tool_call_id": call.id, "content": "No answer."}]
    answer = client.chat.completions.create(**chat | tools, extra_body=YES_OR_NO, tool_choice="none")
    assert answer.choices[0].message.content in ("Yes", "No")


def test_langchain(url, name):
    def chat_model(**settings):
        return ChatOpenAI(base_url=f"{url}/v1", api_key="none", model=name, seed=0, max_retries=0, **settings)

    plain, roomy = chat_model(max_tokens=12), chat_model(max_tokens=160)
    assert "".join(chunk.content for chunk in plain.stream("Hi")) == plain.invoke("Hi").content != ""
    assert chat_model(extra_body=YES_OR_NO).invoke("Hi").content in ("Yes", "No")
    for method in ("json_schema", "function_calling"):
        assert isinstance(roomy.with_structured_output(Ring, method=method).invoke("Hi"), Ring)


def test_the_operators_classifier_can_be_used_and_a_miss_shows_in_standard_fields(client, chat, models):
    rules = [{"classifier": {"model": models.roberta, "label": "positive", "threshold": 1000}}]
    (choice,) = client.chat.completions.create(**chat, extra_body={"rules": rules}).choices
    assert [check["name"] for check in choice.checks] == ["classifier"]
    assert (choice.satisfied, choice.finish_reason) == (False, "content_filter")


def test_the_operators_rules_hold_in_every_reply(connect, chat, name, tmp_path):
    (path := tmp_path / "rules.json").write_text(json.dumps(YES_OR_NO["rules"]))
    with serving("--model", name, "--rules", path) as url:
        create = connect(url).chat.completions.create
        (kept,) = create(**chat).choices
        other = "No" if kept.message.content == "Yes" else "Yes"
        (both,) = create(**chat, extra_body={"rules": {"forbid": [kept.message.content]}}).choices
    assert kept.message.content in ("Yes", "No") and kept.finish_reason == "stop"
    assert (both.message.content, [check["name"] for check in both.checks]) == (other, ["choice", "forbidden"])
