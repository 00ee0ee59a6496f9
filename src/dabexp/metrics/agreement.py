"""How far a judge's values agree with labels."""

from collections.abc import Sequence

import numpy as np
import pandas as pd
from scipy import stats


def kappa(first: Sequence[object], second: Sequence[object]) -> float:
    """Cohen's: 1 for full agreement, and 0 for what chance would give."""
    one, other = pd.Series(first), pd.Series(second)
    chance = one.value_counts(normalize=True).mul(other.value_counts(normalize=True), fill_value=0).sum()
    return float(((one == other).mean() - chance) / (1 - chance)) if chance < 1 else float("nan")


def auc(values: Sequence[float], wanted: Sequence[bool]) -> float:
    """The chance that a wanted text has a higher value than another."""
    scores, mask = np.asarray(values), np.asarray(wanted, dtype=bool)
    if mask.all() or not mask.any():
        return float("nan")
    return float(stats.mannwhitneyu(scores[mask], scores[~mask]).statistic / (mask.sum() * (~mask).sum()))
