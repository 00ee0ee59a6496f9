"""The path for GPUs, as far as a CPU can test it. scripts/check_gpu.py does the rest."""

import gc
import importlib
import json
import math
import subprocess
import sys
import weakref
from pathlib import Path

import pytest
import torch
import transformers as tf
from tiny import CPU, chains_for, engine_for, reference_lm

from dabexp.checkpoints import locate
from dabexp.engine import Engine
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.prefix_tree import fits_merged_rows
from dabexp.engine.static import StaticDecoder
from dabexp.methods.common.bias import decode_with_bias
from dabexp.methods.common.samplers import sampler
from dabexp.methods.controls import Greedy
from dabexp.presets import shipped

SCRIPTS = Path(__file__).parents[2] / "scripts"


def static(engine):
    return Engine(engine.lm, engine.vocabulary, engine.decoding, "static")


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("stop", ["length", "eos"])
def test_it_writes_what_the_tree_writes_as_the_rows_dwindle(models, family, stop):
    tree = engine_for(getattr(models, family), stop=stop)
    fixed = static(tree)
    assert fixed.static
    for rows in (12, 9, 3):
        chains = chains_for(tree).select(torch.arange(rows))
        draw = sampler(chains, rows, 1.0, 20, 1.0)

        def choose(position, logits, draw=draw):
            tokens = draw(position, logits)
            return torch.where((tokens % 7 == 0) & (stop == "eos") & (position > 0), 0, tokens)

        expected, found = tree.decode(chains, choose), fixed.decode(chains, choose)
        assert torch.equal(found.tokens, expected.tokens)
        torch.testing.assert_close(found.likelihood, expected.likelihood, atol=1e-4, rtol=1e-4)


@pytest.mark.parametrize("rows", [[1, 0], [1], [1] * 9])
def test_rows_can_be_dropped_and_copied_up_to_the_length(models, rows):
    engine = static(engine_for(models.gpt2, length=2, logit_scale="paper"))
    decoder = engine.decoder(chains_for(engine, ["Once upon a time", "Hi"], 1))
    decoder.advance(torch.tensor([5, 6]))
    decoder.select(torch.tensor(rows))
    decoder.advance(torch.arange(len(rows)) + 10)
    expected = reference_lm(models.gpt2)(torch.tensor([[*engine.vocabulary.context("Hi"), 6, 10]])).logits[0, -1]
    torch.testing.assert_close(decoder.logits()[0][0], expected, atol=1e-4, rtol=1e-4)
    with pytest.raises(IndexError):
        decoder.advance(torch.arange(len(rows)))


def test_tree_attention_is_not_used_for_a_model_that_biases_keys_by_their_place(models):
    torch.manual_seed(0)
    config = tf.MptConfig(vocab_size=400, d_model=16, n_heads=2, n_layers=1, initializer_range=0.3)
    lm = LanguageModel(tf.MptForCausalLM(config).eval().requires_grad_(False), locate(models.gpt2))
    assert not fits_merged_rows(lm)


def test_a_batchs_cache_is_freed_at_once_when_the_next_starts(models):
    engine = static(engine_for(models.gpt2))
    gc.disable()
    try:
        step = weakref.ref(engine._decoder(chains_for(engine), None)._step)
        assert step() is not None
        chains_for(engine)
        assert step() is None
    finally:
        gc.enable()


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("anchors", [(), (7, 8)])
def test_biased_decoding_reads_no_value_on_the_host_and_stays_on_its_device(models, family, anchors, monkeypatch):
    """A `meta` tensor has no values, and does not mix with the CPU's."""
    cpu = engine_for(getattr(models, family), stop="eos")
    lm = LanguageModel(reference_lm(getattr(models, family)).to("meta"), cpu.lm.checkpoint)
    lm.model.set_attn_implementation("eager")  # sdpa looks at the prompt's mask, once, before the loop
    monkeypatch.setattr(Engine, "cached", True)  # so do the probes at its logits
    monkeypatch.setattr("dabexp.engine.engine.fits_static_cache", lambda lm: True)
    cudnn = []
    lm.layers[0].register_forward_hook(lambda *_: cudnn.append(torch.backends.cuda.cudnn_sdp_enabled()))
    engine = Engine(lm, cpu.vocabulary, cpu.decoding, "static")
    bias = torch.zeros(12, 8, dtype=torch.long, device="meta")
    drafts, candidates = decode_with_bias(engine, chains_for(engine), bias, [1.0] * 8, 5, anchors)
    assert (drafts.tokens.device.type, drafts.tokens.shape) == ("meta", (12, 8))
    assert candidates.ids.shape == (12, 8, 5 + len(anchors))
    assert set(cudnn) == {False} and torch.backends.cuda.cudnn_sdp_enabled()


@pytest.mark.slow
def test_the_gpu_check_runs_every_method_without_the_other_dependencies(tmp_path):
    absent = dict.fromkeys(["hydra", "omegaconf", "datasets", "evaluate", "matplotlib", "wandb"])
    program = f"import sys; sys.modules.update({absent}); import check_gpu; check_gpu.main()"
    arguments = ["--device=cpu", "--tiny", f"--out={tmp_path / 'gpu.json'}"]
    done = subprocess.run([sys.executable, "-c", program, *arguments], cwd=SCRIPTS, capture_output=True, text=True)
    assert done.returncode == 0, done.stdout + done.stderr
    report = json.loads((tmp_path / "gpu.json").read_text())
    texts = {name: check for name, check in report["checks"].items() if name.startswith("texts")}
    methods = {file["_target_"].rpartition(".")[2] for file in shipped("method").values()}
    assert {name.split()[1] for name in texts} == methods
    assert {check["share_equal"] for check in texts.values()} == {1.0}
    assert report["passed"] and report["checks"]["logits gemma3 bf16 static"]["relative_error"] > 0
    assert report["checks"]["speed dab static"]["fraction_of_matmul_peak"] > 0


def test_the_gpu_check_fails_when_the_static_cache_is_wrong_and_goes_on_after_an_error(tmp_path, monkeypatch):
    monkeypatch.syspath_prepend(SCRIPTS)
    script, advance = importlib.import_module("check_gpu"), StaticDecoder.advance
    script.save_models(tmp_path, **script.TINY)
    monkeypatch.setattr(script, "cases", lambda folder: [(Greedy(), script.classifier_spec(folder))])
    monkeypatch.setattr(script, "FAMILIES", {"llama": script.FAMILIES["llama"]})
    monkeypatch.setattr(StaticDecoder, "advance", lambda decoder, tokens: advance(decoder, tokens * 0))
    checks = [("broken", lambda: 1 / 0), *script.text_checks(tmp_path, CPU), *script.logit_checks(tmp_path, CPU)]
    results = dict(script.run_all(checks, deadline=math.inf))
    assert {name for name, result in results.items() if not result["passed"]} == {
        *("broken", "texts Greedy classifier static", "logits llama fp32 static", "logits llama bf16 static")
    }
    assert len(results) == 7
