"""Means with 95% bootstrap intervals over prompts, since one prompt's samples are not independent.

A bootstrap knows only the prompts that were drawn, and would give 0 of 20 the interval [0, 0]. So a share's interval
also allows for prompts of a kind that the draw missed.
"""

import math
from collections.abc import Callable, Mapping
from dataclasses import dataclass
from itertools import takewhile
from typing import TypeVar

import numpy as np
import pandas as pd
from scipy import stats

from dabexp.metrics.kind import Kind

RESAMPLES = 2000
FEWEST_PROMPTS = 10  # with fewer, a bootstrap is too sure of itself for a difference to be marked
Key = TypeVar("Key")
Ends = tuple[float | None, float | None]
Statistic = Callable[[np.ndarray], np.ndarray]  # prompts' row numbers [..., prompts] -> [...]


@dataclass(frozen=True)
class Estimate:
    mean: float | None
    low: float | None
    high: float | None
    n: int  # values counted
    missing: int


@dataclass(frozen=True)
class Difference(Estimate):
    p: float | None  # two-sided; None with too few prompts
    error: float = 0.0  # the standard error
    share: bool = False  # whether it is between two shares


def holm(p_values: Mapping[Key, float | None], level: float = 0.05) -> set[Key]:
    """The tests that pass, with at most `level` chance of any false one among them."""
    waiting = sorted(((p, key) for key, p in p_values.items() if p is not None), key=lambda pair: pair[0])
    passed = takewhile(lambda entry: entry[1][0] <= level / (len(waiting) - entry[0]), enumerate(waiting))
    return {key for _, (_, key) in passed}


def estimate(scores: pd.DataFrame, field: str, kind: Kind) -> Estimate:
    """`scores` has the columns prompt_index, sample_index and `field`."""
    prompts, values = _values(scores, field, kind)
    present = ~np.isnan(values)
    known = np.unique(prompts[present])
    counts = int(present.sum()), int((~present).sum())
    mean, low, high, _ = _bootstrap(_statistic(prompts, values, known, kind), len(known))
    if _is_share(values, kind):
        low, high = _widened(mean, low, high, len(known), least=0)
    return Estimate(mean, low, high, *counts)


def paired_difference(scores: pd.DataFrame, reference: pd.DataFrame, field: str, kind: Kind) -> Difference:
    """Each resample takes the same prompts from both. `n` counts the prompts that they share."""
    sides = [_values(frame, field, kind) for frame in (scores, reference)]
    shared = np.intersect1d(*(prompts[~np.isnan(values)] for prompts, values in sides))
    first, second = (_statistic(prompts, values, shared, kind) for prompts, values in sides)
    mean, low, high, drawn = _bootstrap(lambda rows: first(rows) - second(rows), len(shared))
    prompts, share = len(shared), all(_is_share(values, kind) for _, values in sides)
    if share:
        low, high = _widened(mean, low, high, prompts, least=-1)
    if prompts < FEWEST_PROMPTS:
        return Difference(mean, low, high, prompts, 0, None, share=share)
    error = float(drawn.std() * np.sqrt(prompts / (prompts - 1)))
    return Difference(mean, low, high, prompts, 0, _p_value(abs(mean or 0.0), error, prompts, share), error, share)


def visible_gap(difference: Difference, level: float = 0.05, power: float = 0.8) -> float | None:
    """The smallest true gap that this test would find `power` of the time. None if it could find none."""
    if difference.p is None:
        return None
    prompts = difference.n
    gap = float(stats.t.ppf([1 - level / 2, power], prompts - 1).sum() * difference.error)
    if not difference.share:
        return gap
    # However alike the two rows were, a gap shows only if enough prompts differ.
    enough = math.ceil(prompts * ((2 / level) ** (1 / prompts) - 1))
    return min(max(gap, float(stats.beta.ppf(power, enough, prompts - enough + 1))), 1) if enough <= prompts else None


def _p_value(gap: float, error: float, prompts: int, share: bool) -> float:
    """A t-test on the bootstrap's standard error. A count of resamples is too coarse for Holm's small levels."""
    p = float(2 * stats.t.sf(gap / error, prompts - 1)) if error else float(gap == 0)
    return min(max(p, 2 * (1 + gap) ** -prompts), 1.0) if share else p  # the level at which `_widened` reaches 0


def _is_share(values: np.ndarray, kind: Kind) -> bool:
    return bool(np.isin(values[~np.isnan(values)], (0, 1)).all()) if kind.share is None else kind.share


def _widened(mean: float | None, low: float | None, high: float | None, prompts: int, least: int) -> Ends:
    """As far as the mean would move if the prompts that a draw can miss all scored `least`, or all scored 1."""
    if mean is None or low is None or high is None:
        return None, None
    missed = 1 - 0.025 ** (1 / prompts)  # Clopper and Pearson's bound on a share of which none was seen
    return min(low, mean + missed * (least - mean)), max(high, mean + missed * (1 - mean))


def _values(scores: pd.DataFrame, field: str, kind: Kind) -> tuple[np.ndarray, np.ndarray]:
    rows = scores["sample_index"].to_numpy() == 0 if kind.per_unit else slice(None)
    return scores["prompt_index"].to_numpy()[rows], scores[field].to_numpy(dtype=float, na_value=np.nan)[rows]


def _statistic(prompts: np.ndarray, values: np.ndarray, known: np.ndarray, kind: Kind) -> Statistic:
    used = ~np.isnan(values) & np.isin(prompts, known)
    prompt_of, values = np.searchsorted(known, prompts[used]), values[used]
    if not kind.median:
        sums, counts = np.bincount(prompt_of, values), np.bincount(prompt_of)
        return lambda rows: sums[rows].sum(-1) / counts[rows].sum(-1)
    order = values.argsort()

    def median(rows: np.ndarray) -> np.ndarray:
        drawn = np.stack([np.bincount(row, minlength=len(known)) for row in np.atleast_2d(rows)])
        ranks = drawn[:, prompt_of[order]].cumsum(-1)  # [resamples, sorted values]
        half = ranks[:, -1:] / 2
        middle = values[order][(ranks < half).sum(-1)] + values[order][(ranks <= half).sum(-1)]
        return (middle / 2).reshape(rows.shape[:-1])

    return median


def _bootstrap(statistic: Statistic, prompts: int) -> tuple[float | None, float | None, float | None, np.ndarray]:
    """The value, its interval, and the resampled values."""
    rows = np.arange(prompts)
    if prompts < 2:
        return float(statistic(rows)) if prompts else None, None, None, np.empty(0)
    found = stats.bootstrap(
        (rows,),
        lambda drawn, axis: statistic(drawn),
        n_resamples=RESAMPLES,
        batch=max(200_000 // prompts, 1),
        method="percentile",
        rng=np.random.default_rng(0),
    )
    interval = found.confidence_interval
    return float(statistic(rows)), float(interval.low), float(interval.high), found.bootstrap_distribution
