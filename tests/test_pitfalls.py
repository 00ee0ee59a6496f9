"""Faults that other tools have had."""

import json
import os
import shutil
import subprocess
import sys

import families
import processes
import pytest
import torch
import transformers as tf
from sacrebleu.metrics import BLEU
from tiny import CHAT, engine_for

from dabexp.engine import prefix_tree, probes
from dabexp.experiment.config.training import DataConfig, RecipeConfig
from dabexp.experiment.train.data import load_examples
from dabexp.methods.dab import DAB
from dabexp.metrics.base import Text, compute
from dabexp.metrics.lexical import Distinct, SelfBleu
from dabexp.words import holds_word


@pytest.fixture
def quick(small):
    return [word for word in small if not word.startswith("metrics")] + ["metrics=none"]


@pytest.mark.parametrize(
    ("prompt", "text", "keyword", "hit"),
    [
        ("", "私は東京に行きます", "東京", True),
        ("I", " don\u2019t know", "don't", True),
        ("I", " don't know", "don\u2019t", True),
        ("I", " can't go", "can", False),
        ("I can'", "t go", "t", False),
        ("", "रामायण", "राम", False),
        ("", "राम और सीता", "राम", True),
        ("He said", " 'can' twice", "can", True),
        ("It is", " 3.14", "14", False),
        ("Die", " STRASSE", "Straße", True),
    ],
)
def test_words_end_where_unicode_says(prompt, text, keyword, hit):
    assert holds_word(prompt, text, keyword) == hit


def test_unspaced_text_has_n_grams():
    values = compute(Distinct(), [Text("", "東京に行く", 0), Text("", "東京に住む", 0)])
    assert (values["distinct_1"][0], values["distinct_2"][0]) == (0.7, 0.75)


def test_self_bleu_is_sacrebleus_and_reads_each_text_once(monkeypatch):
    generator, words = torch.Generator().manual_seed(0), ["a", "b", "the", "book,", "Hi!"]
    texts = [" ".join(words[at] for at in torch.randint(5, (1 + size % 9,), generator=generator)) for size in range(40)]
    bleu = BLEU(effective_order=True)
    expected = [bleu.sentence_score(text, texts[:at] + texts[at + 1 :]).score / 100 for at, text in enumerate(texts)]
    read, tokenise = [], type(bleu.tokenizer).__call__
    monkeypatch.setattr(type(bleu.tokenizer), "__call__", lambda self, text: read.append(text) or tokenise(self, text))
    assert compute(SelfBleu(), [Text("", text, 0) for text in texts])["self_bleu"] == pytest.approx(expected)
    assert len(read) == len(texts)


def test_a_templates_date_is_not_todays(models, tmp_path):
    dated = shutil.copytree(models.gpt2, tmp_path / "dated")
    tf.AutoTokenizer.from_pretrained(dated, chat_template="{{ strftime_now('%d %b %Y') }}" + CHAT).save_pretrained(
        dated
    )
    vocabulary = engine_for(str(dated), chat=True).vocabulary
    assert vocabulary.spell(vocabulary.context("Hi")).startswith("01 Jan 2025[user]")


def test_an_empty_prompt_cell_gets_a_warning(cli, quick, tmp_path):
    (tmp_path / "a.csv").write_text("id,prompt\n1,Hi\n2,\n")
    code, _, err = cli(*quick, "task.prompts=a.csv", "method=greedy")
    assert code == 0 and "a.csv, line 3 is an empty prompt" in err


def test_half_an_emoji_and_cut_weights_name_their_files(cli, quick, models, tmp_path):
    (tmp_path / "a.jsonl").write_text('{"prompt": "Hi"}\n{"prompt": "cut \\ud83d"}\n')
    assert "a.jsonl, line 2" in cli(*quick, "task.prompts=a.jsonl")[2]
    for key, source in (("model.name", models.gpt2), ("constraint.name", models.bert)):
        weights = shutil.copytree(source, tmp_path / key) / "model.safetensors"
        weights.write_bytes(weights.read_bytes()[:-100])
        code, _, err = cli(*quick, f"{key}={weights.parent}")
        assert code == 1 and str(weights) in err


