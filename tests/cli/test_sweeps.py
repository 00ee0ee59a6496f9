import json
import os
import re
import shutil
import subprocess
import sys
from pathlib import Path

import pandas as pd
import processes
import pytest
from joblib.externals.loky import get_reusable_executor
from wandb.proto import wandb_internal_pb2

from dabexp.checkpoints import Checkpoint
from dabexp.cli.grids import expand
from dabexp.cli.launchers import claim_seat
from dabexp.engine import language_model
from dabexp.experiment.config.compose import compose, config_loader

EXAMPLE = Path(__file__).parents[2] / "docs/example"


@pytest.fixture
def launch(cli, small, monkeypatch):
    """Sweeps with the example's method at hand. joblib keeps its workers from one sweep to the next."""
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield lambda launcher, *words: cli("-cd", EXAMPLE, "-m", *small, f"hydra/launcher={launcher}", *words)
    get_reusable_executor(reuse=True).shutdown()
    sys.modules.pop("rerank", None)


@pytest.mark.slow
def test_every_launcher_gives_the_same_table_with_a_users_own_method_and_names_a_failed_job(launch, models, tmp_path):
    def table(launcher, *words):
        code, _, err = launch(launcher, *words, "report=true", f"results_dir={tmp_path / launcher}")
        assert code == 0, err
        return pd.read_csv(tmp_path / launcher / "tables/sentiment.csv").drop(columns="seconds")

    workers, both = "hydra.launcher.n_jobs=2", "method=dab,rerank"
    expected = table("basic", both)
    assert set(expected["method"]) == {"dab", "rerank"}
    # submitit starts a process for each job, so it gets one of them.
    shutil.copytree(tmp_path / "basic/runs/sentiment/dab", tmp_path / "submitit_local/runs/sentiment/dab")
    for found in (table("joblib", both, workers), table("submitit_local", "method=rerank")):
        pd.testing.assert_frame_equal(found, expected, rtol=1e-4, atol=1e-6)

    broken = shutil.copytree(models.gpt2, tmp_path / "broken")
    (broken / "model.safetensors").unlink()
    code, _, err = launch("joblib", workers, "method=greedy", "metrics=none", f"model.name={broken},{models.gpt2}")
    assert code == 1 and "Traceback" not in err
    assert f"model.name={broken}: The model 'broken' does not load" in err
    assert len(list(tmp_path.glob("results/runs/*/*/*/generations.jsonl"))) == 1


def test_a_failed_job_is_named_and_stops_no_other(cli, small, tmp_path, monkeypatch):
    monkeypatch.setattr("dabexp.methods.controls.Greedy.generate", lambda *args: 1 / 0)
    code, out, err = cli("-m", *small, "method=greedy,sample", "task.length=0,5")
    assert code == 1 and "3 of 4 jobs failed" in err and "sample on sentiment" in out
    assert "task.length=5 method=greedy: ZeroDivisionError" in err
    summary = err.partition("jobs failed.")[2]
    assert "task.length=0 method=greedy,\n  task.length=0 method=sample: " in summary  # one cause, given once
    assert len(list(tmp_path.glob("results/runs/*/*/*/metrics.json"))) == 1


def test_a_sweep_loads_each_model_once(cli, small, monkeypatch):
    language_model.load_language_model.cache_clear()
    loaded, load = [], language_model.load_weights
    monkeypatch.setattr(language_model, "load_weights", lambda *args: loaded.append(args[1].name) or load(*args))
    assert cli("-m", *small, "method=greedy,sample", "seed=0,1")[0] == 0
    assert loaded == ["gpt2", "llama"]


def test_a_dry_run_lists_what_is_done_and_does_nothing(cli, small, forbid, tmp_path):
    cli(*small, "method=greedy")
    cli(*small, "method=sample", "shard=0/2")
    forbid("dabexp.experiment.run.run_job")
    code, out, _ = cli("-m", *small, "method=greedy,sample,dab", "dry_run=true")
    lines = re.findall(r"(?m)^(method=\w+).* [0-9a-f]{12} (.*)", out)
    rows = {name: " ".join(after_id.split()[:-1]) for name, after_id in lines}
    assert code == 0 and "minutes" in out
    assert rows == {"method=greedy": "done 0 0", "method=sample": "partly done 6 36", "method=dab": "new 12 720"}
    assert not (tmp_path / "results/runs/sentiment/dab").exists()


