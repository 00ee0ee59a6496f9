import shutil
import subprocess
import sys
from html.parser import HTMLParser

import pandas as pd
import pytest
from markdown_it import MarkdownIt
from rich.console import Console
from stored import store_run

import dabexp
from dabexp import files
from dabexp.reports import terminal
from dabexp.reports.tables import Cell, Table

HOSTILE = r"=1+1 <script>alert(1)</script> a|b 5% _x_ [bold] *y* $z^$ \input{a} & #1 `c` Zürich 東京"


class Page(HTMLParser):
    def __init__(self, html):
        super().__init__()
        self.tags, self.text = [], ""
        self.feed(html)

    def handle_starttag(self, tag, attributes):
        self.tags.append((tag, dict(attributes)))

    def handle_data(self, data):
        self.text += data


@pytest.fixture
def root(tmp_path):
    return tmp_path / "results"


def table(root, metric="external_score", name="sentiment"):
    return pd.read_csv(root / f"tables/{name}.csv").query("metric == @metric")


def test_seeds_pool_settings_become_columns_and_the_best_is_bold(cli, root):
    for seed, score in enumerate((0.6, 0.7)):
        store_run(root, "dab", score, 30, seed, weight=1.0, steps=10)
    store_run(root, "dab", 0.5, 40, weight=2.0, steps=10)
    store_run(root, "sample", 0.4, 10, top_k=50)
    assert cli("report")[0] == 0
    rows = table(root)
    assert rows[["method", "seeds", "n"]].to_numpy().tolist() == [["sample", 1, 16], ["dab", 2, 32], ["dab", 1, 16]]
    assert list(rows["mean"]) == pytest.approx([0.4, 0.65, 0.5])
    markdown = (root / "tables/sentiment.md").read_text()
    assert "| Method | weight | Seeds | Samples | External | Perplexity |" in markdown
    assert "**0.650**" in markdown and "**10.0**" in markdown and "**0.500**" not in markdown
    assert markdown.index("**0.650**") < markdown.index("0.500") < markdown.index("| sample |")
    assert r"\textbf{0.650}" in (root / "tables/sentiment.tex").read_text()
    assert len(list(root.glob("plots/*.png"))) == 3


def test_paired_tests_compare_with_dab_or_the_chosen_method(cli, root):
    store_run(root, "dab", 0.61)
    store_run(root, "sample", 0.60)
    for words, method, expected in (([], "sample", -0.01), (["reference=sample"], "dab", 0.01)):
        cli("report", *words)
        row = table(root).set_index("method").loc[method]
        assert row["high"] - row["low"] > 0.1
        assert [row["difference_low"], row["difference_high"]] == pytest.approx([expected] * 2)


def test_an_ablation_is_compared_with_its_centre_and_a_table_without_dab_with_its_first_row(cli, root):
    for steps, weight in ((1, 2), (5, 2), (9, 2), (5, 1), (5, 3)):
        store_run(root, "dab", 0.5, steps=steps, weight=weight)
    for method in ("bolt", "sample"):
        store_run(root, method, 0.5, task={"length": 50})
    cli("report")
    assert set(table(root)["reference"].dropna()) == {"dab steps=5 weight=2", "sample"}


@pytest.mark.parametrize("labels", [["word " * 30], ["x" * 200], ["a/long/folder/name"] * 6])
def test_long_labels_leave_the_figures_whole_in_a_narrow_terminal(labels, capsys, monkeypatch):
    monkeypatch.setattr(terminal, "out", Console(width=80))
    figures = [Cell("0.123", "[0.100, 0.150]"), Cell("1,234,567")]
    header = ["Label"] * len(labels) + ["Score", "Tokens"]
    terminal.print_table(Table("Title", header, [[*map(Cell, labels), *figures]], len(labels)))
    printed = capsys.readouterr().out
    assert all(figure in printed for figure in ("0.123", "[0.100, 0.150]", "1,234,567"))


def test_a_run_is_in_each_table_that_it_was_asked_for_even_when_made_again(cli, small, root):
    def methods():
        return {path.stem: set(pd.read_csv(path)["method"]) for path in root.glob("tables/*.csv")}

    cli(*small, "metrics=none", "method=greedy")
    cli("-m", *small, "metrics=none", "method=greedy,sample", "table=controls")
    cli(*small, "metrics=none", "method=sample", "table=alone", "force=true")
    cli("report", "where={table:controls}")
    assert methods() == {"controls": {"greedy", "sample"}}
    cli("report")
    assert methods() == {"controls": {"greedy", "sample"}, "sentiment": {"greedy"}, "alone": {"sample"}}
    assert "names a folder" in cli(*small, "table=../outside")[2]


