import numpy as np
import pandas as pd
import pytest
from scipy import stats

from dabexp.experiment.metrics import KINDS
from dabexp.metrics.intervals import estimate, holm, paired_difference, visible_gap


def frame(rows):
    return pd.DataFrame(
        [{"prompt_index": at, "sample_index": n, "x": x} for at, row in enumerate(rows) for n, x in enumerate(row)]
    )


def test_intervals_resample_prompts_so_repeating_samples_does_not_narrow_them():
    values = np.random.default_rng(0).normal(size=(200, 1))
    once, repeated = (estimate(frame(rows), "x", KINDS["cola"]) for rows in (values, values.repeat(5, 1)))
    assert (repeated.low, repeated.high) == pytest.approx((once.low, once.high))
    assert once.high - once.low == pytest.approx(2 * 1.96 * values.std() / 200**0.5, rel=0.1)


def test_missing_values_medians_and_a_single_prompt():
    rows = frame([[1, None, 2], [4, 100]])
    mean, median = estimate(rows, "x", KINDS["perplexity"]), estimate(rows, "x", KINDS["perplexity_median"])
    assert (mean.mean, mean.n, mean.missing) == (26.75, 4, 1)
    assert (median.mean, median.low, median.high) == (3, 1.5, 52)
    assert estimate(frame([[1, 1, 1], [0]]), "x", KINDS["distinct_1"]).mean == 0.5  # each prompt counts once
    single = estimate(frame([[1, 3]]), "x", KINDS["cola"])
    assert (single.mean, single.low, single.high) == (2, None, None)
    assert estimate(frame([[None], [None]]), "x", KINDS["cola"]).mean is None


def test_pairing_finds_a_small_steady_difference_between_noisy_prompts():
    values = np.random.default_rng(0).normal(size=(15, 2))
    difference = paired_difference(frame(values + 0.01), frame(values), "x", KINDS["cola"])
    assert (difference.low, difference.mean, difference.high) == pytest.approx((0.01, 0.01, 0.01))


def test_holm_steps_down_and_stops_at_the_first_failure():
    assert holm({"a": 0.01, "b": 0.02, "c": 0.04, "untested": None}) == {"a", "b", "c"}
    assert holm({"a": 0.01, "b": 0.03, "c": 0.04}) == {"a"}


@pytest.mark.parametrize(("prompts", "p"), [(9, None), (10, 0)])
def test_a_difference_needs_ten_prompts_to_be_tested(prompts, p):
    values = np.random.default_rng(0).normal(size=(prompts, 2))
    assert paired_difference(frame(values + 1), frame(values), "x", KINDS["cola"]).p == pytest.approx(p)


def test_a_differences_p_is_the_paired_t_tests_even_where_it_is_tiny():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 30, 1)) + np.array([1.6, 0])[:, None, None]
    expected = stats.ttest_rel(ours[:, 0], theirs[:, 0]).pvalue
    found = paired_difference(frame(ours), frame(theirs), "x", KINDS["cola"]).p
    assert expected < 1e-3 and found == pytest.approx(expected, rel=0.5)


@pytest.mark.parametrize("value", [0, 1])
def test_a_share_of_none_or_all_has_the_exact_interval_over_prompts(value):
    found = estimate(frame([[value] * 3] * 20), "x", KINDS["keyword_success"])
    assert (found.low, found.high) == pytest.approx(tuple(stats.binomtest(20 * value, 20).proportion_ci()))


def test_a_shares_interval_rises_with_its_count():
    highs = [estimate(frame([[at < hits] for at in range(20)]), "x", KINDS["passes"]).high for hits in range(4)]
    assert highs == sorted(set(highs))


def test_shares_that_never_or_always_differ_are_not_known_exactly():
    none, every = frame([[0]] * 20), frame([[1]] * 20)
    same, apart = (paired_difference(rows, none, "x", KINDS["passes"]) for rows in (none, every))
    assert (same.low, same.high, same.p) == pytest.approx((-0.168, 0.168, 1), abs=1e-3)
    assert 0.6 < apart.low < apart.high == 1 and apart.p == pytest.approx(stats.binomtest(20, 20).pvalue)
    assert stats.binom.sf(4, 20, visible_gap(same)) == pytest.approx(0.8)  # five prompts must differ


def test_a_visible_gap_is_found_four_times_in_five():
    ours, theirs = np.random.default_rng(0).normal(size=(2, 30, 1))
    gap = visible_gap(paired_difference(frame(ours), frame(theirs), "x", KINDS["cola"]))
    drawn = np.random.default_rng(1).normal(gap, (ours - theirs).std(ddof=1), size=(30, 4000))
    assert (stats.ttest_1samp(drawn, 0).pvalue < 0.05).mean() == pytest.approx(0.8, abs=0.03)
    assert visible_gap(paired_difference(frame(ours[:9]), frame(theirs[:9]), "x", KINDS["cola"])) is None
