"""Methods, constraints and metrics from outside the package, and the ids of their runs."""

import json
import shutil
import subprocess
import sys
import types
from pathlib import Path

import pandas as pd
import pytest
import transformers
from tiny import CHAT

import dabexp
from dabexp.experiment.config.compose import configure
from dabexp.experiment.job import plan

EXAMPLE = Path(__file__).parents[2] / "docs/example"
OWN = ["method=rerank", "constraint=short_words", "metrics=with_word_length"]
METHOD = """
from dataclasses import dataclass
from dabexp.methods import Method, Samples
from dabexp.methods.common.samplers import greedy

@dataclass(kw_only=True)
class Mine(Method):
    source: str = "a"

    def generate(self, engine, constraint, chains):
        samples = Samples.of(engine.decode(chains, greedy), constraint)
        {extra}
        return samples
"""


@pytest.fixture(autouse=True)
def mine(tmp_path, monkeypatch):
    """A copy of the example, whose modules are forgotten afterwards."""
    folder = shutil.copytree(EXAMPLE, tmp_path / "mine")
    monkeypatch.setattr(sys, "path", [str(folder), *sys.path])
    monkeypatch.setattr(sys, "dont_write_bytecode", True)
    forget(folder)
    yield folder
    forget(folder)


def forget(folder):
    for path in folder.glob("*.py"):
        sys.modules.pop(path.stem, None)


def write_method(folder, extra="pass", more=""):
    (folder / "own.py").write_text(METHOD.format(extra=extra) + more)
    (folder / "method/own.yaml").write_text("_target_: own.Mine\nname: own\nsource: a\n")
    forget(folder)


def id_of(mine, *words):
    return plan(configure(words, config_dir=mine)).folder.path.name


def test_the_example_goes_through_a_sweep_and_a_report_that_cannot_import_it(cli, small, mine, tmp_path):
    code, out, err = cli("-cd", mine, "-m", *small, *OWN, "method=best_of_n,rerank,dab", "constraint.letters=3")
    assert code == 0 and "Skipping method=dab" in err and "rerank" in out
    shutil.rmtree(mine)
    subprocess.run([sys.executable, "-m", "dabexp", "report"], cwd=tmp_path, check=True, capture_output=True)
    assert "| Word length |" in (tmp_path / "results/tables/sentiment.md").read_text()
    rows = pd.read_csv(tmp_path / "results/tables/sentiment.csv").query("metric == 'word_length'")
    assert list(rows["method"]) == ["best_of_n", "rerank"]
    assert list(rows["best"]) == list(rows["mean"].round(2) == rows["mean"].round(2).min())


def test_an_edit_makes_a_new_run_or_a_new_column(small, mine):
    def run():
        return dabexp.run(*small, *OWN, "metrics.names=[]", config_dir=mine)

    def edit(name):
        (mine / name).write_text((mine / name).read_text() + "# edited\n")

    first = run()
    edit("word_length.py")
    assert run().folder == first.folder and list(run().metrics["name"]) == ["word_length"] * 2
    edit("short_words.py")
    second = run()
    edit("rerank.py")
    assert len({first.folder, second.folder, run().folder}) == 3


def test_runs_that_can_differ_never_share_an_id(small, mine, models):
    (mine / "helper.py").write_text("def rule(prompt, text): return True\ndef other(prompt, text): return False\n")
    write_method(mine, more="from helper import rule\nclass Other(Mine): ...\n")
    base = [*small, "metrics=none", "method=own"]
    reward = [f"constraint.name={models.reward}", "constraint.label=null"]
    changes = [[], ["method.source=b"], ["method._target_=own.Other"], reward, [*reward, "constraint.chat=true"]]
    changes += [["constraint=function", f"constraint.name=helper.{name}"] for name in ("rule", "other")]
    ids = [id_of(mine, *base, *change) for change in changes]
    (mine / "helper.py").write_text((mine / "helper.py").read_text() + "# edited\n")
    assert len({*ids, id_of(mine, *base)}) == len(changes) + 1