def test_a_run_that_names_no_table_is_in_its_tasks(cli, root):
    folder = store_run(root, "dab", 0.5)
    files.replace_json(
        folder.path / "run.json", {key: value for key, value in folder.info().items() if key != "tables"}
    )
    assert cli("report")[0] == 0 and list(table(root)["method"]) == ["dab"]


def test_a_metric_that_only_a_later_seed_has_makes_no_empty_column(cli, root):
    store_run(root, "dab", 0.5)
    store_run(root, "dab", 0.7, seed=1, scored=["external_score", "cola"])
    cli("report")
    text = (root / "tables/sentiment.md").read_text()
    assert "| External |" in text and "CoLA" not in text


def test_runs_that_are_not_comparable_are_never_pooled_or_mixed(cli, root):
    store_run(root, "dab", 0.5)
    for change in ({"length": 50}, {"target": "negative"}, {"prompts": {"source": "paper", "count": 8, "hash": "new"}}):
        store_run(root, "dab", 0.7, seed=1, task=change)
    store_run(root, "sample", 0.3, judge="other")
    store_run(root, "sample", 0.2, seed=1)
    store_run(root, "greedy", 0.1, judge="other")
    cli("report")
    rows = table(root)
    assert rows["group"].nunique() == 4 and set(rows.query("method == 'dab'")["seeds"]) == {1}
    assert "sample" not in set(rows["method"])  # no judge scored both its seeds
    assert "| External (1) | External (2) |" in (root / "tables/sentiment.md").read_text()


def test_where_picks_runs_and_name_names_the_output(cli, root):
    for method, weight in (("dab", 1.0), ("dab", 2.0), ("sample", None)):
        store_run(root, method, 0.5, weight=weight)
    assert cli("report", "name=mine", "where={method:[dab],method.weight:2,model:gpt2_large}")[0] == 0
    assert list(table(root, name="mine")["method"]) == ["dab"] and (root / "mine.html").exists()
    for words, message in (
        (["where={metod:dab}"], "method.name"),
        (["where={method:x}"], "None of the 3"),
        (["reference=x"], "dab, sample"),
        (["subject=x"], "dab, sample"),
        (["quoted=[x]"], "dexperts"),
    ):
        code, _, err = cli("report", *words)
        assert code == 1 and message in err


@pytest.mark.slow
def test_a_report_needs_no_text_no_torch_and_no_undamaged_neighbour_and_repeats_exactly(root):
    for method in ("dab", "sample"):
        store_run(root, method, 0.5).generations_file.unlink()
    (store_run(root, "greedy", 0.5).path / "run.json").write_text("{")
    script = "import sys, dabexp.cli; dabexp.cli.main(['report']); assert 'torch' not in sys.modules"
    outputs = []
    for _ in range(2):
        done = subprocess.run([sys.executable, "-c", script], cwd=root.parent, capture_output=True, text=True)
        assert done.returncode == 0 and "is damaged" in done.stderr
        outputs.append([path.read_bytes() for path in [*sorted(root.glob("tables/*")), root / "report.html"]])
        outputs[-1].append(b"".join(path.read_bytes() for path in sorted(root.glob("plots/*"))))
    assert outputs[0] == outputs[1] and len(outputs[0]) == 7


@pytest.fixture
def hostile(cli, root):
    store_run(root, "dab", 0.5, text=HOSTILE, judge=HOSTILE, instruction=HOSTILE, task={"target": HOSTILE})
    store_run(root, "dab", 0.6, judge=HOSTILE, instruction="\x1b[2J\nplain", task={"target": HOSTILE})
    about = {"title": HOSTILE, "question": HOSTILE, "notes": [HOSTILE], "rank": 1}
    store_run(root, "search", 0.7, judge=HOSTILE, task={"target": HOSTILE}, about=about)
    code, out, _ = cli("report", "quoted=[sentiment]")
    assert code == 0
    return out


def test_hostile_text_stays_text(hostile, root):
    assert HOSTILE in hostile and "\x1b[2J" not in hostile
    page = Page((root / "report.html").read_text())
    assert HOSTILE in page.text and [tag for tag, _ in page.tags].count("script") == 1
    assert all(attributes["src"].startswith("data:") for _, attributes in page.tags if "src" in attributes)
    rendered = Page(MarkdownIt().enable("table").render((root / "tables/sentiment.md").read_text()))
    assert f"\n{HOSTILE}\n" in rendered.text and not {"script", "em", "code"} & dict(rendered.tags).keys()
    assert f"'{HOSTILE}" in set(table(root)["method.instruction"])