def test_a_dry_run_names_the_model_that_writes_and_the_others_that_download(cli, small, models, monkeypatch):
    judge = Checkpoint("someone/judge", "someone/judge", "0", local=False)
    adapter = Checkpoint("bundled:cola", "cola", "1", local=True, base=judge)
    monkeypatch.setattr("dabexp.methods.controls.Greedy.checkpoints", lambda self: [adapter])
    out = " ".join(cli(*small, "method=greedy", "dry_run=true")[1].split())
    assert "written by gpt2. Steering and scoring also need someone/judge." in out


def test_a_miss_gets_advice_that_fits_its_method_and_in_a_sweep_only_a_count(cli, small):
    words = [*small, "metrics=none", "constraint.threshold=99"]
    assert "Try another method, or a greater length" in cli(*words, "method=greedy")[1]
    assert "or more method.steps" in cli(*words, "method=best_of_n", "method.steps=1")[1]
    swept = cli("-m", *words, "method=greedy,best_of_n", "method.steps=1")[1]
    assert swept.count("texts missed the constraint.") == 2 and "Try" not in swept


@pytest.mark.parametrize(("name", "is_warned"), [("gpt2", True), ("gpt2-large", False)])
def test_the_papers_profile_warns_on_a_model_that_is_not_the_papers(cli, small, models, monkeypatch, name, is_warned):
    on_hub = Checkpoint(f"openai-community/{name}", models.gpt2, "0", local=False)
    monkeypatch.setattr("dabexp.experiment.job.located", lambda config: on_hub)
    assert ("gibberish" in cli(*small, "profile=paper", "dry_run=true")[2]) == is_warned
    assert "gibberish" not in cli(*small, "dry_run=true")[2]


def test_an_experiment_sweeps_and_the_command_line_narrows_it(cli, small):
    words = ["-m", "experiment=paper_sentiment", *small, "metrics=none", "dry_run=true"]
    assert "2 jobs" in cli(*words, "method=dab")[1]  # both targets, at the one length given


def jobs(*words):
    with config_loader() as loader:
        return [set(job) - {words[0]} for job in expand(loader, "run", words)]


def test_grids_add_up_a_typed_method_picks_among_them_and_a_typed_key_replaces_theirs(cli):
    grids = "grids=['method=dab method.weight=1,2','method=bolt,dab','method=bolt']"
    weighted = [{"method=dab", f"method.weight={weight}"} for weight in (1, 2)]
    uncued = {"task.cue=null"}  # as BOLT reads none
    assert jobs(grids) == [job | uncued for job in (*weighted, {"method=bolt"}, {"method=dab"})]
    assert jobs(grids, "method=bolt,cold", "seed=0,1") == [{"method=bolt", f"seed={seed}"} for seed in (0, 1)]
    assert jobs(grids, "method=dab", "method.weight=2") == weighted[1:]
    for words, message in (([grids, "method=cold"], "has method=cold"), (['grids=["prompt=\'a"]'], "No closing")):
        code, _, err = cli("-m", *words)
        assert code == 1 and message in err


@pytest.mark.parametrize(
    ("methods", "is_evened"),
    [
        ("search,mask,ask_again", False),
        ("sample,bolt", False),
        ("search,unknown", False),
        ("mask,sample", True),
        ("search,dab", True),
        ("dab,sample", True),
    ],
)
def test_methods_keep_their_default_cue_only_where_all_have_the_same(methods, is_evened):
    assert {"task.cue=null" in job for job in jobs("task=sentiment", f"method={methods}")} == {is_evened}


def test_a_key_of_one_experiments_method_is_left_out_of_the_other_experiments(caplog):
    words = ["experiment=paper_sentiment,paper_keywords", "method=dab,lm_steer", "method.steer=mine"]
    found = {("method=lm_steer" in job, "method.steer=mine" in job) for job in jobs(*words)}
    assert found == {(True, True), (False, False)} and caplog.text.count("applies only to") == 1