def test_a_class_from_a_notebook_is_identified_by_its_code(small, mine, monkeypatch):
    write_method(mine)

    def defined(extra):
        monkeypatch.setitem(sys.modules, "cell", types.ModuleType("cell"))
        exec(METHOD.format(extra=extra), vars(sys.modules["cell"]))
        return dabexp.run(*small, "metrics=none", "method=own", "method._target_=cell.Mine", config_dir=mine).folder

    assert defined("samples.steps += 1") == defined("samples.steps += 1") != defined("samples.steps += 2")


def test_a_templates_date_is_part_of_the_id_as_are_its_options(small, mine, models, tmp_path):
    dated = shutil.copytree(models.gpt2, tmp_path / "dated")
    template = "{{ strftime_now('%Y') }}{{ mood }}" + CHAT
    transformers.AutoTokenizer.from_pretrained(dated, chat_template=template).save_pretrained(dated)
    chat = [*small, "metrics=none", "model.chat=true"]
    assert id_of(mine, *chat) == id_of(mine, *chat, "model.date=1999-01-01")
    changes = [
        ["model.date=2025-01-01"],
        ["model.date=1999-01-01"],
        ["model.date=2025-01-01", "model.template={mood:glad}"],
    ]
    jobs = [plan(configure([*chat, f"model.name={dated}", *change])) for change in changes]
    assert [job.vocabulary.spell(job.context(job.units[0])).split("[")[0] for job in jobs] == [
        "2025",
        "1999",
        "2025glad",
    ]
    assert len({job.folder.path for job in jobs}) == 3


def test_a_users_exception_names_its_line_and_its_run_leaves_the_tables(cli, small, mine, tmp_path):
    write_method(mine, "1 / (next(iter(chains)).prompt != 'Hi')")
    cli(*small, "method=greedy", "metrics=none")
    code, _, err = cli("-cd", mine, *small, "method=own", "metrics=none", "batch_size=2")
    assert code == 1 and "ZeroDivisionError" in err and "own.py, line 12" in err and "Traceback" not in err
    assert len(next(tmp_path.glob("results/runs/*/own/*/part.*")).read_text().splitlines()) == 2
    cli("report")
    assert set(pd.read_csv(tmp_path / "results/tables/sentiment.csv")["method"]) == {"greedy"}
    (mine / "word_length.py").write_text((mine / "word_length.py").read_text().replace(".split()", ".splat()"))
    code, _, err = cli(
        "-cd", mine, "-m", *small, "method=greedy,sample", "metrics=none", "metrics.add=[word_length.WordLength]"
    )
    assert code == 1 and "word_length.py, line 14" in err.partition("jobs failed")[2]


def test_a_tally_may_be_missing_from_a_batch_and_a_score_may_be_no_number(small, mine):
    write_method(mine, "samples.counts[next(iter(chains)).prompt] = 1; samples.scores /= 0")
    result = dabexp.run(*small, "method=own", "metrics=none", "batch_size=2", "trace=true", config_dir=mine)
    assert json.loads((result.folder / "run.json").read_text())["Hi"] == 1
    assert result.generations["constraint_score"].isna().all()
    assert not any("Infinity" in path.read_text() for path in result.folder.glob("*.json*"))
    dabexp.report(result.folder.parents[3])


def test_any_method_can_have_something_trained_once(small, mine, tmp_path, monkeypatch):
    monkeypatch.setattr("huggingface_hub.cached_assets_path", lambda *names: tmp_path / "cache")
    (tmp_path / "cache").mkdir()
    (tmp_path / "texts.csv").write_text("text,label\n" + "a,0\nb,1\n" * 30)
    recipe = {"name": "count", "labels": ["a", "b"], "data": {"train": str(tmp_path / "texts.csv")}}
    more = f"""
    def order(self, trainer, model):
        self.trained = trainer({recipe}, model, fit)

    def stands_for(self):
        return {{"trained": self.trained.checkpoint}}

FITTED = []

def fit(model, recipe, examples, folder, device, seed):
    FITTED.append(model.name)
    (folder / "rows").write_text(str(len(examples[0])))
    return {{}}
"""
    write_method(mine, "samples.steps += int((self.trained.folder(engine.device) / 'rows').read_text())", more)
    for seed in (0, 1):
        steps = dabexp.run(*small, "method=own", "metrics=none", seed=seed, config_dir=mine).generations["steps"]
        assert set(steps) == {55}
    assert sys.modules["own"].FITTED == ["gpt2"]
