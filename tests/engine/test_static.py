"""The path for GPUs, as far as a CPU can test it. scripts/check_gpu.py does the rest."""

import importlib
import subprocess
import sys
from pathlib import Path

import pytest
import torch
from tiny import CPU, chains_for, engine_for, reference_lm

from dabexp.engine import Engine
from dabexp.engine.language_model import LanguageModel
from dabexp.engine.static import StaticDecoder
from dabexp.methods.common.bias import decode_with_bias
from dabexp.methods.common.samplers import sampler
from dabexp.methods.controls import Greedy
from dabexp.presets import shipped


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


def test_a_model_with_windows_keeps_the_tree(models):
    assert not static(engine_for(models.gemma)).static


@pytest.mark.parametrize("family", ["gpt2", "llama"])
@pytest.mark.parametrize("anchors", [(), (7, 8)])
def test_biased_decoding_reads_no_value_on_the_host_and_stays_on_its_device(models, family, anchors, monkeypatch):
    """A `meta` tensor has no values, and does not mix with the CPU's."""
    cpu = engine_for(getattr(models, family), stop="eos")
    lm = LanguageModel(reference_lm(getattr(models, family)).to("meta"), cpu.lm.checkpoint)
    lm.model.set_attn_implementation("eager")  # sdpa looks at the prompt's mask, once, before the loop
    monkeypatch.setattr(Engine, "cached", True)  # so does the probe at its logits
    engine = Engine(lm, cpu.vocabulary, cpu.decoding, "static")
    bias = torch.zeros(12, 8, dtype=torch.long, device="meta")
    drafts, candidates = decode_with_bias(engine, chains_for(engine), bias, [1.0] * 8, 5, anchors)
    assert (drafts.tokens.device.type, drafts.tokens.shape) == ("meta", (12, 8))
    assert candidates.ids.shape == (12, 8, 5 + len(anchors))


@pytest.mark.slow
def test_the_gpu_check_runs_every_method_without_the_other_dependencies():
    scripts = Path(__file__).parents[2] / "scripts"
    absent = dict.fromkeys(["hydra", "omegaconf", "datasets", "evaluate", "matplotlib", "wandb"])
    program = f"import sys; sys.modules.update({absent}); import check_gpu; check_gpu.main()"
    done = subprocess.run(
        [sys.executable, "-c", program, "--device=cpu", "--tiny"], cwd=scripts, capture_output=True, text=True
    )
    assert done.returncode == 0, done.stderr
    rows = [line.split() for line in done.stdout.partition("\n\n")[0].splitlines()[1:]]
    assert {row[0] for row in rows} == {own["_target_"].rpartition(".")[2] for own in shipped("method").values()}
    assert [row for row in rows if row[2:] != ["1.00", "1.00"]] == []
    assert "cache=static" in done.stdout


def test_the_gpu_check_fails_when_the_static_cache_is_wrong(tmp_path, monkeypatch, capsys):
    monkeypatch.syspath_prepend(Path(__file__).parents[2] / "scripts")
    script, advance = importlib.import_module("check_gpu"), StaticDecoder.advance
    script.save_models(tmp_path, **script.TINY)
    monkeypatch.setattr(script, "cases", lambda folder: [(Greedy(), script.classifier_spec(folder))])
    assert script.check(tmp_path, CPU, ["tree", "static"])
    monkeypatch.setattr(StaticDecoder, "advance", lambda decoder, tokens: advance(decoder, tokens * 0))
    assert not script.check(tmp_path, CPU, ["tree", "static"])
    assert capsys.readouterr().out.split()[-2:] == ["1.00", "0.00"]
