"""Modules of `evaluate` as metrics. All are local scripts, so nothing is downloaded."""

import json

import evaluate
import pytest

import dabexp
from dabexp.errors import UserError
from dabexp.metrics.base import Text, compute
from dabexp.metrics.evaluate_module import EvaluateModule, ModuleSettings
from dabexp.tasks import Unit

SCRIPT = """
import datasets
import evaluate

TEXT = datasets.Value("string")

class {name}(evaluate.Metric):
    def _info(self):
        return evaluate.MetricInfo(description="", citation="", features=datasets.Features({features}))

    def _compute(self, {arguments}):
        return {result}
"""
LETTERS = {
    "name": "Letters",
    "features": "{'data': TEXT}",
    "arguments": "data, letter='a'",
    "result": "{'counts': [text.count(letter) for text in data], 'total': ''.join(data).count(letter), 'note': 'x'}",
}
MATCH = {
    "name": "Match",
    "features": "{'predictions': TEXT, 'references': datasets.List(TEXT)}",
    "arguments": "predictions, references",
    "result": "sum(text in wanted for text, wanted in zip(predictions, references)) / len(predictions)",
}
TEXTS = [
    Text("A", " banana", 0, references=("pear", "banana")),
    Text("B", " bob", 1, references=("rob",)),
    Text("C", " a", 2),
    Text("A", " ", 0, references=("pear", "banana")),
]
UNITS = [Unit(at, None, text.prompt, (), "", references=text.references) for at, text in enumerate(TEXTS[:3])]


@pytest.fixture
def script(tmp_path, monkeypatch):
    monkeypatch.setattr("evaluate.config.HF_METRICS_CACHE", tmp_path / "cache")

    def write(module, **changes):
        path = tmp_path / f"{module['name'].lower()}.py"
        path.write_text(SCRIPT.format(**module | changes))
        return str(path)

    return write


def metric(path, units=UNITS, **settings):
    return EvaluateModule(ModuleSettings(path, **settings), units)


def test_a_list_or_a_single_figure_gives_each_text_its_value(script):
    path = script(LETTERS)
    assert compute(metric(path), TEXTS) == {"letters.counts": [3, 0, 1, None]}
    both = metric(path, outputs=["counts", "total"], arguments={"letter": "b"})
    assert compute(both, TEXTS) == dict.fromkeys(["letters.counts", "letters.total"], [1, 2, 0, None])  # noqa: RUF024
    assert compute(metric(path, inputs={"data": "text"}, arguments={"letter": "A"}), TEXTS[:2])["letters.counts"] == [
        1,
        0,
    ]
    assert compute(metric(script(MATCH)), TEXTS) == {"match.score": [1, 0, None, None]}


def test_an_edit_or_another_setting_makes_another_column(script):
    def field(path, **settings):
        return metric(path, **settings).field("letters.counts")

    first = field(path := script(LETTERS))
    assert field(path) == first != field(path, arguments={"letter": "b"})
    assert field(script(LETTERS, arguments="data, letter='z'")) != first


@pytest.mark.parametrize(
    ("module", "settings", "message"),
    [
        (LETTERS, {"outputs": ["count"]}, "counts"),
        (LETTERS, {"arguments": {"leter": "b"}}, "failed: TypeError.*leter"),
        (LETTERS, {"inputs": {"data": "reply"}}, "continuation"),
        (LETTERS | {"features": "{'essays': TEXT}"}, {}, "inputs: {essays: continuation}"),
        (LETTERS | {"result": "{'note': 'x'}"}, {}, "returns no number"),
        (MATCH, {"units": UNITS[2:]}, "column `references`"),
        (MATCH | {"features": "{'predictions': TEXT, 'references': TEXT}"}, {}, "one reference, and a row has 2"),
    ],
)
def test_what_does_not_fit_is_refused_before_any_text_is_written(script, module, settings, message):
    with pytest.raises(UserError, match=message):
        metric(script(module), **settings)


def test_a_path_that_does_not_exist_is_not_looked_for_on_the_hub(forbid):
    forbid("evaluate.load")
    with pytest.raises(UserError, match=r"no evaluate module at \./absent"):
        metric("./absent")


def test_it_is_a_column_of_a_run_and_of_its_table(cli, small, script, tmp_path):
    script(LETTERS)
    stated = "metrics.add=[{evaluate:letters.py,outputs:[total],lower_is_better:true}]"
    code, _, err = cli(*small, "method=sample", "metrics.names=[evaluate:letters.py]", stated, "report=true")
    assert code == 0, err
    (folder,) = tmp_path.glob("results/runs/*/*/*")
    texts = [json.loads(line)["continuation"] for line in (folder / "generations.jsonl").read_text().splitlines()]
    mean = pytest.approx("".join(texts).count("a") / len(texts))
    entries = json.loads((folder / "metrics.json").read_text())["metrics"]
    found = [(entry["name"], entry["mean"], entry["lower_is_better"]) for entry in entries]
    assert found == [("letters.counts", mean, False), ("letters.total", mean, True)] and entries[0]["mean"] > 0
    assert "| letters.counts | letters.total |" in (tmp_path / "results/tables/sentiment.md").read_text()


def test_generate_takes_a_name_settings_or_a_loaded_module(models, script):
    path = script(LETTERS, arguments="data, letter='e'")
    total = {"evaluate": evaluate.load(path), "outputs": ["total"]}
    for named in (f"evaluate:{path}", evaluate.load(path)):
        rows = dabexp.Model.load(models.gpt2).generate("The book", method="sample", metrics=[named, total], length=40)
        expected = [text.count("e") for text in rows["continuation"]]
        assert list(rows["letters.counts"]) == list(rows["letters.total"]) == expected and any(expected)
