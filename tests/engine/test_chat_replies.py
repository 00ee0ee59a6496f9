"""Replies of tiny random models that have the real templates and tokenizers of current chat models."""

from functools import cache

import pytest
import torch
import transformers as tf

import dabexp
from dabexp import constraints as c

SMOLLM3, GRANITE3, GRANITE4 = (
    "HuggingFaceTB/SmolLM3-3B",
    "ibm-granite/granite-3.3-2b-instruct",
    "ibm-granite/granite-4.0-350m",
)
TOOLS = [{"type": "function", "function": {"name": "ring", "description": "Rings.", "parameters": {}}}]
pytestmark = pytest.mark.filterwarnings("ignore:.*cannot use the cache")


class Scripted:
    """A model whose logits `favour` raises. It is given the tokens after the assistant's header."""

    def __init__(self, name):
        self.tokenizer = tokenizer = tf.AutoTokenizer.from_pretrained(name)
        sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
        torch.manual_seed(0)
        lm = tf.LlamaForCausalLM(
            tf.LlamaConfig(vocab_size=len(tokenizer), eos_token_id=tokenizer.eos_token_id, **sizes)
        )
        lm.register_forward_hook(self._raise_logits, with_kwargs=True)
        self.write = dabexp.Model(lm, tokenizer).write

    def _raise_logits(self, module, arguments, options, output):
        for row, ids in enumerate(options["input_ids"].tolist()):
            written = self.tokenizer.decode(ids).rpartition("assistant")[2].removeprefix("<|end_of_role|>")
            for rank, token in enumerate(self.favour(written)):
                output.logits[row, :, token] = 90 - 20 * rank

    def prefers(self, *texts):
        tokens = [self.token(text) for text in texts]
        self.favour = lambda written: tokens
        return self

    def recites(self, script):
        def favour(written):
            written = written.removeprefix("\n")
            rest = script.removeprefix(written) if script.startswith(written) else ""
            return [self.token(rest) if rest else self.tokenizer.eos_token_id]

        self.favour = favour
        return self

    def token(self, text):
        return self.tokenizer.encode(text, add_special_tokens=False)[0]


scripted = cache(Scripted)


@pytest.mark.parametrize("name", [SMOLLM3, GRANITE4])
@pytest.mark.parametrize("settings", [{"method": "greedy"}, {"method": "search", "banned": ["mass"]}], ids=str)
def test_a_reply_holds_no_control_token(name, settings):
    model = scripted(name).prefers("<think>", "</think>", "<tool_call>", "Yes")
    reply = model.write("Hi", max_tokens=2, **settings)
    assert reply.text.startswith("Yes") and not reply.text.replace("Yes", "") and "Yes" not in reply.read


@pytest.mark.parametrize(("name", "call"), [(SMOLLM3, "<tool_call>"), (GRANITE3, "<|tool_call|>")])
def test_a_tool_call_can_open_where_tools_are_on(name, call):
    model = scripted(name).prefers(call, "Yes")
    assert model.write("Hi", method="greedy", max_tokens=1).text == "Yes"
    assert model.write("Hi", method="greedy", max_tokens=1, template={"tools": TOOLS}).text == call


@pytest.mark.parametrize("method", ["greedy", "search"])
@pytest.mark.parametrize(
    ("name", "option", "thought", "after"),
    [
        (SMOLLM3, "enable_thinking", "<think>\nA secret.\n</think>\n\n", ""),
        (GRANITE3, "thinking", "<think>A secret.</think><response>", "</response>"),
        (GRANITE3, "thinking", "<response>", "</response>"),
    ],
)
def test_a_thought_is_unsteered_and_the_reply_comes_alone(name, option, thought, after, method):
    model = scripted(name).recites(f"{thought}It is Paris.{after}")
    rules = c.forbid(["secret"]) & c.count("words", max=3)
    reply = model.write("Where?", rules, method, template={option: True}, max_tokens=12)
    assert reply.text == "It is Paris." and reply.satisfied and reply.read.endswith(thought)


def test_a_reply_that_is_cut_off_inside_its_closing_tag_shows_none_of_it():
    model = scripted(GRANITE3).recites("<think>Hm.</think><response>Paris</response>")
    length = len(model.tokenizer.encode("Paris</response", add_special_tokens=False))
    assert model.write("Where?", method="greedy", template={"thinking": True}, max_tokens=length).text == "Paris"
