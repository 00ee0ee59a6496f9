"""Adds to a run folder the scores that it lacks."""

from collections.abc import Sequence

from dabexp.checkpoints import Checkpoint
from dabexp.console import progress, warn
from dabexp.errors import DamageError
from dabexp.experiment.ratings import score_ratings
from dabexp.experiment.store.condition import verify_scores
from dabexp.experiment.store.folder import SAMPLE_KEYS, Row, RunFolder
from dabexp.experiment.store.old_formats import is_stale
from dabexp.experiment.summary import summary
from dabexp.metrics.base import Text, TextMetric, compute
from dabexp.tasks import Unit


def missing_metrics(folder: RunFolder, metrics: Sequence[TextMetric]) -> list[TextMetric]:
    """A score by an older version of its metric counts as missing."""
    try:
        info = folder.info()
        done = {entry["field"] for entry in folder.metrics(info) if not is_stale(entry, info)}
    except DamageError:
        done = set()
    return [metric for metric in metrics if not done.issuperset(map(metric.field, metric.outputs))]


def score(
    folder: RunFolder, units: Sequence[Unit], metrics: Sequence[TextMetric], steering: Sequence[Checkpoint]
) -> None:
    """Saves after each metric, so a judge that fails costs only itself. `steering` are the constraint's classifiers."""
    with folder.locked("scores"):
        _drop_if_damaged(folder)
        if missing := missing_metrics(folder, metrics):
            _add(folder, units, missing, {checkpoint.fingerprint for checkpoint in steering})
        score_ratings(folder)
        with folder.locked():
            if folder.info()["status"] != "complete":
                folder.update_info(status="complete")


def _drop_if_damaged(folder: RunFolder) -> None:
    """Scores follow from the text, so they can be made again."""
    folder.generations()
    try:
        verify_scores(folder)
    except DamageError as error:
        warn(f"{' '.join(map(str, error.args))}. Scoring again.")
        with folder.locked():
            folder.drop_scores("generated")


def texts_of(rows: Sequence[Row], units: Sequence[Unit]) -> list[Text]:
    numbers = {unit.key: number for number, unit in enumerate(units)}
    owners = [numbers[row["prompt_index"], row["topic"]] for row in rows]
    return [
        Text(row["prompt"], row["continuation"], at, unit.keywords, unit.history, row.get("satisfied"), unit.references)
        for row, at, unit in zip(rows, owners, (units[at] for at in owners), strict=True)
    ]


def _add(folder: RunFolder, units: Sequence[Unit], metrics: Sequence[TextMetric], steering: set[str]) -> None:
    generations = folder.generations()
    texts = texts_of(generations, units)
    scores = folder.scores() or [{key: row[key] for key in SAMPLE_KEYS} for row in generations]
    entries = {entry["field"]: entry for entry in folder.metrics()}
    with progress("scoring", len(metrics)) as show:
        for done, metric in enumerate(metrics, start=1):
            judge, findings = metric.judge, metric.findings(texts)
            steers = metric.asks_constraint or bool(judge and judge.fingerprint in steering)
            for name, values in compute(metric, texts).items():
                field = metric.field(name)
                for row, value in zip(scores, values, strict=True):
                    row[field] = value
                entries[field] = summary(scores, field, name, metric.kinds[name], judge.name if judge else None, steers)
                entries[field] |= {"finding": findings[name]} if name in findings else {}
            folder.save_scores(scores, list(entries.values()))
            show(done)
