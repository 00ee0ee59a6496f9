"""The plots, and the files that a report writes and removes."""

import itertools
import shutil
from pathlib import Path

import pandas as pd
import pytest
from hydra.utils import get_class
from stored import store_run

import dabexp
from dabexp.presets import shipped
from dabexp.reports import plots, quoted
from dabexp.reports.comparison import group_runs
from dabexp.reports.runs import find_runs
from dabexp.reports.styles import Style, styles_of


def figures(root):
    return [plots.figures(group) for group in group_runs(find_runs(root))]


def test_each_shipped_method_has_a_name_a_sentence_and_a_look_of_its_own():
    listings = [get_class(file["_target_"]).listing for file in shipped("method").values()]
    for key in ("title", "about", "colour", "marker"):
        assert len({getattr(listing, key) for listing in listings} - {None, ""}) == len(listings) > 5, key


def test_a_users_method_cannot_take_anothers_look():
    look = {"colour": "#0072b2", "marker": "o"}
    styles = styles_of({"a_copy": look, "dab": look} | {f"mine{at}": {} for at in range(16)})
    assert styles["dab"] == Style(**look) and len(set(styles.values())) == 18


def test_a_method_looks_the_same_in_every_plot(tmp_path):
    for length, methods in ((20, ["sample", "mine", "dab"]), (50, ["mine", "dab"])):
        for method in methods:
            store_run(tmp_path, method, 0.5, task={"length": length})
    looks = {
        (line.get_label(), line.get_marker(), line.get_color())
        for drawn in figures(tmp_path)
        for name in ("fluency", "cost")
        for line in drawn[name][0].axes[0].get_legend_handles_labels()[0]
    }
    assert sorted(name for name, _, _ in looks) == ["dab", "mine", "sample"]


def test_rows_are_named_by_what_sets_them_apart_and_labels_do_not_overlap(tmp_path):
    for steps, weight in ((1, 2), (5, 2), (9, 2), (5, 1), (5, 3)):
        store_run(tmp_path, "dab", 0.5, steps=steps, weight=weight)
    for rate in (0.1, 0.2):
        store_run(tmp_path, "bolt", 0.5, steps=8, rate=rate)
    store_run(tmp_path, "sample", 0.5, info={"lm_tokens": 0})
    (drawn,) = figures(tmp_path)
    assert "Not drawn, for lack of a figure: Sampling." in drawn["cost"][1] and "Not drawn" not in drawn["fluency"][1]
    labels = drawn["fluency"][0].axes[0].texts
    changed = {f"DAB ({change})" for change in ("steps=1", "steps=9", "weight=1", "weight=3")}
    assert {text.get_text() for text in labels} == {"Sampling", "0.1", "0.2", "DAB", *changed}
    assert [text.get_text() for text in drawn["fluency"][0].legends[0].texts] == ["BOLT, by rate"]
    boxes = [text.get_window_extent() for text in labels]
    assert not any(one.overlaps(other) for one, other in itertools.combinations(boxes, 2))


def test_a_label_keeps_off_a_line_and_an_ablation_names_only_its_changes(tmp_path):
    for rate, perplexity in ((0.1, 10), (0.2, 20), (0.3, 30)):
        store_run(tmp_path / "sweep", "bolt", 0.5, perplexity, rate=rate)
    axes = figures(tmp_path / "sweep")[0]["fluency"][0].axes[0]
    height = axes.transData.transform((10, 0.5))[1]
    (middle,) = (text for text in axes.texts if text.get_text() == "0.2")
    assert not middle.get_window_extent().containsy(height)
    for steps, weight in ((5, 2), (9, 2), (5, 1)):
        store_run(tmp_path / "ablation", "dab", 0.5, steps=steps, weight=weight)
    labels = figures(tmp_path / "ablation")[0]["fluency"][0].axes[0].texts
    assert {text.get_text() for text in labels} == {"DAB", "steps=9", "weight=1"}


def test_the_bars_of_many_methods_fit_a_page_and_their_points_are_named(tmp_path):
    for at in range(16):
        store_run(
            tmp_path, f"a method with a name of two lines {at}", 0.5, scored=["usable", "sound", "cola", "distinct_2"]
        )
    (drawn,) = figures(tmp_path)
    assert drawn["cost"][0].axes[0].texts[0].get_text().startswith("a method")
    figure, caption = drawn["bars"]
    assert figure.get_figheight() <= plots.PAGE_INCHES and caption.startswith("Usable, Sound, Perplexity and CoLA,")


