"""Servers on loopback for a tiny model: llama-server, and a stand-in that replies as each kind's source says."""

import json
import socket
import subprocess
import threading
import time
from contextlib import contextmanager, suppress
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import gguf
import httpx
import torch
import transformers as tf
from tiny import reference_lm

from dabexp.checkpoints import locate
from dabexp.engine import Decoding, Engine, server
from dabexp.engine.language_model import load_language_model
from dabexp.engine.vocabulary import Vocabulary

KINDS = ["llamacpp", "vllm", "vllm-frontend-rs", "sglang"]
# What vLLM and SGLang take from a model's generation_config when a request leaves it out.
MODEL_DEFAULTS = {"temperature": 0.6, "top_k": 3, "top_p": 0.5, "min_p": 0.0, "repetition_penalty": 1.3}


class StandIn(ThreadingHTTPServer):
    """`fault` is asked before each completion, with their number so far.

    It gives a status, "cut", "slow", "page" or None. `on_token` is called before each streamed event.
    """

    request_queue_size = 128

    def __init__(self, name, kind):
        super().__init__(("127.0.0.1", 0), _Handler)
        self.lm, self.tokenizer = reference_lm(name), tf.AutoTokenizer.from_pretrained(name)
        self.kind, self.id, self.limit, self.slots, self.key = kind, "tiny", 100, 4, None
        self.fault, self.on_token, self.asked, self.bodies = lambda count: None, lambda: None, [], []
        self.more_cards = []
        self.processed_logprobs = self.incremental = self.deterministic = False
        self.url = f"http://127.0.0.1:{self.server_port}"

    def __enter__(self):
        threading.Thread(target=self.serve_forever, args=[0.01], daemon=True).start()
        return self

    def __exit__(self, *error):
        self.shutdown()
        self.server_close()

    def reply(self, path, body):
        """JSON, or for a stream an iterator of it."""
        card = {"id": self.id, "object": "model", "owned_by": self.kind}
        match self.kind.removesuffix("-frontend-rs"), path.partition("?")[0]:
            case "llamacpp", "/v1/models":
                return {"data": [card | {"meta": {"n_vocab": len(self.tokenizer), "n_params": 1, "size": 4}}]}
            case _, "/v1/models":
                more = [card | other for other in self.more_cards]
                return {"data": [card | {"root": self.id, "max_model_len": self.limit}, *more]}
            case "llamacpp", "/props":
                return {"default_generation_settings": {"n_ctx": self.limit}, "total_slots": self.slots}
            case "sglang", "/get_server_info":
                return {"enable_deterministic_inference": self.deterministic}
            case kind, "/detokenize":
                skip = kind == "sglang" and body.get("skip_special_tokens", True)
                field = {"llamacpp": "content", "vllm": "prompt", "sglang": "text"}[kind]
                return {field: self.tokenizer.decode(body["tokens"], skip_special_tokens=skip)}
            case "llamacpp", "/completion":
                return self._llamacpp(body)
            case "vllm", "/v1/completions":
                return self._vllm(body)
            case "sglang", "/generate":
                return self._sglang(body)

    def _llamacpp(self, body):
        def events(text):
            bias = {token: -torch.inf if value is False else value for token, value in body["logit_bias"]}
            draws = self._draws(text, body["n_predict"], body.get("seed", 0), bias, body, body["samplers"])
            for count, (token, stages, _) in enumerate(draws, 1):
                event = {"content": "\u2028", "tokens": [token], "stop": False, "tokens_predicted": count}
                event |= {"timings": {"cache_n": len(text) - 1}}
                top = [{"id": a, "logprob": b} for a, b in _top(stages["raw"], body["n_probs"])]
                drawn = {"logprob": stages["raw"][token].item(), "top_logprobs": top}
                if body.get("post_sampling_probs"):
                    kept = _top(stages["top_p"].exp(), body["n_probs"])
                    drawn = {"top_probs": [{"id": a, "prob": b} for a, b in kept if b]}
                yield event | ({"completion_probabilities": [drawn]} if top else {})
            yield {"content": "", "tokens": [], "stop": True, "tokens_predicted": count}

        assert body["id_slot"] in range(self.slots)
        return events(body["prompt"]) if body.get("stream") else next(events(body["prompt"]))

    def _vllm(self, body):
        assert body["model"] in [self.id, *(card["id"] for card in self.more_cards)] and body["top_k"] >= 0
        assert body.get("logprobs", 0) <= 20 and body["return_tokens_as_token_ids"]

        def choices(text):
            bias, order = body.get("logit_bias", {}), ["temperature", "min_p", "top_k", "top_p"]
            draws = self._draws(text, body["max_tokens"], body.get("seed", 0), bias, MODEL_DEFAULTS | body, order)
            for token, stages, ending in draws:
                values = stages["top_p" if self.processed_logprobs else "raw"].clamp_min(-9999)
                listed = body.get("logprob_token_ids") or [a for a, _ in _top(values, body.get("logprobs", 0))]
                top = {f"token_id:{a}": values[a].item() for a in [token, *listed]}  # the one that it drew comes too
                logprobs = {"top_logprobs": [top]} if "logprobs" in body else None
                ids = [token] if body.get("return_token_ids") else None
                yield {"token_ids": ids, "logprobs": logprobs, "finish_reason": ending}

        if body.get("stream"):
            return ({"choices": [choice]} for choice in choices(body["prompt"]))
        several = isinstance(body["prompt"][0], list)
        assert not several or self.kind == "vllm"
        texts = body["prompt"] if several else [body["prompt"]]
        return {"choices": [next(choices(text)) | {"index": at} for at, text in enumerate(texts)]}

    def _sglang(self, body):
        options = MODEL_DEFAULTS | body["sampling_params"]
        assert options["top_k"] != 0 and not (self.deterministic and options["min_p"])

        def events(text):
            assert len(text) < self.limit - 6
            bias, order = options.get("logit_bias", {}), ["temperature", "top_k", "top_p", "min_p"]
            draws = self._draws(text, options["max_new_tokens"], options.get("sampling_seed", 0), bias, options, order)
            ids, tops, chosen = [], [], []
            for token, stages, ending in draws:
                values, first = stages["temperature"], len(ids) if self.incremental else 0
                ids.append(token)
                tops.append([[b, a, None] for a, b in _top(values, body.get("top_logprobs_num", 0))])
                chosen.append([[values[a].item(), a, None] for a in body.get("token_ids_logprob", [])])
                details = {"completion_tokens": len(ids), "finish_reason": ending and {"type": ending}}
                if body.get("return_logprob"):
                    details |= {"output_top_logprobs": tops[first:], "output_token_ids_logprobs": chosen[first:]}
                yield {"output_ids": ids[first:], "meta_info": details}

        if body.get("stream"):
            return events(body["input_ids"])
        several = isinstance(body["input_ids"][0], list)
        return [next(events(text)) for text in body["input_ids"]] if several else next(events(body["input_ids"]))

    def _draws(self, text, limit, seed, bias, options, order):
        """Each token, the log-probabilities after each sampler, and why the text ends there."""
        assert options.get("repetition_penalty", 1) == 1
        text, generator = list(text), torch.Generator().manual_seed(seed)
        for count in range(1, limit + 1):
            assert len(text) < self.limit
            values = self.lm(torch.tensor([text])).logits[0, -1].log_softmax(-1)
            stages = {"raw": values.clone()}
            for token, value in bias.items():
                values[int(token)] += value
            for sampler in order:
                stages[sampler] = values = _sampler_step(values, sampler, options[sampler])
            greedy = options.get("temperature") == 0
            text.append(int(values.argmax() if greedy else values.exp().multinomial(1, generator=generator)))
            ended = text[-1] == self.tokenizer.eos_token_id and not options.get("ignore_eos")
            yield text[-1], stages, "stop" if ended else "length" if count == limit else None
            if ended:
                return


