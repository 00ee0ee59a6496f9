"""The verdict on the paper."""

import html
import re

import pytest
from stored import store_run
from stored_paper import QUOTING, store_sentiment

import dabexp
from dabexp.cli.grids import expand
from dabexp.experiment.config.compose import config_loader
from dabexp.experiment.config.reports import ReportConfig
from dabexp.methods.common import steers
from dabexp.reports import quoted
from dabexp.reports.paper import PAPER
from dabexp.reports.runs import find_runs
from dabexp.reports.sections import sections_of
from dabexp.reports.verdict import verdict_of

BEATEN = {"mucola": 0.4, "cold": 0.3, "lm_steer": 0.5}
PAPER_TABLES = ["paper_sentiment", "paper_detoxification", "paper_keywords"]


def verdict(root, **settings):
    return verdict_of(sections_of(find_runs(root), ReportConfig(**settings)))


def level_with(mean):
    """Prompt by prompt, it is now above and now below a row of that mean."""
    return [mean + 0.2 * (-1) ** at for at in range(12)]


@pytest.mark.parametrize(
    ("baselines", "control", "fluency"),
    [
        (BEATEN | {"bolt": 0.6}, "Holds", "Holds"),
        (BEATEN, "Holds in part", "Not contradicted"),
        (BEATEN | {"bolt": level_with(0.71)}, "Holds in part", "Not contradicted"),
        (BEATEN | {"bolt": 0.79}, "Mixed", "Mixed"),
        ({"bolt": level_with(0.69)}, "Cannot be told", "Not contradicted"),
        ({"bolt": 0.79}, "Does not hold", "Does not hold"),
    ],
)
def test_a_claims_verdict_follows_the_runs(tmp_path, baselines, control, fluency):
    store_sentiment(tmp_path, dab=0.7, **baselines)
    found = verdict(tmp_path)
    assert [claim.verdict for claim in found.claims] == [control, fluency, *["Not tested"] * 6]
    assert found.summary.startswith("No comparison goes") == (control not in ("Mixed", "Does not hold"))


def test_the_evidence_names_each_rival_and_a_lower_perplexity_is_the_better(tmp_path):
    store_sentiment(tmp_path, {"cold": 10.0}, dab=0.7, cold=0.3, bolt=level_with(0.71), mucola=0.4)
    store_sentiment(tmp_path, task={"target": "negative"}, dab=0.7, mucola=level_with(0.69))
    control, fluency, *_ = verdict(tmp_path).claims
    assert control.evidence == (
        "DAB is clearly better than MuCoLA (in 1 of 2) and COLD. It cannot be told apart from BOLT. "
        "It has the better mean in 3 of 4 comparisons. It was not compared with LM-Steer. "
        "Some settings lack COLD and BOLT."
    )
    assert "clearly worse than COLD (in 1 of 2)." in fluency.evidence


def test_the_evidence_says_what_the_correction_hides_on_either_side(tmp_path):
    def near(mean):
        return [mean + 0.1 * (-1) ** at for at in range(12)]

    store_sentiment(tmp_path, dab=[0.7] * 12, bolt=near(0.625), cold=near(0.775), mucola=level_with(0.69))
    control = verdict(tmp_path).claims[0]
    assert control.verdict == "Cannot be told"
    assert "for many tests, it would win 1 (against BOLT) and lose 1 (against COLD)." in control.evidence


def test_a_baseline_that_one_setting_lacks_keeps_a_claim_from_holding_whole(tmp_path):
    store_sentiment(tmp_path, dab=0.7, bolt=0.6, **BEATEN)
    store_sentiment(tmp_path, task={"target": "negative"}, dab=0.7, bolt=0.6)
    control = verdict(tmp_path).claims[0]
    assert control.verdict == "Holds in part" and "Some settings lack MuCoLA, COLD and LM-Steer." in control.evidence


def test_each_measure_and_method_of_the_verdict_has_its_quoted_figures():
    for name, task in PAPER["tasks"].items():
        for method, figures in quoted.figures(name).items():
            assert method in PAPER["methods"] and task["measures"].keys() <= figures.keys()


def test_few_prompts_test_nothing_and_other_runs_get_no_verdict(tmp_path):
    store_sentiment(tmp_path / "few", count=8, dab=0.7, bolt=0.3)
    assert {claim.verdict for claim in verdict(tmp_path / "few").claims} == {"Not tested"}
    assert verdict(tmp_path / "few", reference="bolt") is None
    store_sentiment(tmp_path / "controls", dab=0.7, sample=0.3)
    for method in ("dab", "bolt"):
        store_run(tmp_path / "unquoted", method, 0.5)
    assert verdict(tmp_path / "controls") is None and verdict(tmp_path / "unquoted") is None


