"""Tables of chat replies, and of several versions of one method."""

import io

import pandas as pd
from stored import store_run
from stored_replies import store_replies

from dabexp.experiment.config.reports import ReportConfig
from dabexp.reports import markdown, samples, spreadsheet
from dabexp.reports.comparison import group_runs
from dabexp.reports.phrases import rule_lines
from dabexp.reports.runs import find_runs
from dabexp.reports.sections import sections_of


def section(root):
    (only,) = sections_of(find_runs(root), ReportConfig())
    return only


def test_a_table_of_replies_has_the_tokens_drawn_and_says_what_was_refused(tmp_path):
    for method, drawn in (("search", 30), ("ask_again", 90)):
        store_replies(
            tmp_path, method, [1, 1, 0], [1, 0, 0], drawn, row=lambda at: {"refused": "why"} if at == 2 else {}
        )
    table = section(tmp_path).tables(typed=False)[0]
    assert {row[0].text: row[table.header.index("Tokens drawn")].text for row in table.rows} == {
        "Search": "31",
        "ask_again": "91",
    }
    assert "The rules of 1 prompt were refused" in markdown.render(table)
    assert set(pd.read_csv(io.StringIO(spreadsheet.render([section(tmp_path)])))["drawn_tokens"]) == {31, 91}


def test_two_versions_of_a_method_are_told_apart_by_their_version_alone(tmp_path):
    store_run(tmp_path, "search", 0.5, version=2, width=6, steps=3)
    for drafts in (4, 8):
        store_run(tmp_path, "search", 0.5, version=3, drafts=drafts, steps=1)
    group = section(tmp_path).group
    assert sorted(map(group.name, group.entries)) == ["Search (drafts=4)", "Search (drafts=8)", "Search (version=2)"]


def test_rules_are_shown_as_they_are_typed():
    rules = [{"count": {"unit": "words", "max": 9, "min": None}, "ends_with": "Grüße"}, "json", {"forbid": ["no", "a"]}]
    assert rule_lines(rules) == ["count: {unit: words, max: 9}", "ends_with: Grüße", "json", "forbid: ['no', a]"]


def test_a_long_rule_is_cut_short_on_the_page(tmp_path):
    store_replies(tmp_path, "search", [1], [1], row=lambda at: {"rules": [{"regex": "a" * 500}, {"ends_with": "x"}]})
    (texts,) = samples.texts_of(group_runs(find_runs(tmp_path))).values()
    assert texts.first.rules == ("regex: ".ljust(samples.LONGEST_RULE, "a") + " …", "ends_with: x")