def _sampler_step(logits, sampler, value):  # [vocabulary] -> log-probabilities
    logits = logits.log_softmax(-1)
    if sampler == "temperature":
        return (logits / (value or 1)).log_softmax(-1)
    ranked = logits.sort(descending=True).values
    kept = {
        "top_k": value if value > 0 else len(ranked),
        "top_p": len(ranked) if value == 1 else (ranked.exp().cumsum(0) < value).sum() + 1,
        "min_p": (ranked.exp() >= value * ranked[0].exp()).sum(),
    }[sampler]
    return logits.masked_fill(logits < ranked[:kept][-1], -torch.inf).log_softmax(-1)


def _top(values, count):
    top = values.topk(min(count, len(values)))
    return list(zip(top.indices.tolist(), top.values.tolist(), strict=True))


class _Handler(BaseHTTPRequestHandler):
    def do_GET(self):
        server, fault, given = self.server, None, self.headers.get("Authorization")
        body = json.loads(self.rfile.read(int(self.headers.get("Content-Length", 0))) or "{}")
        if texts := body.get("prompt") or body.get("input_ids"):
            fault = server.fault(len(server.asked))
            server.asked.append(texts)
            server.bodies.append(body)
        if server.key and given != f"Bearer {server.key}":
            fault = 401
        if fault == "slow":
            time.sleep(0.3)
            return
        if isinstance(fault, int):
            self._send(fault, json.dumps({"error": {"message": f"no room for {given}"}}).encode())
        elif fault == "page":
            self._send(200, b"<html>")
        elif body.get("stream"):
            self._stream(server.reply(self.path, body), cut=fault == "cut")
        else:
            self._send(200, json.dumps(server.reply(self.path, body)).encode(), cut=fault == "cut")

    do_POST = do_GET

    def _send(self, status, data, cut=False):
        self.send_response(status)
        self.send_header("Content-Length", str(len(data)))
        self.end_headers()
        self.wfile.write(data[: len(data) // 2] if cut else data)

    def _stream(self, events, cut):
        """If it is `cut`, it breaks off within its first event. `on_token` can return "cut" for a later one."""
        self.send_response(200)
        self.send_header("Content-Type", "text/event-stream")
        self.send_header("Transfer-Encoding", "chunked")
        self.end_headers()
        with suppress(ConnectionError):
            for event in events:
                data = f": ping\n\ndata: {json.dumps(event, ensure_ascii=False)}\n\n".encode()
                chunk = b"%x\r\n%s\r\n" % (len(data), data)
                if cut or self.server.on_token() == "cut" or self._client_hung_up():
                    self.wfile.write(chunk[: len(chunk) // 2])
                    return
                self.wfile.write(chunk)
            self.wfile.write(b"0\r\n\r\n")

    def _client_hung_up(self):
        with suppress(BlockingIOError):
            return not self.connection.recv(1, socket.MSG_PEEK | socket.MSG_DONTWAIT)

    def log_message(self, *arguments):
        pass


def served_engine(url, name, **options):
    checkpoint = server.connect(url, locate(name), **options)
    lm = load_language_model(checkpoint, torch.device("cpu"), torch.float32)
    return Engine(lm, Vocabulary(checkpoint), Decoding())


def write_gguf(name, path):
    """A tiny Llama, in fp32."""
    lm, tokenizer = reference_lm(name), tf.AutoTokenizer.from_pretrained(name)
    config, writer = lm.config, gguf.GGUFWriter(path, "llama")
    writer.add_context_length(config.max_position_embeddings)
    writer.add_embedding_length(config.hidden_size)
    writer.add_block_count(config.num_hidden_layers)
    writer.add_feed_forward_length(config.intermediate_size)
    writer.add_head_count(config.num_attention_heads)
    writer.add_head_count_kv(config.num_key_value_heads)
    writer.add_layer_norm_rms_eps(config.rms_norm_eps)
    writer.add_tokenizer_model("gpt2")
    writer.add_tokenizer_pre("gpt-2")
    writer.add_token_list(tokenizer.convert_ids_to_tokens(range(len(tokenizer))))
    writer.add_token_types([gguf.TokenType.CONTROL] + [gguf.TokenType.NORMAL] * (len(tokenizer) - 1))
    writer.add_token_merges(list(map(" ".join, json.loads(tokenizer.backend_tokenizer.to_str())["model"]["merges"])))
    writer.add_bos_token_id(0)
    writer.add_eos_token_id(0)
    names = gguf.get_tensor_name_map(gguf.MODEL_ARCH.LLAMA, config.num_hidden_layers)
    for key, weight in lm.state_dict().items():
        if "q_proj" in key or "k_proj" in key:  # llama.cpp rotates neighbours, and transformers halves
            weight = weight.unflatten(0, (-1, 2, config.head_dim // 2)).transpose(1, 2).flatten(0, 2)
        writer.add_tensor(names.get_name(key, [".weight"]), weight.numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()


@contextmanager
def llama_server(*options):
    """Yields its address and its process."""
    with socket.create_server(("127.0.0.1", 0)) as spare:
        port = spare.getsockname()[1]
    exact = ["-ctk", "f32", "-ctv", "f32", "-fa", "off"]
    command = ["llama-server", "--port", str(port), "-t", "1", "--offline", *exact, *options]
    with subprocess.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) as process:
        try:
            url, deadline = f"http://127.0.0.1:{port}", time.monotonic() + 60
            while True:
                assert process.poll() is None and time.monotonic() < deadline, "llama-server did not start"
                with suppress(httpx.TransportError):
                    if httpx.get(f"{url}/health").is_success:
                        break
                time.sleep(0.05)
            yield url, process
        finally:
            process.terminate()  # a router then stops its children
