"""The presets have their recorded values, in Python and on the command line, and what is stated wins over them."""

import json
import re
import subprocess
import sys
from dataclasses import asdict, replace
from pathlib import Path

import pytest
import yaml

from dabexp import UserError, presets
from dabexp.experiment.config.compose import configure
from dabexp.presets import Facts, resolve, shipped

DATA = Path(__file__).parent / "data"
# For each command, the settings that presets decide. Changing one changes the ids of those runs.
GOLDEN = json.loads((DATA / "presets.json").read_text())
MINE = "defaults: [dab, _self_]\nname: mine\nsteps: 3"
STUDIES = list(map(json.loads, (DATA.parents[1] / "results/tuning.jsonl").read_text().splitlines()))


def facts_from(words):
    """As a Python call would bring them."""
    stated = dict(word.split("=") for word in words)
    task, profile = stated["task"], stated.get("profile", "default")
    sentiment = "bundled:sentiment" if profile == "paper" else "bundled:sentiment3"
    name, label = {"sentiment": (sentiment, "positive"), "detoxification": ("bundled:toxicity", "non_toxic")}.get(
        task, (None, None)
    )
    return Facts(
        task=task,
        constraint="classifier" if name else "keywords",
        classifier=name,
        label=label,
        target=label if task == "sentiment" else None,
        model="gpt2",
        chat=stated.get("model.chat") == "true",
        profile=profile,
        tuned=stated.get("tuned") != "false",
    )


def decided(command):
    method = command.split()[0].removeprefix("method=")
    settings = resolve(method, facts_from(command.split()))
    return {key: one.value for key, one in settings.items() if one.rule and not key.startswith(("cue", "metrics"))}


def test_the_presets_have_their_recorded_values():
    assert len(GOLDEN) > 100
    assert {command: decided(command) for command in GOLDEN} == GOLDEN


@pytest.mark.parametrize("command", list(GOLDEN)[::13])
def test_the_command_line_gives_them_too(command):
    config = asdict(configure(command.split()))
    for key, value in GOLDEN[command].items():
        node, name = key.split(".")
        is_of_a_constraint = node in ("classifier", "keywords")
        if not is_of_a_constraint or config["constraint"]["kind"] == node:
            assert config["constraint" if is_of_a_constraint else node][name] == value, key


def test_what_is_stated_wins_and_may_be_added_or_deleted():
    words = ["task=detoxification", "constraint.threshold=null", "method.weight=1.0", "~method.top_k", "+method.mine=2"]
    config = configure([*words, "model.chat=true", "task.stop=length"])
    assert (config.constraint["threshold"], config.method["weight"], config.task.stop) == (None, 1.0, "length")
    assert config.method["mine"] == 2 and "top_k" not in config.method and config.method["weight_growth"] == 0.1


@pytest.mark.parametrize("study", STUDIES, ids=lambda study: f"{study['task']}-{study['method']}")
def test_the_presets_are_what_one_budget_of_tuning_chose(study):
    task, method, *budget = (word for word in study["words"] if word != "min_distinct_2=0")
    assert budget == next(other["words"][2:] for other in STUDIES if other["task"] == study["task"])
    assert len(study["trials"]) == 16
    # DAB's default for sentiment is tuned beyond this budget, so the table states the study's choice.
    is_stated = (study["task"], study["method"]) == ("sentiment", "dab")
    stated = shipped("experiment")["sentiment"]["grids"][-1].split()[2:] if is_stated else []
    settings = configure([task, method, *stated]).method
    assert study["chosen"].items() <= settings.items()


def test_the_plain_function_needs_neither_hydra_nor_torch():
    script = "import sys; from dabexp.presets import *; resolve('dab', Facts()); print(*sys.modules)"
    modules = subprocess.run([sys.executable, "-c", script], capture_output=True, text=True, check=True).stdout.split()
    assert "yaml" in modules and not {"hydra", "omegaconf", "torch", "pandas"} & set(modules)


def test_a_users_text_stays_text():
    facts = Facts(task="described", constraint="described", description="about ${HOME} and \\1", chat=True)
    assert resolve("search", facts)["cues"].value == ["{prompt} Make your answer about ${HOME} and \\1."]
    config = configure(["task=described", "method=prompt"], {"task.description": facts.description})
    assert config.method["instruction"] == "The following text is about ${HOME} and \\1."


