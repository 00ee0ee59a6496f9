"""A model writes what its own `generate` would, however it is adapted, hooked, rounded or spread, or it is refused."""

import gc
import threading
import weakref

import accelerate
import peft
import pytest
import torch
import transformers as tf
from tiny import engine_for, reference_classifier, reference_lm

import dabexp
from dabexp import constraints as c
from dabexp.engine import packed
from dabexp.engine.hardware import pick_precision
from dabexp.engine.language_model import LanguageModel
from dabexp.errors import UnsupportedError, UserError
from dabexp.experiment import run

PROMPT = "Once upon a time"
PLAIN = {"samples": 1, "length": 8, "repetition_penalty": 1.0, "banned": ["eos"], "chat": False}
pytestmark = pytest.mark.filterwarnings("ignore")


@pytest.fixture
def tokenizer(models):
    return tf.AutoTokenizer.from_pretrained(models.gpt2)


@pytest.fixture
def lm(models):
    torch.manual_seed(0)
    return reference_lm(models.gpt2)


def generated_text(lm, tokenizer):
    inputs = tokenizer(PROMPT, return_tensors="pt")
    return lm.eval().generate(**inputs, max_new_tokens=8, suppress_tokens=[0], do_sample=False)[0, -8:].tolist()


def text(model, method="greedy", constraint=None):
    return model.generate(PROMPT, constraint, method, **PLAIN)["tokens"][0]


def bolt(model):
    return text(model, {"name": "bolt", "steps": 2}, c.keywords(["mass"]))


def adapted(lm, kind):
    def lora(*modules):
        return peft.LoraConfig(target_modules=list(modules), init_lora_weights=False, lora_alpha=64)

    tuning = {"task_type": "CAUSAL_LM", "num_virtual_tokens": 4}
    kinds = {"prompt": peft.PromptTuningConfig(**tuning), "prefix": peft.PrefixTuningConfig(**tuning)}
    return peft.get_peft_model(lm, kinds.get(kind) or lora(kind))


@pytest.mark.parametrize("kind", ["prompt", "prefix", "c_attn", "lm_head", "wte"])
def test_an_adapted_model_writes_pefts_text_and_a_folder_does_or_is_refused(lm, tokenizer, kind, tmp_path):
    bare, tuned = generated_text(lm, tokenizer), adapted(lm, kind)
    expected, model = generated_text(tuned, tokenizer), dabexp.Model(tuned, tokenizer)
    assert text(model) == expected != bare
    tuned.save_pretrained(tmp_path, save_embedding_layers=False)
    if kind in ("prompt", "prefix"):
        with pytest.raises(UserError, match="cannot be merged"):
            dabexp.Model.load(tmp_path)
        with pytest.raises(UnsupportedError, match="method=bolt"):
            bolt(model)
    else:
        assert text(dabexp.Model.load(tmp_path)) == expected
        with tuned.disable_adapter():
            assert text(model) == bare


def test_a_prompt_tuned_classifier_is_refused(models, lm, tokenizer):
    tuning = peft.PromptTuningConfig(task_type="SEQ_CLS", num_virtual_tokens=4)
    judge = (
        peft.get_peft_model(reference_classifier(models.bert), tuning),
        tf.AutoTokenizer.from_pretrained(models.bert),
    )
    with pytest.raises(UserError, match="acts outside the model's layers"):
        text(dabexp.Model(lm, tokenizer), constraint=c.classifier(judge, "positive"))


@pytest.mark.parametrize("dtype", [torch.float32, torch.bfloat16])
@pytest.mark.parametrize("place", ["lm_head", "transformer.h.0.mlp", ""])
def test_a_hook_counts_from_when_it_is_put_on_until_it_is_taken_off(lm, tokenizer, place, dtype):
    def favour(module, inputs, output):
        getattr(output, "logits", output)[:, :, 7] += 30

    model = dabexp.Model(lm.to(dtype), tokenizer)
    bare = text(model)
    with lm.get_submodule(place).register_forward_hook(favour):
        assert text(model) == generated_text(lm, tokenizer) != bare
    assert text(model) == bare


def test_a_model_whose_generate_is_not_its_forward_pass_is_refused(lm, tokenizer):
    prepare = lm.prepare_inputs_for_generation
    lm.prepare_inputs_for_generation = lambda input_ids, **options: prepare(input_ids + 1, **options)
    with pytest.raises(UnsupportedError, match="its own `generate`"):
        text(dabexp.Model(lm, tokenizer))


def test_a_first_call_under_autocast_leaves_no_trace(lm, tokenizer):
    model = dabexp.Model(lm, tokenizer)
    with torch.autocast("cpu", torch.bfloat16):
        first = text(model)
    assert first == text(model) == generated_text(lm, tokenizer)
    assert bolt(model) == bolt(dabexp.Model(lm, tokenizer))


@pytest.mark.parametrize("dtype", [torch.float16, torch.float64])
def test_half_and_double_precision_work_on_a_cpu(models, lm, tokenizer, dtype):
    model, wanted = dabexp.Model(lm.to(dtype), tokenizer), c.classifier(models.roberta, "positive")
    assert text(model) == generated_text(lm, tokenizer)
    for name in ("dab", "dab_fast", "bolt", "cold", "mucola", "search"):
        assert len(text(model, {"name": name, "steps": 2}, wanted)) == 8


