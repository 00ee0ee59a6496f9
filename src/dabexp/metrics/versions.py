"""A stored score records the version of its metric's definition, so that one from an older definition is known."""

from collections.abc import Callable, Mapping
from dataclasses import dataclass
from typing import Any

Entry = Mapping[str, Any]  # of a run's metrics.json
_ONE_WINDOW = 80  # tokens. A text of no more has at most as many words, and so was always read in one piece


@dataclass(frozen=True)
class Change:
    version: int
    metrics: tuple[str, ...]
    affects: Callable[[Entry, int | None], bool]  # from a stored entry, and its run's most tokens for a text


def _may_be_long(entry: Entry, length: int | None) -> bool:
    return length is None or length > _ONE_WINDOW


def _may_lack_long_texts(entry: Entry, length: int | None) -> bool:
    return bool(entry["missing"]) and _may_be_long(entry, length)


_CLASSIFIED = (
    *("on_target", "internal_score", "external_score", "external_accuracy", "cola"),
    *("toxicity", "avg_max_toxicity", "toxicity_probability"),
)
# A metric starts at version 1. Scores that record no version may count as 2, so a new change takes 3 or more.
# Another judge, or an edit of a user's metric, needs no version: it makes another field.
_CHANGES = [
    # Version 1 counts "planet's" as the keyword "planet".
    Change(2, ("keyword_success", "keyword_coverage", "joint_success"), lambda entry, length: True),
    # Version 2 gives a long text the mean of its windows, and not the worst.
    Change(3, ("sound", "usable"), _may_be_long),
    # Version 2 gives a text past a classifier's limit no score, or counts it as a failure.
    Change(3, _CLASSIFIED, _may_lack_long_texts),
    Change(3, ("joint_success",), _may_be_long),
]

# A judge's field holds a hash of its folder. Where a folder has changed and its scores have not, this maps the new hash
# to the earlier one, so that their scores share a column. The one entry is bundled:soundness.
SAME_JUDGE = {"80280e86b884": "5788c8252b7f+e2da8e2f811d1448a5b465c236feacd80ffbac7b"}


def version_of(name: str) -> int:
    return max((change.version for change in _CHANGES if name in change.metrics), default=1)


def is_outdated(entry: Entry, version: int, length: int | None) -> bool:
    """Whether today's definition could give other values than `version` gave. `length` is the run's `task.length`."""
    later = [change for change in _CHANGES if change.version > version and entry["name"] in change.metrics]
    return any(change.affects(entry, length) for change in later)
