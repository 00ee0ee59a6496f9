"""What a command says of bad input, and of a machine that falls short."""

import shutil
import subprocess
import sys

import families
import processes
import pytest
import torch
import transformers as tf

from dabexp.methods.dab import DAB


@pytest.fixture
def quick(small):
    return [word for word in small if not word.startswith("metrics")] + ["metrics=none"]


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
