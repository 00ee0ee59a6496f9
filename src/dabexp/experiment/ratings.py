"""Turns a run's ratings into scores. It loads no model."""

from collections import defaultdict
from collections.abc import Iterable, Sequence
from statistics import fmean

from dabexp.console import warn
from dabexp.experiment.store.folder import SAMPLE_KEYS, Row, RunFolder
from dabexp.experiment.store.ratings import Rating, mark_of, ratings_of
from dabexp.experiment.summary import summary
from dabexp.metrics.kind import STATED, Kind
from dabexp.words import holds_word, tidy_keywords

COLUMNS = ("on_target", "sound")  # those of every sheet
_DERIVED = {"usable": COLUMNS, "passing_junk": ("junk",)}  # scores that are worked out, and from which columns
_WHO = {"model": "model-labelled by", "people": "rated by people:"}
_JUDGED = {"classifier", "described"}  # kinds of constraint that are an opinion, and no exact check
Raters = dict[str, float]  # each one's value


def score_ratings(folder: RunFolder) -> None:
    """Makes all its scores that come from ratings anew. The caller locks the scores."""
    texts, stored = folder.generations(), folder.metrics()
    ratings, old = ratings_of(folder), {entry["field"] for entry in stored if "raters" in entry}
    if not texts or not (ratings or old):
        return
    marks = dict.fromkeys(map(mark_of, texts))
    if lost := {rating.sample for rating in ratings} - marks.keys():
        warn(f"{folder.path.name} no longer has {len(lost)} of the texts that were rated. Their ratings do not count.")
    ratings = [rating for rating in ratings if rating.sample in marks]
    rows = folder.scores() or [{key: text[key] for key in SAMPLE_KEYS} for text in texts]
    scores = [{field: value for field, value in row.items() if field not in old} for row in rows]
    entries = [entry for entry in stored if entry["field"] not in old]
    for column, values in _columns(folder, texts, ratings).items():
        behind = [rating for rating in ratings if rating.column in _DERIVED.get(column, [column])]
        name, kind = _named(column, behind)
        raters = [{"name": rater, "by": by} for by, rater in sorted({(rating.by, rating.rater) for rating in behind})]
        field = f"{name}@{_who(raters)}"  # as with judges, other raters make another column
        for row, value in zip(scores, values, strict=True):
            row[field] = value
        entries.append(summary(scores, field, name, kind, _who(raters)) | {"raters": raters})
    if not entries:
        with folder.locked():
            folder.drop_scores("generated")
    elif (scores, entries) != (rows, stored):
        folder.save_scores(scores, entries)


def _columns(folder: RunFolder, texts: Sequence[Row], ratings: Sequence[Rating]) -> dict[str, list[float | None]]:
    """A value for each text, in the columns that have any."""
    given: dict[tuple[str, str], Raters] = defaultdict(dict)
    for rating in ratings:
        given[rating.column, rating.sample][rating.rater] = rating.value
    marks, task = list(map(mark_of, texts)), folder.info()["settings"]["task"]
    names = sorted({rating.column for rating in ratings})
    columns = {column: [_mean(given[column, mark].values()) for mark in marks] for column in names}
    needs_reading = bool(task["target"] or task.get("description")) or task["name"] == "detoxification"
    checked = list(zip(marks, _exact_checks(folder, texts, task), strict=True))
    columns["usable"] = [
        _usable(given["on_target", mark], given["sound", mark], holds, needs_reading) for mark, holds in checked
    ]
    columns["passing_junk"] = [
        None if holds is None or not given["junk", mark] else fmean(given["junk", mark].values()) * holds
        for mark, holds in checked
    ]
    return {column: values for column, values in columns.items() if set(values) != {None}}


def _usable(on_target: Raters, sound: Raters, holds: bool | None, needs_reading: bool) -> float | None:
    """The mean of each rater's product. Where the exact check is the whole target, `on_target` may be left blank."""
    if not sound or (not on_target and (needs_reading or holds is None)):
        return None
    others = fmean(on_target.values()) if on_target else 1
    return fmean(value * on_target.get(rater, others) for rater, value in sound.items()) * (holds is not False)


def _exact_checks(folder: RunFolder, texts: Sequence[Row], task: Row) -> list[bool | None]:
    """Whether each text keeps its keywords, forbidden words and rules. None if it has none."""
    passes = next((entry["field"] for entry in folder.metrics() if entry["name"] == "passes"), None)
    scores, found = folder.scores(), []
    for at, text in enumerate(texts):
        checks = []
        if keywords := keywords_of(text, task):
            checks.append((all if task["require"] == "all" else any)(_hits(text, keywords)))
        if task.get("forbidden"):
            checks.append(not any(_hits(text, task["forbidden"])))
        if passes:  # a suite's checker outranks the rules, which are only our reading of it
            checks.append(bool(scores[at][passes]))
        elif "missed" in text:
            checks.append(_JUDGED.issuperset(text["missed"]))
        found.append(all(checks) if checks else None)
    return found


def keywords_of(text: Row, task: Row) -> list[str | list[str]]:
    return text.get("keywords") or (task["keywords"] or {}).get(text["topic"], [])


def _hits(text: Row, words: Sequence[str | list[str]]) -> list[bool]:
    return [holds_word(text["prompt"], text["continuation"], word) for word in tidy_keywords(words)]


def _named(column: str, ratings: Sequence[Rating]) -> tuple[str, Kind]:
    """A column keeps its name, unless a metric has that, or it is one that this package describes."""
    name = f"read_{column}" if STATED.keys() & {column, f"read_{column}"} else column
    if name in STATED:
        return name, Kind(**STATED[name])
    share = all(isinstance(rating.value, bool) for rating in ratings)
    about = f"The mean of what readers gave as {column}."
    return name, Kind(f"Read: {column.replace('_', ' ')}", digits=2, order=4, about=about, share=share)


def _who(raters: Sequence[Row]) -> str:
    names = {by: [rater["name"] for rater in raters if rater["by"] == by] for by in _WHO}
    return "; ".join(f"{_WHO[by]} {' and '.join(listed)}" for by, listed in names.items() if listed)


def _mean(values: Iterable[float]) -> float | None:
    return fmean(known) if (known := list(values)) else None