def test_a_sweep_of_too_many_jobs_is_refused_at_once(tmp_path):
    script = "import resource as r, dabexp.cli as c; r.setrlimit(r.RLIMIT_AS, (2**29, 2**29)); c.main()"
    done = subprocess.run(
        [sys.executable, "-c", script, "-m", "seed=range(0,10000000)"], cwd=tmp_path, capture_output=True, text=True
    )
    assert "at most 10,000 jobs" in done.stderr


def test_a_slower_path_is_said_and_a_hybrid_is_refused_in_a_dry_run(cli, quick, models):
    assert "rereads its text" in cli(*quick, "method=greedy", f"model.name={models.mamba}")[2]
    assert (
        "cache=static does not serve"
        in cli(*quick, "method=greedy", f"model.name={models.mamba}", "cache=static", "seed=1")[2]
    )
    code, _, err = cli(*quick, "method=bolt", f"model.name={models.mamba}", "dry_run=true")
    assert code == 1 and "attention layers only" in err


def test_a_row_past_longropes_original_context_is_refused(cli, quick, tmp_path):
    rope = {"rope_type": "longrope", "rope_theta": 1e4, "short_factor": [1.0] * 8, "long_factor": [4.0] * 8}
    name = families.build("phi3", tmp_path / "phi", rope_parameters=rope, original_max_position_embeddings=16)
    assert cli(*quick, f"model.name={name}", "method=greedy", "task.prompts=[Hi]")[0] == 0
    code, _, err = cli(*quick, f"model.name={name}", "method=greedy", f"task.prompts=[Hi,{'a ' * 12}b]")
    assert code == 1 and "prompt 2" in err and "limit of 16" in err


@pytest.mark.slow
def test_it_imports_without_the_resource_module(tmp_path):
    """Libraries ask the platform before they import it, so they come first."""
    script = "import sys, psutil, datasets, transformers.modeling_utils; sys.modules['resource'] = None"
    script += "; import dabexp.experiment.run"
    assert processes.python(script) == 0


@pytest.mark.parametrize("message", ["Invalid buffer size: 9.00 GB", "CUDA error: CUBLAS_STATUS_ALLOC_FAILED"])
def test_each_devices_words_for_no_memory_shrink_the_batch(cli, quick, monkeypatch, message):
    generate = DAB.generate

    def hungry(self, engine, constraint, chains):
        if len(chains) > 6:
            raise RuntimeError(message)
        return generate(self, engine, constraint, chains)

    monkeypatch.setattr(DAB, "generate", hungry)
    code, _, err = cli(*quick, "method.steps=1")
    assert code == 0 and "Going on with 6 chains" in err


def out_of_memory(*arguments, **options):
    raise torch.OutOfMemoryError("CUDA out of memory")


def test_no_memory_for_a_judge_is_one_line(cli, quick, models, tmp_path, monkeypatch):
    judge = shutil.copytree(models.llama, tmp_path / "judge")
    cli(*quick, "method=greedy")
    monkeypatch.setattr(tf.AutoModelForCausalLM, "from_pretrained", out_of_memory)
    code, _, err = cli(*quick, "method=greedy", "metrics.names=[perplexity]", f"metrics.perplexity.name={judge}")
    assert code == 1 and "Out of memory while loading judge" in err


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


def test_yelps_escapes_are_read(tmp_path):
    rows = [{"text": r'Good.\n\nSo \""good\"".', "label": label} for label in (0, 1)]
    (path := tmp_path / "yelp_polarity.jsonl").write_text("".join(json.dumps(row) + "\n" for row in rows))
    recipe = RecipeConfig(labels=["no", "yes"], data=DataConfig(train=str(path), test=str(path)))
    assert load_examples(recipe, 0)[0][0].text == 'Good.\n\nSo "good".'