def test_workers_on_one_machine_take_different_seats(tmp_path):
    seats = [claim_seat.__wrapped__(str(tmp_path)) for _ in range(3)]
    assert [seat for seat, _ in seats] == [0, 1, 2]
    seats[1][1].release()
    assert claim_seat(str(tmp_path))[0] == claim_seat(str(tmp_path))[0] == 1


def test_the_slurm_launcher_requeues():
    with config_loader() as loader:
        launcher = compose(loader, "run", ["hydra/launcher=slurm"], sweep=True).hydra.launcher
    assert launcher._target_.endswith("SlurmLauncher") and launcher.max_num_timeout > 0


def wandb_records(path):
    data, at, pending = (path.read_bytes(), 7, b"")  # a LevelDB log: 32 KiB blocks of 7-byte headers and fragments
    while at + 7 <= len(data):
        if (left := 32768 - at % 32768) < 7:
            at += left
            continue
        size, kind = int.from_bytes(data[at + 4 : at + 6], "little"), data[at + 6]
        pending, at = pending + data[at + 7 : at + 7 + size], at + 7 + size
        if kind in (1, 4):
            yield wandb_internal_pb2.Record.FromString(pending)
            pending = b""


def test_wandb_gets_one_run_a_job_with_the_failed_one_marked(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    sweep = ["-m", *small, "method=sample", "method.top_k=5,0,9", "logger=wandb", "logger.mode=offline"]
    homes = {f"WANDB_{name}_DIR": str(tmp_path / name) for name in ("DATA", "CACHE", "CONFIG")}
    code, _, err = processes.run(*sweep, WANDB_ERROR_REPORTING="false", **homes)
    assert code == 1 and "method.top_k=0" in err.splitlines()[-1]
    found = {}
    for path in tmp_path.glob("results/wandb/offline-run-*/*.wandb"):
        records = list(wandb_records(path))
        config = {item.key: json.loads(item.value_json) for record in records for item in record.run.config.update}
        logged = {item.key or item.nested_key[0] for record in records for item in record.history.item}
        (code,) = (record.exit.exit_code for record in records if record.HasField("exit"))
        found[config["method"]["top_k"]] = code, {"external_score", "samples", "cost/lm_tokens"} <= logged
    assert found == {5: (0, True), 0: (1, False), 9: (0, True)}


def test_a_key_applies_to_the_methods_that_have_it(cli, small, tmp_path):
    code, _, err = cli("-m", *small, "metrics=none", "method=dab,sample", "method.steps=2,3")
    assert code == 0 and "method.steps applies only to dab" in err
    assert [len(list(tmp_path.glob(f"results/runs/*/{name}/*"))) for name in ("dab", "sample")] == [2, 1]
    assert cli("-m", *small, "method=bolt,cold", "method.rate=0.1", "dry_run=true")[0] == 0
    assert "no option method.rate" in cli("-m", *small, "method=dab,sample", "method.rate=0.1")[2]


def test_hydras_optuna_sweeper_finds_the_best_of_its_trials(small, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    search = ["hydra/sweeper=optuna", "hydra.sweeper.n_trials=4", "hydra.sweeper.n_jobs=1", "objective=perplexity"]
    job = ["method=sample", "method.temperature=interval(0.1,3)", "task.prompts=['Well, then',Hi]", "report=true"]
    if not (plugin := Path(sys.prefix, "sweeper")).exists():
        pytest.skip("`make install` puts Hydra's sweeper, and its old Optuna, there")
    command = [sys.executable, "-m", "dabexp", "-m", *small, *search, *job]
    done = subprocess.run(command, capture_output=True, text=True, env=os.environ | {"PYTHONPATH": str(plugin)})
    assert done.returncode == 0, done.stderr
    out = done.stdout
    rows = pd.read_csv(tmp_path / "results/tables/sentiment.csv").query("metric == 'perplexity'")
    assert len(rows) == 4 and float(out.split("best_value: ")[1].split()[0]) == pytest.approx(rows["mean"].min())


def test_hydras_internals_are_imported_in_one_place():
    sources = Path(__file__).parents[2].glob("src/**/*.py")
    assert [path.name for path in sources if "hydra._internal" in path.read_text()] == ["launchers.py"]
