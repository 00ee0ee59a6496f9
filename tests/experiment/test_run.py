"""Ids, resuming, shards and locks."""

import errno
import json
import random
import shutil
import time

import pytest
import torch
from processes import exit_code, start
from tiny import PROMPTS

import dabexp
from dabexp import files
from dabexp.checkpoints import locate
from dabexp.engine.vocabulary import Vocabulary
from dabexp.experiment.config.compose import configure
from dabexp.experiment.job import plan
from dabexp.methods.dab import DAB
from dabexp.metrics.perplexity import Perplexity

GENERATION = "dabexp.experiment.run.generate_batches"


@pytest.fixture
def quick(small):
    return [*small, "method.steps=3", "metrics=none"]


def folder_of(*overrides):
    return plan(configure(overrides)).folder.path


def texts(folder):
    return [
        (row["prompt_index"], row["sample_index"], row["tokens"])
        for row in files.read_lines(folder / "generations.jsonl")
    ]


def unbroken(overrides, tmp_path):
    return texts(dabexp.run(*overrides, f"results_dir={tmp_path / 'unbroken'}", "batch_size=auto").folder)


def test_the_id_follows_all_that_decides_the_text_and_nothing_else(quick, models, prompts_file, tmp_path):
    base = folder_of(*quick).name
    moved_model, moved_prompts = (
        shutil.copytree(models.gpt2, tmp_path / "moved"),
        shutil.copy(prompts_file, tmp_path / "b.txt"),
    )
    same = ["shard=1/2", "batch_size=3", "logger=wandb", "metrics=default", "results_dir=elsewhere", "trace=true"]
    for change in [*same, f"model.name={moved_model}", f"task.prompts={moved_prompts}", "constraint.label=1"]:
        assert folder_of(*quick, change).name == base, change
    changes = ["seed=1", "precision=bf16", "method.weight=2", "task.target=negative", "task.samples=3", "task.stop=eos"]
    changes += [f"model.name={models.llama}", f"constraint.name={models.bert}", "decoding.banned=[]", "model.chat=true"]
    ids = {base, *(folder_of(*quick, change).name for change in changes)}
    (moved_model / "model.safetensors").write_bytes(b"other weights")
    ids.add(folder_of(*quick, f"model.name={moved_model}").name)
    prompts_file.write_text("\n".join(PROMPTS) + "!")
    assert len({*ids, folder_of(*quick).name}) == len(changes) + 3


def test_equal_seeds_repeat_at_any_batch_size_and_other_seeds_differ(quick, tmp_path):
    wide = [*quick, "task.prompts=null", "task.prompt_set=tuning", "task.samples=4"]
    expected = unbroken(wide, tmp_path)
    for size in (3, 28, 64):
        folder = dabexp.run(*wide, f"batch_size={size}", "force=true").folder
        assert texts(folder) == expected
        assert json.loads((folder / "run.json").read_text())["batch_size"] == max(size, 4)  # whole prompts
    assert texts(dabexp.run(*wide, "seed=1").folder) != expected


def test_repeating_a_finished_run_loads_no_model(cli, small, forbid):
    first = cli(*small, "method=sample")
    loaders = ("metrics.passes.load_classifier", "metrics.passes.load_language_model")
    forbid(GENERATION, *(f"dabexp.{name}" for name in loaders))
    assert cli(*small, "method=sample")[:2] == (0, first[1])


def test_a_stored_config_repeats_its_run(cli, quick, tmp_path):
    folder = dabexp.run(*quick, "seed=3", task={"prompts": ["${HOME}: é", "1910"]}).folder
    assert cli("--config-dir", folder, "--config-name", "config", "results_dir=again")[0] == 0
    assert texts(tmp_path / "again/runs/sentiment/dab" / folder.name) == texts(folder)


def test_a_run_that_lost_its_text_does_not_keep_the_old_scores(small):
    first = dabexp.run(*small, "method=sample", "metrics.names=[cola]")
    (first.folder / "generations.jsonl").unlink()
    again = dabexp.run(*small, "method=sample", "metrics.names=[rep_3gram]")
    assert list(again.metrics["name"]) == ["rep_3gram"] and len(again.generations) == len(first.generations)


def test_after_a_judge_fails_only_scoring_is_left_and_new_judges_add(small, models, monkeypatch, forbid):
    with monkeypatch.context() as broken, pytest.raises(ZeroDivisionError):
        broken.setattr(Perplexity, "measure", lambda self, texts: 1 / 0)
        dabexp.run(*small, method="sample")
    forbid(GENERATION)
    first = dabexp.run(*small, method="sample").metrics
    second = dabexp.run(*small, f"metrics.perplexity.name={models.gpt2}", method="sample").metrics
    assert list(second.query("name == 'perplexity'")["judge"]) == ["llama", "gpt2"]
    assert second.head(len(first)).equals(first)


def test_three_shards_merge_into_the_unbroken_run_and_are_marked_until_then(cli, quick, tmp_path):
    for shard in ("2/3", "0/3"):
        code, out, _ = cli(*quick, f"shard={shard}", "report=true")
        assert code == 0 and "incomplete" in out
    assert "dab (incomplete)" in (tmp_path / "results/tables/sentiment.md").read_text()
    assert cli(*quick, "shard=1/3", "report=true")[0] == 0
    assert "incomplete" not in (tmp_path / "results/tables/sentiment.md").read_text()
    assert texts(folder_of(*quick)) == unbroken(quick, tmp_path)