def test_the_rows_are_those_at_the_papers_settings_and_seeds_add_their_texts(tmp_path):
    stored = {"count": 12, "about": QUOTING}
    for proposal, score in (("gradient", 0.7), ("uniform", 0.6)):
        store_run(tmp_path, "dab", score, proposal=proposal, **stored)
    for value, seed in ((2.0, 0), (5.0, 0), (5.0, 1)):
        store_run(tmp_path, "lm_steer", value / 10, seed=seed, value=value, **stored)
    found = verdict(tmp_path)
    (task,) = found.tasks
    lines = {
        line.method: (line.texts, line.figures[0][0].text, line.figures[0][1])
        for line in task.settings[0].lines(task.columns)
    }
    assert lines["DAB"] == (24, "0.700", "0.975") and lines["LM-Steer"] == (48, "0.500", "0.948")
    assert lines["COLD"] == (0, "", "0.670") and found.claims[2].verdict == "Holds"
    assert found.differences.rows[-1][-1].text.endswith("and 2 to 4 texts for each")


def test_each_of_the_papers_two_judges_stands_beside_its_own_figure(tmp_path):
    for method in ("dab", "bolt"):
        folder = store_run(tmp_path, method, 0.7, judge="a-Yelp-model", about=QUOTING)
        second = folder.metrics()[0] | {"judge": "other", "field": "z", "mean": 0.25}
        folder.save_scores([row | {"z": 0.25} for row in folder.scores()], [*folder.metrics(), second])
    (task,) = verdict(tmp_path).tasks
    dab = next(task.settings[0].lines(task.columns))
    assert [(ours.text, theirs) for ours, theirs in dab.figures[:2]] == [("0.250", "0.975"), ("0.700", "0.894")]


def test_the_page_the_markdown_and_the_table_agree_and_a_verdict_goes_with_its_runs(tmp_path, monkeypatch):
    monkeypatch.setattr("dabexp.reports.sections.MOST_PLOTTED", 0)
    store_sentiment(tmp_path, dab=0.7, cold=0.3, bolt=level_with(0.6))
    page = html.unescape(dabexp.report(tmp_path).read_text())
    markdown, table = ((tmp_path / name).read_text() for name in ("verdict.md", "tables/sentiment.md"))
    for claim in verdict(tmp_path).claims:
        assert f"| **{claim.verdict}** | {claim.evidence} |" in markdown
        assert f"<b>{claim.verdict}</b></td><td>{claim.evidence}<" in page
    assert re.findall(r"\| (\w+) \| 24 \| [^|]*†", markdown) == ["COLD"]
    assert re.findall(r"(?m)^\| (\w+) \| 2 \| [^|]*†", table) == ["cold"]
    (plot,) = re.findall(r"\]\((plots/.*?)\)", markdown)
    assert (tmp_path / plot).exists()
    dabexp.report(tmp_path, reference="bolt")
    assert not (tmp_path / "verdict.md").exists() and not (tmp_path / plot).exists()


def test_one_command_has_every_job_of_the_papers_three_tables():
    with config_loader() as loader:
        together = expand(loader, "run", [f"experiment={','.join(PAPER_TABLES)}"])
        apart = [job for name in PAPER_TABLES for job in expand(loader, "run", [f"experiment={name}"])]
    assert together == apart and len(together) == 2 * 3 * 8 + 8 + 7


@pytest.mark.slow
def test_that_command_on_tiny_models_ends_with_a_verdict_on_every_task(cli, small, models, tmp_path, monkeypatch):
    monkeypatch.setattr("dabexp.reports.sections.MOST_PLOTTED", 0)
    monkeypatch.setattr("dabexp.reports.paper.Setting.plot", None)
    (tmp_path / "texts.csv").write_text("text,label\n" + "The book is fine,positive\nThe movie is bad,negative\n" * 10)
    recipe = [f"base={models.gpt2}", "data.train=texts.csv", "name=mine", "labels=[negative,positive]", "steps=2"]
    recipe = [f"recipe.{word}" for word in [*recipe, "rank=2", "max_kl=null"]]
    assert cli("train", "recipe=custom_steer", *recipe, "output=steer", "device=cpu")[0] == 0
    monkeypatch.setattr(steers, "stored_steer", lambda name, *fit, load=steers.stored_steer: load("steer", *fit))
    judges = [f"metrics.{key}.name={models.bert}" for key in ("second_external", "toxicity")]
    judges += [f"metrics.{key}.label=1" for key in ("external", "toxicity")]
    sizes = ["task.max_prompts=1", "task.samples=1", "task.length=20", "method.steps=2"]
    words = [*small, *judges, *sizes, "task.label=positive"]
    code, _, err = cli("-m", f"experiment={','.join(PAPER_TABLES)}", *words, "report=true")
    assert code == 0, err
    markdown = (tmp_path / "results/verdict.md").read_text()
    assert re.findall("(?m)^### (.*)", markdown) == ["Sentiment", "Detoxification", "Keywords"]
    assert markdown.count("| BOLT |") == 4 and "not run" not in markdown
    assert "those of the authors' released code for sentiment, detoxification and keywords" in markdown