@pytest.mark.parametrize(
    ("words", "said"),
    [
        ("method.weight task=keywords", "=1.2  # rule N of conf/presets/dab.yaml, when: {tuned: true, constraint: key"),
        ("method.weight task=keywords method.weight=3", "=3  # no preset"),
        ("method", 'method.proposal="gradient"  # the default'),
        (
            "task.length task=commongen model.chat=true",
            "=null  # rule N of conf/presets/common.yaml, when: {chat: true}",
        ),
        ("method.wieght", "Did you mean method.weight?"),
    ],
)
def test_why_names_the_rule(cli, words, said):
    code, out, err = cli("--why", *words.split())
    assert said in re.sub(r"rule \d+", "rule N", out + err) and code == ("wieght" in words)
    for number, file, when in re.findall(r"rule (\d+) of conf/presets/(\w+).yaml, when: (.*)", out):
        assert shipped("presets")[file][int(number) - 1]["when"] == yaml.safe_load(when)


@pytest.mark.parametrize(
    ("file", "rule", "said"),
    [
        ("dba", "{when: {}, set: {}}", "dba"),
        ("dab", "{when: {gaol: keywords}, set: {}}", "gaol"),
        ("dab", "{when: {goal: keyword}, set: {}}", "goal=keyword"),
        ("dab", "{if: {}, set: {}}", "`when`"),
        ("dab", "{when: {goal: function}, set: {wieght: 1}}", "wieght"),
        ("dab", "{when: {}, set: {schedule: '${lable}'}}", "lable"),
        ("common", "{when: {}, set: {task.sample: 1}}", "task.sample"),
        ("common", "{when: {}, set: {classifier.treshold: 1}}", "treshold"),
    ],
)
def test_a_misspelt_file_fact_or_key_is_an_error(monkeypatch, request, file, rule, said):
    monkeypatch.setitem(shipped("presets"), file, [yaml.safe_load(rule)])
    presets.rules.cache_clear()
    request.addfinalizer(presets.rules.cache_clear)
    with pytest.raises(UserError, match=said):
        configure()


def test_a_users_files_win_and_inherit_the_presets(tmp_path):
    for name, text in {"task/short": "defaults: [sentiment, _self_]\nlength: 7", "method/mine": MINE}.items():
        (tmp_path / name).parent.mkdir()
        (tmp_path / f"{name}.yaml").write_text(text)
    config = configure(["task=short", "method=mine", "model.chat=true", "method.top_k=9"], config_dir=str(tmp_path))
    assert (config.task.length, config.task.stop, config.method["steps"], config.method["top_k"]) == (7, "eos", 3, 9)
    assert configure(["task=keywords", "method=mine"], config_dir=str(tmp_path)).method["top_k"] == 4


@pytest.mark.parametrize("classifier", ["bundled:sentiment", "bundled:sentiment3", "mine"])
@pytest.mark.parametrize("tuned", [True, False])
def test_only_the_papers_profile_has_the_steer_that_leaks_its_spelling(classifier, tuned):
    facts = Facts(task="sentiment", constraint="classifier", classifier=classifier, model="gpt2", tuned=tuned)
    assert resolve("lm_steer", facts)["method.steer"].value == "bundled:sentiment_steer_cased"
    assert resolve("lm_steer", replace(facts, profile="paper"))["method.steer"].value == "bundled:sentiment_steer"


@pytest.mark.parametrize("constraint", ["classifier", "keywords", "combined", "described"])
@pytest.mark.parametrize("chat", [True, False])
def test_only_the_papers_profile_lets_dab_keep_broken_text(constraint, chat):
    facts = Facts(constraint=constraint, chat=chat, tuned=False)
    assert resolve("dab", facts)["method.max_perplexity_ratio"].value > 1
    assert ("method.max_repeats" in resolve("dab", facts)) == chat
    assert {"method.max_perplexity_ratio", "method.max_repeats"}.isdisjoint(
        resolve("dab", replace(facts, profile="paper"))
    )