@pytest.mark.parametrize(
    ("fault", "code", "message"),
    [(KeyboardInterrupt(), 130, "Interrupted"), (OSError(errno.ENOSPC, "No space"), 1, "disk is full")],
)
def test_a_fault_in_mid_line_loses_only_the_batch_in_flight(cli, quick, tmp_path, monkeypatch, fault, code, message):
    append, appended = files.append_line, []

    def failing(path, batch):
        appended.append(batch["samples"][0]["prompt_index"])
        if len(appended) == 3:
            path.write_bytes(path.read_bytes() + json.dumps(batch).encode()[:40])
            raise fault
        append(path, batch)

    monkeypatch.setattr(files, "append_line", failing)
    stopped = cli(*quick, "batch_size=2")
    assert stopped[0] == code and message in stopped[2]
    assert cli(*quick, "batch_size=2")[0] == 0
    assert appended == [0, 1, 2, 2, 3, 4, 5]
    assert texts(folder_of(*quick)) == unbroken(quick, tmp_path)


def test_a_run_killed_three_times_and_finished_by_rival_processes_equals_an_unbroken_one(quick, tmp_path):
    prompts = ["task.prompts=null", "task.prompt_set=extended", "task.max_prompts=40"]
    long = [*quick, *prompts, "batch_size=2", "method.steps=2"]
    part, rng = folder_of(*long) / "part.0-of-1.jsonl", random.Random(0)

    def stored():
        return part.read_bytes().count(b"\n") if part.exists() else 0

    for _ in range(3):
        process, goal = start(*long), stored() + rng.randint(1, 8)
        while stored() < goal and process.is_alive():
            time.sleep(0.005)
        process.kill()
        assert exit_code(process) == -9
    rivals = [start(*long), start(*long), start(*long, "shard=1/2")]
    assert list(map(exit_code, rivals)) == [0, 0, 0]
    assert texts(part.parent) == unbroken(long, tmp_path)
    assert not list(part.parent.glob("part.*"))


def test_running_out_of_memory_halves_the_batch_for_that_job_alone(cli, quick, tmp_path, monkeypatch):
    expected, generate, sizes = unbroken(quick, tmp_path), DAB.generate, []

    def hungry(self, engine, constraint, chains):
        sizes.append(len(chains))
        if len(chains) > 4 and self.weight > 1:
            raise torch.OutOfMemoryError
        return generate(self, engine, constraint, chains)

    monkeypatch.setattr(DAB, "generate", hungry)
    assert cli("-m", *quick, f"method.weight={configure(quick).method['weight']},1")[0] == 0
    assert sizes == [12, 6, *[2] * 6, 12]
    assert texts(folder_of(*quick)) == expected


def test_a_trace_holds_every_step_and_changes_no_text(quick, tmp_path):
    result = dabexp.run(*quick, trace=True)
    assert texts(result.folder) == unbroken(quick, tmp_path)
    for trace, text in zip(
        files.read_lines(result.folder / "trace.jsonl"), result.generations["continuation"], strict=True
    ):
        assert [step["bias_tokens"] is None for step in trace["steps"]] == [True, False, False]
        assert max(trace["steps"], key=lambda step: step["score"])["continuation"] == text


def test_a_folder_of_a_later_format_is_refused_by_name(cli, quick):
    path = dabexp.run(*quick).folder / "run.json"
    path.write_text(path.read_text().replace('"format": 1', '"format": 2'))
    code, _, err = cli(*quick)
    assert code == 1 and "Upgrade dabexp" in err


@pytest.mark.parametrize("method", ["best_of_n", "dab", "bolt"])
def test_flops_count_every_model_and_pass_whatever_the_cache_or_batch(quick, models, method):
    def flops(*words):
        folder = dabexp.run(*quick, f"method={method}", "force=true", *words).folder
        return json.loads((folder / "run.json").read_text())["flops"]

    vocabulary = Vocabulary(locate(models.gpt2))
    prompts = sum(len(vocabulary.context(prompt)) for prompt in PROMPTS)
    lm, classifier = 2 * 12 * 32**2 + 32 * len(vocabulary.tokenizer), 2 * (4 * 24**2 + 2 * 24 * 32)
    lm_passes, classifier_passes = {"best_of_n": (3, 3), "dab": (3, 5), "bolt": (5, 5)}[method]
    tokens = prompts + lm_passes * 12 * 5, classifier_passes * (2 * prompts + 12 * (6 + 2))
    assert flops() == flops("cache=static", "batch_size=2") == 2 * (lm * tokens[0] + classifier * tokens[1])


def test_auto_is_the_precision_that_the_cpu_computes_under_that_precisions_id(small, auto):
    words = [*small, "method.steps=2", "metrics.names=[perplexity]"]
    run = dabexp.run(*words, "precision=auto", "metrics.precision=auto")
    assert json.loads((run.folder / "run.json").read_text())["precision"] == auto
    assert run.folder == plan(configure([*words, f"precision={auto}"])).folder.path
    assert len(run.generations) == 12 and run.metrics["mean"].notna().all()
