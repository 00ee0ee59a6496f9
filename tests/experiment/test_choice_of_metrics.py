"""Which metrics a run gets."""

import pytest
import torch

from dabexp.constraints.base import Unconstrained
from dabexp.experiment.config.compose import checked, compose, config_loader, configure
from dabexp.experiment.config.schema import RunConfig, ScoreConfig
from dabexp.experiment.metrics import choose_metrics
from dabexp.metrics.base import Scene, Text, compute
from dabexp.metrics.checkers import Checked, KeepsRules
from dabexp.tasks import Unit

UNIT = Unit(0, None, "Hi", (), "")


@pytest.mark.parametrize("words", [["input=a.csv"], ["input=a.csv", "metrics=paper"], ["metrics=paper"]])
def test_names_means_just_those_metrics(words, forbid):
    def configured(*more):
        root, schema = ("score", ScoreConfig) if "input=a.csv" in words else ("run", RunConfig)
        with config_loader() as loader:
            return checked(compose(loader, root, [*words, *["model.chat=false"] * (root == "run"), *more]), schema)

    forbid("dabexp.checkpoints._hub_commit")
    (metric,) = choose_metrics(configured("metrics.names=[distinct_1]"), None, [UNIT], torch.device("cpu"))
    assert "distinct_1" in metric.kinds and not metric.checkpoints()
    assert configured().metrics.add == ["perplexity_full"]
    assert configured("metrics.perplexity.name=null").metrics.add == []


def test_passes_is_the_plain_check_where_prompts_bring_rules_and_no_checker():
    unit = Unit(0, None, "Hi", (), "", rules='{"count": {"unit": "words", "max": 2}}')
    (metric,) = choose_metrics(configure(["metrics.names=[passes]"]), None, [unit], torch.device("cpu"))
    texts = [Text("Hi", "Hello", 0, satisfied=True), Text("Hi", "Hello to you", 0, satisfied=False)]
    assert compute(metric, texts) == {"passes": [1, 0]}


def test_passes_is_scored_under_any_constraint_but_only_if_it_is_named():
    def kinds(*words):
        config = configure(["model.chat=false", *words])
        scene = Scene(config.metrics, config.task, Unconstrained(), [UNIT], None, False, (torch.device("cpu"), None))
        return KeepsRules.builders(scene)

    assert kinds("metrics.names=[passes]") == kinds("metrics.add=[passes]") == [KeepsRules] and not kinds()


def test_the_blank_text_of_a_refused_row_fails_and_stays_in_the_denominator():
    assert compute(Checked("schemas", ['{"schema": {}}']), [Text("Hi", "1", 0), Text("Hi", "", 0)]) == {
        "passes": [1, 0]
    }
