"""The Python calls on stored runs."""

import dabexp


def test_report_is_a_call(small, tmp_path):
    dabexp.run(*small, "metrics.names=[distinct_2]", method="greedy")
    assert dabexp.report(tmp_path / "results", name="mine") == tmp_path / "results/mine.html"
    assert "Distinct-2" in (tmp_path / "results/mine.html").read_text()
