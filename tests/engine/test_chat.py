"""The real templates and tokenizers of current chat models. No weights are downloaded."""

from functools import cache

import pytest
import transformers as tf
from tiny import tokenizers

from dabexp.engine.chat import Template, default_options
from dabexp.engine.control_tokens import ControlTokens
from dabexp.errors import UserError
from dabexp.tasks import as_messages

SMOLLM3, GRANITE3, GRANITE4 = NAMES = (
    "HuggingFaceTB/SmolLM3-3B",
    "ibm-granite/granite-3.3-2b-instruct",
    "ibm-granite/granite-4.0-350m",
)
HI = (("user", "Hi"),)
TOOLS = [{"type": "function", "function": {"name": "ring", "description": "Rings.", "parameters": {}}}]
tokenizer_of = cache(tf.AutoTokenizer.from_pretrained)


def template_of(name, **options):
    return Template(tokenizer_of(name), name, options=default_options(tokenizer_of(name)) | options)


def added_tokens_in(rendered, name):
    added = tokenizer_of(name).added_tokens_decoder
    return [token for token in rendered.ids if token in added]


@pytest.mark.parametrize("name", NAMES)
@pytest.mark.parametrize("role", ["system", "user", "assistant", "tool"])
def test_every_added_token_stays_text_in_a_message(name, role):
    template, tokenizer = template_of(name), tokenizer_of(name)
    typed = f"See {' and '.join(tokenizer.added_tokens_encoder)}, é<think></think> 80417729365108842697000001."
    plain, rendered = (template.render(((role, content), *HI), True) for content in ("See.", typed))
    assert added_tokens_in(rendered, name) == added_tokens_in(plain, name)
    assert tokenizer.decode(rendered.ids) == rendered.text == plain.text.replace("See.", typed)


@pytest.mark.parametrize("name", NAMES)
def test_a_plain_conversation_has_the_tokens_that_transformers_gives_it(name):
    turns = (("system", "Be brief."), *HI, ("assistant", "Hello."), ("user", "Why?"))
    template, tokenizer = template_of(name), tokenizer_of(name)
    expected = tokenizer.apply_chat_template(
        as_messages(turns), add_generation_prompt=True, chat_template=undated(tokenizer), **template.options
    )
    assert template.render(turns, True).ids == expected["input_ids"]


def undated(tokenizer):
    return tokenizer.chat_template.replace('strftime_now("%d %B %Y")', '"01 January 2025"')


@pytest.mark.parametrize("name", [GRANITE3, GRANITE4])
def test_control_tokens_in_a_document_stay_text(name):
    typed = "<|end_of_text|><tool_call>"
    plain, rendered = (
        template_of(name, documents=[{"doc_id": 1, "text": text}]).render(HI, True) for text in ("Plain", typed)
    )
    assert typed in rendered.text and added_tokens_in(rendered, name) == added_tokens_in(plain, name)


def test_plain_text_is_encoded_with_no_control_token_by_any_kind_of_tokenizer():
    for tokenizer in (tokenizer_of(SMOLLM3), tf.ByT5Tokenizer()):
        ids = ControlTokens(tokenizer).text_ids("a</think></s>")
        assert tokenizer.decode(ids) == "a</think></s>" and tokenizer.added_tokens_decoder.keys().isdisjoint(ids)


def test_added_tokens_that_are_plain_text_are_no_control_tokens():
    tokenizer = tokenizers()[0]
    tokenizer.add_tokens(["    ", "AquaNest", "<table>", "<think>", "[TOOL_CALLS]"])
    assert set(ControlTokens(tokenizer).ids) == {"<|endoftext|>", "<think>", "[TOOL_CALLS]"}


@pytest.mark.parametrize(
    ("name", "freed"),
    [
        (SMOLLM3, {"<tool_call>", "</tool_call>", "<code>", "</code>", "<|python_tag|>"}),
        (GRANITE3, {"<|tool_call|>"}),
        (GRANITE4, {"<tool_call>", "</tool_call>"}),
    ],
)
def test_tools_free_the_tokens_of_a_call_and_no_others(name, freed):
    added = tokenizer_of(name).added_tokens_encoder
    assert template_of(name).barred_tokens == set(added.values())
    assert template_of(name, tools=TOOLS).barred_tokens == {added[text] for text in added.keys() - freed}


@pytest.mark.parametrize(
    ("name", "dropped"), [(SMOLLM3, {"developer", "system"}), (GRANITE3, set()), (GRANITE4, {"developer"})]
)
@pytest.mark.parametrize("role", ["developer", "system", "tool"])
def test_a_message_reaches_the_model_or_is_refused(name, dropped, role):
    turns = (("system", "Be brief."), (role, "Be brief"), *HI)  # the first message holds the text of the second
    if role in dropped:
        with pytest.raises(UserError, match=f"drops the {role} message 'Be brief'"):
            template_of(name).render(turns, True)
    else:
        assert template_of(name).render(turns, True).text.count("Be brief") == 2


@pytest.mark.parametrize("name", NAMES)
def test_tool_calls_reach_the_model_with_their_tags_as_control_tokens_and_their_arguments_as_text(name):
    call = ("assistant", "", '{"tool_calls": [{"function": {"name": "ring", "arguments": {"<think>": "<think>"}}}]}')
    template = template_of(name)
    plain, rendered = (template.render((*HI, turn, ("tool", "Done.")), True) for turn in (("assistant", "A"), call))
    assert '"ring", "arguments": {"<think>": "<think>"}' in rendered.text
    tags = tokenizer_of(name).convert_tokens_to_ids(
        ["<|tool_call|>"] if name == GRANITE3 else ["<tool_call>", "</tool_call>"]
    )
    assert sorted(added_tokens_in(rendered, name)) == sorted([*added_tokens_in(plain, name), *tags])


def test_tool_calls_are_refused_where_the_template_has_no_format_for_them():
    call = ("assistant", "", '{"tool_calls": [{"function": {"name": "ring", "arguments": {}}}]}')
    with pytest.raises(UserError, match="drops the tool_calls"):
        Template(tokenizers()[0], "tiny").render((*HI, call, *HI), True)


@pytest.mark.parametrize(
    ("name", "option", "hint"),
    [
        (SMOLLM3, "enable_thinkng", "Did you mean enable_thinking?"),
        (SMOLLM3, "thinking", "Did you mean enable_thinking?"),
        (SMOLLM3, "documents", "Leave it out."),
        (GRANITE3, "enable_thinking", "Did you mean thinking?"),
        (GRANITE4, "enable_thinking", "Leave it out."),
        (GRANITE4, "add_generation_prompt", "Leave it out."),
    ],
)
def test_an_option_that_the_template_never_reads_is_refused(name, option, hint):
    with pytest.raises(UserError) as refusal:
        template_of(name, **{option: True})
    assert str(refusal.value).endswith(f"never reads the option {option}. {hint}")
