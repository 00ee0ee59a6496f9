"""A stand-in model that wants to write known texts, so that the right answer under a rule is known."""

import torch
import transformers
from tiny import CHAT

import dabexp

_LEAD = 12.0  # nats by which each text is ahead of the next


class Reciter(transformers.GPT2LMHeadModel):
    """For transformers' `generate`, without a cache."""

    def forward(self, input_ids, **ignored):
        logits = torch.stack([self.script.logits(row[self.prompt_length :]) for row in input_ids.tolist()])
        return transformers.modeling_outputs.CausalLMOutputWithPast(logits=logits[:, None])


class Script:
    """It follows the first of `texts` that fits what is written. Off them all, it ends."""

    def __init__(self, tokenizer, texts):
        self._size, self._end = len(tokenizer), tokenizer.eos_token_id
        self._texts = [[*tokenizer.encode(text), self._end] for text in texts]

    def logits(self, written):
        logits = torch.zeros(self._size)
        logits[self._end] = _LEAD * 2
        for rank, tokens in enumerate(reversed(self._texts), start=3):
            if tokens[: len(written)] == written and len(written) < len(tokens):
                logits[tokens[len(written)]] = _LEAD * rank
        return logits

    def predict(self, prefixes, centred):
        """In the place of `PrefixTree.predict`."""
        return torch.stack([self.logits(prefix.tokens()) for prefix in prefixes])


def gpt2_pair(kind=transformers.GPT2LMHeadModel):
    """GPT-2's tokenizer, as the tiny ones spell letter by letter."""
    tokenizer = transformers.AutoTokenizer.from_pretrained("openai-community/gpt2", chat_template=CHAT)
    return kind(transformers.GPT2Config(n_embd=8, n_layer=1, n_head=1)).eval(), tokenizer


def probed_pair():
    """A `Model` that is ready for a script, and its tokenizer."""
    lm, tokenizer = gpt2_pair()
    model = dabexp.Model(lm, tokenizer)
    model.write("Hi", None, "greedy", max_tokens=1)  # its cache is probed while it is still itself
    return model, tokenizer
