"""What a model is loaded with: its template's date, its cache's probe, and its weights."""

import os
import shutil

import pytest
import torch
import transformers as tf
from tiny import CHAT, engine_for

from dabexp.engine import prefix_tree, probes


def out_of_memory(*arguments, **options):
    raise torch.OutOfMemoryError("CUDA out of memory")


def test_a_templates_date_is_not_todays(models, tmp_path):
    dated = shutil.copytree(models.gpt2, tmp_path / "dated")
    tf.AutoTokenizer.from_pretrained(dated, chat_template="{{ strftime_now('%d %b %Y') }}" + CHAT).save_pretrained(
        dated
    )
    vocabulary = engine_for(str(dated), chat=True).vocabulary
    assert vocabulary.spell(vocabulary.context("Hi")).startswith("01 Jan 2025[user]")


def test_no_memory_in_the_caches_probe_is_not_remembered(models, tmp_path, monkeypatch):
    engine = engine_for(str(shutil.copytree(models.gpt2, tmp_path / "fresh")))
    with monkeypatch.context() as short, pytest.raises(torch.OutOfMemoryError):
        short.setattr(prefix_tree.PrefixTree, "start", out_of_memory)
        probes.fits_prefix_tree(engine.lm)
    assert engine.cached


def test_loading_asks_the_hub_for_no_conversion(models, tmp_path, monkeypatch):
    monkeypatch.delenv("DISABLE_SAFETENSORS_CONVERSION", raising=False)
    seen, load = [], tf.AutoModelForCausalLM.from_pretrained

    def watched(**options):
        seen.append(os.environ.get("DISABLE_SAFETENSORS_CONVERSION"))
        return load(**options)

    monkeypatch.setattr(tf.AutoModelForCausalLM, "from_pretrained", watched)
    engine_for(str(shutil.copytree(models.gpt2, tmp_path / "fresh")))
    assert seen == ["1"]
