import threading
import time

import openai
import pytest
import tiny
import torch
import transformers as tf
from serving import serving

from dabexp.engine.prefix_tree import PrefixTree

TOOLS = "{% for tool in tools or [] %}<tool_call> {{ tool.function.name }}\n{% endfor %}"
PATIENCE = 120  # seconds, after which a wait that would never end fails


@pytest.fixture(scope="package")
def name(tmp_path_factory):
    """A tiny chat model that knows tools, and has room for them."""
    folder, tokenizer = tmp_path_factory.mktemp("served"), tiny.tokenizers()[0]
    tokenizer.chat_template = TOOLS + tiny.CHAT
    torch.manual_seed(0)
    settings = tiny.DECODER | {"max_position_embeddings": 4096, "num_hidden_layers": 1}
    tf.LlamaForCausalLM(tf.LlamaConfig(vocab_size=len(tokenizer), **settings)).save_pretrained(folder)
    tokenizer.save_pretrained(folder)
    return str(folder)


@pytest.fixture(scope="package")
def url(name, models):
    with serving("--model", name, "--classifier", models.roberta, "positive", "--max-prompt-tokens", 600) as address:
        yield address


@pytest.fixture
def connect():
    clients = []

    def connected(url, key="none"):
        clients.append(openai.OpenAI(base_url=f"{url}/v1", api_key=key, max_retries=0, timeout=PATIENCE))
        return clients[-1]

    yield connected
    for client in clients:
        client.close()


@pytest.fixture
def client(connect, url):
    return connect(url)


@pytest.fixture
def chat(name):
    return {"model": name, "messages": [{"role": "user", "content": "The book"}], "seed": 0, "max_tokens": 12}


@pytest.fixture
def wait_until():
    def wait(condition):
        deadline = time.monotonic() + PATIENCE
        while not condition():
            assert time.monotonic() < deadline
            time.sleep(0.005)

    return wait


class Gate:
    """Records the prompts in each forward pass, and holds the passes back while it is closed."""

    def __init__(self):
        self.passes, self.is_open = [], threading.Event()
        self.is_open.set()


@pytest.fixture
def gate(monkeypatch):
    gate, predict = Gate(), PrefixTree.predict

    def gated(tree, prefixes, centred):
        gate.passes.append({prefix.context for prefix in prefixes})
        assert gate.is_open.wait(PATIENCE)
        return predict(tree, prefixes, centred)

    monkeypatch.setattr(PrefixTree, "predict", gated)
    yield gate
    gate.is_open.set()