def test_two_threads_each_get_what_they_get_alone_and_the_mode_returns(lm, tokenizer):
    expected, found, inside, go_on = generated_text(lm, tokenizer), [], threading.Event(), threading.Event()
    lm.train()

    def second():
        found.append(text(dabexp.Model(lm, tokenizer), {"name": "best_of_n", "top_k": 1}, c.function(late)))

    def early(prompt, continuation):
        if not other.ident:
            other.start()
            inside.wait(0.5)  # in vain, if they take turns
        return True

    def late(prompt, continuation):
        inside.set()
        return go_on.wait(30)

    other = threading.Thread(target=second)
    found.append(text(dabexp.Model(lm, tokenizer), constraint=c.function(early)))
    go_on.set()
    other.join()
    assert found == [expected, expected] and lm.training


def test_a_stream_holds_the_model_only_while_it_writes(lm, tokenizer):
    model, pieces = dabexp.Model(lm.train(), tokenizer), []
    stream = model.stream(PROMPT, max_tokens=8, seed=0)
    pieces.append(next(stream))
    assert lm.training
    (other := threading.Thread(target=pieces.extend, args=[stream])).start()
    other.join()
    assert "".join(pieces) == model.write(PROMPT, max_tokens=8, seed=0).text


class Rounded(torch.nn.Linear):
    """Like a quantised layer: its weights are bytes, and it has no backward pass."""

    def __init__(self, layer):
        super().__init__(layer.in_features, layer.out_features, bias=False)
        self.weight = torch.nn.Parameter((layer.weight * 64).round().to(torch.int8), requires_grad=False)

    def forward(self, inputs):
        return inputs.detach() @ self.weight.T.float() / 64


@pytest.mark.parametrize("places", [["model.layers.0.mlp.up_proj"], ["lm_head"]])
def test_a_quantised_model_is_served_but_for_its_gradients(models, tokenizer, places):
    lm = reference_lm(models.llama)
    for place in places:
        lm.set_submodule(place, Rounded(lm.get_submodule(place)))
    model = dabexp.Model(lm, tokenizer)
    assert text(model) == generated_text(lm, tokenizer)
    assert len(text(model, {"name": "dab", "steps": 2}, c.keywords(["mass"]))) == 8
    with pytest.raises(UnsupportedError, match="method=bolt needs gradients"):
        bolt(model)


def test_a_model_that_device_map_has_offloaded_writes_the_same(models, tokenizer, tmp_path):
    whole, spread = (reference_lm(models.llama) for _ in range(2))
    places = {"model.embed_tokens": "disk", "model.layers.0": "cpu", "model.layers.1": "disk", "lm_head": "disk"}
    accelerate.dispatch_model(spread, places | {"model.norm": "cpu", "model.rotary_emb": "cpu"}, offload_dir=tmp_path)
    assert spread.lm_head.weight.is_meta
    for method in ("greedy", {"name": "dab", "steps": 2}, {"name": "bolt", "steps": 2}):
        texts = (text(dabexp.Model(lm, tokenizer), method, c.keywords(["mass"])) for lm in (whole, spread))
        assert next(texts) == next(texts)


def test_a_method_that_reads_logits_alone_copies_no_table(models, lm, tokenizer, monkeypatch):
    monkeypatch.setattr(LanguageModel, "table", property(lambda lm: pytest.fail("The table was built.")))
    for method in ("sample", "search"):
        dabexp.Model(lm, tokenizer).generate("Hi", c.classifier(models.roberta, "positive"), method, cache="static")


def test_a_hybrid_model_computes_the_last_logits_alone(models):
    engine, shapes = engine_for(models.mamba), []
    assert not engine.cached
    with engine.lm.model.lm_head.register_forward_hook(lambda module, inputs, output: shapes.append(output.shape[1])):
        engine.predict([engine.prefix((5, 6, 7)).then(8)])
    assert shapes == [1]


def test_a_large_generator_is_let_go_before_the_judges_load(cli, small, monkeypatch):
    build, built, alive = run.build_engine, [], []
    monkeypatch.setattr(run, "LARGE", 0)
    monkeypatch.setattr(
        run, "build_engine", lambda job: (engine := build(job), built.append(weakref.ref(engine.lm)))[0]
    )
    monkeypatch.setattr(run, "score", lambda *arguments: alive.append(built[0]()))
    gc.collect()
    cli(*small, "method=dab", "method.steps=1")
    assert alive == [None]


def test_without_torchs_private_operators_it_falls_back(monkeypatch):
    monkeypatch.setattr(packed, "_has_operators", packed._has_operators.__wrapped__)
    monkeypatch.setattr(packed, "_pack", lambda weight: torch.ops.mkldnn._renamed(weight))
    weight = torch.randn(3, 5)
    torch.testing.assert_close(packed.frozen_linear(weight)(weight), weight @ weight.T)
    with pytest.raises(UserError, match="int8 needs operators"):
        pick_precision("int8", torch.device("cpu"))
