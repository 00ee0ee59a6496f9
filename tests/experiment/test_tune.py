"""`dabexp tune`."""

import json
import time

import pytest
from omegaconf import OmegaConf
from processes import exit_code, start

from dabexp.engine import classifier, language_model
from dabexp.experiment import tune as tuning
from dabexp.experiment.config.compose import SPACE, configure, instantiate
from dabexp.methods import Method
from dabexp.presets import Facts, resolve, section, shipped


@pytest.fixture
def tune(small, models):
    judges = [
        f"metrics.sound.name={models.multi_label}",
        "metrics.sound.label=odd",
        f"metrics.on_target.name={models.bert}",
    ]
    return ["tune", *small, *judges, "task=sentiment", "method=bolt", "method.steps=2", "trials=6"]


def test_it_survives_a_kill_and_writes_a_preset_that_a_run_can_name(cli, tune, small, tmp_path):
    process = start(*tune)
    while len(list(tmp_path.glob("results/tuning/runs/*/*/*/metrics.json"))) < 5 and process.is_alive():
        time.sleep(0.01)
    process.kill()
    assert exit_code(process) == -9
    finished = {path: path.stat().st_mtime_ns for path in tmp_path.glob("results/**/generations.jsonl")}
    resumed, unbroken = cli(*tune), cli(*tune, "results_dir=unbroken")
    assert resumed[0] == 0 and resumed[1].splitlines()[:-1] == unbroken[1].splitlines()[:-1]
    assert {path: path.stat().st_mtime_ns for path in finished} == finished
    preset = OmegaConf.load(tmp_path / "results/presets/bolt_sentiment.yaml").method
    assert preset.items() <= configure([*small, "preset=bolt_sentiment"]).method.items()
    assert cli("-m", *small, "method=bolt", "preset=bolt_sentiment", "seed=0,1")[0] == 0
    assert "method=bolt" in cli(*small, "method=dab", "preset=bolt_sentiment")[2]


def test_it_loads_no_judge_but_that_of_soundness(cli, tune, monkeypatch):
    loaded = set()
    for module, cached in (
        (classifier, classifier.load_classifier),
        (language_model, language_model.load_language_model),
    ):
        cached.cache_clear()
        load = module.load_weights
        monkeypatch.setattr(module, "load_weights", lambda *args, load=load: loaded.add(args[1].name) or load(*args))
    assert cli(*tune, "trials=2", "metrics.relevance.name=./absent")[0] == 0
    assert loaded == {"gpt2", "roberta", "multi_label"}  # the model, the constraint and `sound`


@pytest.mark.parametrize(("again", "chosen"), [(0.6, "best"), (0.1, "start")])
def test_a_winner_must_win_again(cli, tune, tmp_path, monkeypatch, again, chosen):
    def scripted(variants, settings, seed, title):
        value = 0.5 if settings["rate"] == 0.123 else again if seed else 0.6
        return tuning.Outcome(settings, value, 1, value)

    monkeypatch.setattr(tuning, "_try", scripted)
    (tmp_path / "method").mkdir()
    (tmp_path / "method/mine.yaml").write_text("defaults: [bolt, _self_]\nname: mine\nrate: 0.123\n")
    assert cli(*tune, "-cd", tmp_path, "method=mine", "name=x")[0] == 0
    assert (OmegaConf.load(tmp_path / "results/presets/x.yaml").method.rate == 0.123) == (chosen == "start")


def test_too_little_variety_loses_to_any_setting_with_enough(cli, tune, monkeypatch):
    outcomes, attempt = [], tuning._try
    monkeypatch.setattr(tuning, "_try", lambda *args: outcomes.append(attempt(*args)) or outcomes[-1])
    for noise in (0, 5):
        cli(
            *tune,
            "trials=1",
            "method.steps=1",
            f"method.initial_noise={noise}",
            "min_distinct_2=0.51",
            "task.length=12",
        )
    assert outcomes[0].value < 0 < outcomes[1].value == outcomes[1].usable


def test_every_method_with_settings_declares_a_space_whose_ends_are_valid(cli, tune):
    for name, stated in shipped("method").items():
        settings = {"_target_": stated["_target_"]} | section(resolve(name, Facts(task="sentiment")), "method")
        assert (SPACE in stated) == (name != "greedy")
        for space in stated.get(SPACE, {}).values():
            for end, at in (("low", 0), ("high", -1)):
                ends = {key: bounds[at] if isinstance(bounds, list) else bounds[end] for key, bounds in space.items()}
                instantiate(settings | ends, Method, "method")
    assert "nothing to tune" in cli(*tune[:-3], "method=greedy")[2]


def test_the_study_knows_the_start_and_every_other_prompt_has_a_cue(cli, tune, tmp_path, monkeypatch):
    studies, create = [], tuning.optuna.create_study
    monkeypatch.setattr(tuning.optuna, "create_study", lambda **own: studies.append(create(**own)) or studies[-1])
    assert cli(*tune[:-3], "method=sample", "task.target=negative", "trials=2")[0] == 0
    first, _ = studies[0].trials
    assert (first.params["temperature"], first.params["top_k"]) == (1.0, 50) and first.value is not None
    cue = json.loads(next(tmp_path.glob("results/tuning/runs/*/*/*/run.json")).read_text())["settings"]["task"]["cue"]
    assert all(cue[::4]) and cue[::2] == cue[1::2] and not any(cue[2::4]) and len(cue) == 36
