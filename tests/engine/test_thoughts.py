"""A reasoning model: a tiny one that is hooked to open a thought at once, and to close it after five tokens."""

import pytest
import transformers as tf
from tiny import CHAT, reference_lm

import dabexp
from dabexp import constraints as c

SWITCH = "{% if add_generation_prompt and enable_thinking is false %}<think>\n\n</think>\n\n{% endif %}"
OPENED = "{% if add_generation_prompt %}<think>\n{% endif %}"


def reasoner(name, template, closes=True, opens=True):
    lm, tokenizer = reference_lm(name), tf.AutoTokenizer.from_pretrained(name)
    tokenizer.add_tokens(["<think>", "</think>"])
    tokenizer.chat_template = CHAT + template
    lm.resize_token_embeddings(len(tokenizer), mean_resizing=False)
    opening, closing, mass = *tokenizer.convert_tokens_to_ids(["<think>", "</think>"]), tokenizer.encode(" mass")[0]

    def reason(module, arguments, options, output):
        ids = options["input_ids"][0].tolist()
        output.logits[..., [opening, closing]] = -99
        if opens and closing not in ids:
            over = closes and opening in ids and ids.count(mass) == 5
            output.logits[..., closing if over else mass if opening in ids else opening] = 99

    lm.register_forward_hook(reason, with_kwargs=True)
    return dabexp.Model(lm, tokenizer)


@pytest.mark.filterwarnings("ignore")
@pytest.mark.parametrize("method", ["search", "sample", {"name": "contrast", "instruction": "Go."}], ids=str)
@pytest.mark.parametrize(
    ("template", "options", "thought"),
    [
        (SWITCH, None, "<think>\n\n</think>\n\n"),
        (SWITCH, {"enable_thinking": True}, f"<think>{' mass' * 5}</think>\n\n"),
        (OPENED, None, f"<think>\n{' mass' * 5}</think>\n\n"),
    ],
    ids=["off", "on", "always"],
)
def test_thinking_is_off_or_runs_free_and_constraints_see_the_reply_alone(models, method, template, options, thought):
    seen = []
    wanted = c.function(lambda prompt, text: seen.append(text) or True)
    reply = reasoner(models.gpt2, template).write("Hi", wanted, method, template=options, max_tokens=4, banned=["mass"])
    assert reply.read.endswith("[assistant]" + thought)
    assert seen and not any("think>" in text or "mass" in text for text in [reply.text, *seen])


@pytest.mark.filterwarnings("ignore")
def test_a_thought_leaves_room_for_the_reply_and_a_model_that_does_not_think_is_not_made_to(models):
    reply = reasoner(models.gpt2, OPENED, closes=False).write("Hi", method="greedy", max_tokens=60)
    assert 20 < reply.read.count(" mass") < 68 and reply.read.endswith("</think>\n\n") and reply.text
    assert reasoner(models.gpt2, "", opens=False).write("Hi", max_tokens=3).read.endswith("[assistant]")