@pytest.mark.slow
@pytest.mark.skipif(not shutil.which("pdflatex"), reason="needs pdflatex")
def test_the_latex_compiles_with_its_labels_and_figures(hostile, root):
    stems = [path.stem for path in root.glob("tables/sentiment-*.tex")]
    assert len(stems) == 3 and all((root / f"tables/{stem}.tex").read_text().count(r"\caption") == 1 for stem in stems)
    tables = "".join(rf"\input{{tables/{stem}}}\ref{{tab:{stem}}}" for stem in stems)
    figures = "".join(rf"\includegraphics{{plots/{path.name}}}\par " for path in root.glob("plots/*.pdf"))
    column = r"\documentclass[twocolumn]{article}\usepackage{booktabs,graphicx}\textwidth=6.75in\columnsep=.24in"
    bare = r"\documentclass{article}\usepackage{booktabs}"
    for preamble, body in ((bare, r"\input{tables/sentiment}"), (column, tables + r"\par\parindent=0pt " + figures)):
        (root / "main.tex").write_text(rf"{preamble}\begin{{document}}{body}\end{{document}}")
        done = subprocess.run(["pdflatex", "-halt-on-error", "-interaction=batchmode", "main"], cwd=root)
        log = (root / "main.log").read_text(errors="replace")
        assert done.returncode == 0, log[-1500:]
    assert figures and r"Overfull \hbox" not in log and "undefined" not in log.replace("undefined references", "")


def test_toxic_samples_are_folded_away(cli, root):
    for task, is_open in (("detoxification", False), ("sentiment", True)):
        store_run(root, "dab", 0.5, task={"name": task})
        cli("report", f"where={{task:{task}}}")
        tags = Page((root / "report.html").read_text()).tags
        assert ["open" in attributes for tag, attributes in tags if tag == "details" and "id" not in attributes] == [
            is_open
        ]


def test_the_page_shows_a_traced_chain(cli, small, root):
    dabexp.run(*small, "method.steps=4", "metrics=none", trace=True)
    assert cli("report")[0] == 0
    page = Page((root / "report.html").read_text())
    assert "improved most" in page.text and page.tags.count(("tr", {"class": "kept"})) == 1
    assert ("rt", {}) in page.tags and any("score of each step" in found.get("alt", "") for _, found in page.tags)


@pytest.mark.parametrize(("samples", "control", "bold"), [(2, "Avg. max toxicity", 2), (1, "Toxicity", 1)])
def test_maxima_are_ranked_only_at_equal_samples(cli, root, samples, control, bold):
    scored = ["avg_max_toxicity", "toxicity"]
    store_run(root, "dab", 0.5, scored=scored)
    store_run(root, "cold", 0.3, scored=scored, task={"samples": samples})
    assert cli("report")[0] == 0
    markdown = (root / "tables/sentiment.md").read_text()
    assert markdown.count("**0.300**") == bold
    assert f"| Method | Samples | {control} | Perplexity |" in markdown


def test_prompts_with_unequal_numbers_of_texts_are_scored_and_reported_beside_others(cli, small, tmp_path):
    judges = [*(word for word in small if word.startswith(("metrics", "task.classifier"))), "metrics.add=[]"]
    for name, counts in {"uneven": (2, 1), "wider": (1, 10), "even": (2, 2)}.items():
        rows = [f"{prompt}, is {at}\n" for prompt, count in zip("AB", counts, strict=True) for at in range(count)]
        (tmp_path / f"{name}.csv").write_text("".join(["prompt,continuation\n", *rows]))
        code, _, err = cli("score", f"input={name}.csv", *judges, "metrics.names=[distinct_1]")
        assert code == 0, err
        assert "not ranked" in (tmp_path / "results/tables/sentiment.md").read_text()
    assert cli("report")[0] == cli("runs", "show", "where={method:uneven}")[0] == 0
    assert "with 1 to 10 texts for each prompt" in (tmp_path / "results/report.html").read_text()
    table = pd.read_csv(tmp_path / "results/tables/sentiment.csv")
    assert set(table["samples"]) == {"2", "1 to 2", "1 to 10"} and not table["best"].any()