def test_it_removes_its_own_stale_files_and_no_others(tmp_path):
    def plotted():
        return {path.name for path in tmp_path.glob("plots/*")}

    gone = [store_run(tmp_path, method, 0.5, info={"lm_tokens": 0}) for method in ("dab", "sample")]
    store_run(tmp_path, "dab", 0.5, task={"name": "other"})
    (tmp_path / "plots").mkdir()
    (tmp_path / "plots/mine.png").write_text("")
    dabexp.report(tmp_path)
    whole = plotted()
    assert sorted(name[-3:] for name in whole - {"mine.png"}) == ["pdf", "pdf", "png", "png"]
    dabexp.report(tmp_path, where={"task": "other"})
    assert plotted() == whole
    edited = next(tmp_path.glob("plots/*.pdf"))
    edited.write_text("edited")
    for folder in gone:
        shutil.rmtree(folder.path)
    dabexp.report(tmp_path)
    assert plotted() == {"mine.png", edited.name} and not list(tmp_path.glob("tables/sentiment*"))


def test_the_csv_leads_to_the_runs_and_the_latex_has_proper_names_and_optional_intervals(tmp_path):
    folders = [store_run(tmp_path, "best_of_n", 0.5, seed=seed) for seed in (0, 1)]
    for intervals in (True, False):
        dabexp.report(tmp_path, intervals=intervals)
        latex = next(tmp_path.glob("tables/sentiment-??????.tex")).read_text()
        assert "\nBest of N & " in latex and ("[0.4" in latex) == ("95" in latex) == intervals
    ids = set(pd.read_csv(tmp_path / "tables/sentiment.csv")["run_ids"])
    assert ids == {" ".join(folder.path.name for folder in folders)}


def test_quoted_figures_come_only_on_request_and_follow_the_table_that_asks(tmp_path):
    for seed, (table, about) in enumerate({"bench": {"quoted": "dexperts"}, "sentiment": {"quoted": "a slip"}}.items()):
        store_run(tmp_path, "dab", 0.5, seed=seed, scored=["usable", "external_accuracy"], table=table, about=about)
    with pytest.warns(match="about.quoted=a slip"):
        page = dabexp.report(tmp_path).read_text()
    assert page.index('id="bench-') < page.index("Liu et al.") < page.index('id="sentiment-') and "Pynadath" not in page
    bench, plain = ((tmp_path / f"tables/{name}.md").read_text() for name in ("bench", "sentiment"))
    assert "| Usable | External accuracy | Perplexity |" in bench and "| Usable | Perplexity |" in plain
    assert "| DExperts, to positive | 0.945 | 0.364 |" in bench and "one sample, with no cue" in bench
    assert "Liu et al." in (tmp_path / "tables/bench-quoted.tex").read_text() and "et al." not in plain
    assert "Pynadath" in dabexp.report(tmp_path, where={"table": "bench"}, quoted=["sentiment"]).read_text()
    for table in map(quoted.quoted_table, quoted.entries()):
        assert all(len(row) == len(table.header) for row in table.rows) and all(
            measure.about for measure in table.measures
        )


def test_one_wild_perplexity_is_named_and_does_not_set_the_scale(tmp_path):
    for method, perplexity in (("dab", 10), ("bolt", 30), ("cold", 20), ("mucola", 18962)):
        store_run(tmp_path, method, 0.5, perplexity)
    figure, caption = figures(tmp_path)[0]["fluency"]
    assert figure.axes[0].get_xlim()[1] < 100 and caption.endswith("Off the scale to the right: MuCoLA, at 18,962.")


def test_a_main_table_has_plots_however_small_it_is(tmp_path, monkeypatch):
    monkeypatch.setattr("dabexp.reports.sections.MOST_PLOTTED", 0)
    for table, about in (("main", {"rank": 1}), ("minor", {})):
        for method in ("dab", "sample"):
            store_run(tmp_path, method, 0.5, table=table, about=about)
    dabexp.report(tmp_path)
    assert {path.name.partition("-")[0] for path in tmp_path.glob("plots/*")} == {"main"}


def test_an_archive_stands_in_for_the_runs(cli, tmp_path):
    store_run(tmp_path / "loose", "dab", 0.5)
    archive = Path(shutil.make_archive(tmp_path / "results/runs", "zip", tmp_path / "loose"))
    assert dabexp.report(tmp_path / "results").read_text() == dabexp.report(tmp_path / "loose").read_text()
    archive.write_bytes(archive.read_bytes()[:200])
    code, _, err = cli("report")
    assert code == 1 and "runs.zip cannot be unpacked" in err
