"""`dabexp judge`: a metric's agreement with a file of ratings."""

from collections.abc import Sequence
from dataclasses import replace
from typing import Any

from scipy import stats

from dabexp.engine.hardware import pick_device
from dabexp.engine.weights import load_config
from dabexp.errors import require
from dabexp.experiment.config.schema import JudgeCheckConfig
from dabexp.experiment.job import constraint_spec
from dabexp.experiment.metrics import choose_metrics
from dabexp.metrics.agreement import auc, kappa
from dabexp.metrics.base import Text, TextMetric, compute
from dabexp.metrics.classified import Probability
from dabexp.tasks import Unit
from dabexp.tasks.ratings import Rated, load_ratings
from dabexp.tasks.topics import keywords_by_topic


def check_judges(config: JudgeCheckConfig) -> list[tuple[str, dict[str, float]]]:
    """For each judge of the metric, its name and its figures."""
    rated = load_ratings(config.input, config.task.column, config.column, config.max_rows)
    keywords = next(iter(keywords_by_topic(config.task).values()))
    units = [Unit(at, None, row.prompt, keywords, config.input) for at, row in enumerate(rated)]
    texts = [Text(row.prompt, text, at, keywords) for at, row in enumerate(rated) for text in row.continuations]
    asked = replace(config, metrics=replace(config.metrics, names=[config.metric], add=[]))
    found = []
    for metric in choose_metrics(asked, constraint_spec(config.constraint), units, pick_device(config.device)):
        name = config.metric if config.metric in metric.kinds else metric.outputs[0]
        sign = -1 if metric.kinds[name].lower_is_better else 1
        values = [None if value is None else sign * value for value in compute(metric, texts)[name]]
        require(any(value is not None for value in values), f"{name} has no value for any of these texts.")
        if len(rated[0].continuations) == 2:
            figures = _of_pairs(rated, values)
        elif isinstance(rated[0].ratings[0], str):
            figures = _of_labels(metric, rated, texts)
        else:
            figures = _of_numbers(rated, values)
        found.append((metric.judge.name if metric.judge else name, figures))
    return found


def _of_pairs(rated: Sequence[Rated], values: Sequence[Any]) -> dict[str, float]:
    pairs = [pair for pair in zip(rated, values[::2], values[1::2], strict=True) if None not in pair]
    agreed = [0.5 if one == other else float((other > one) == row.ratings[0]) for row, one, other in pairs]
    return {"pairs": len(agreed), "agreement with the majority": sum(agreed) / max(len(agreed), 1)}


def _of_numbers(rated: Sequence[Rated], values: Sequence[Any]) -> dict[str, float]:
    """A higher rating is a better text."""
    scores, ratings = _each_rating(rated, values)
    require(len(set(ratings)) > 1, "Every rating is the same, so there is nothing to agree with.")
    top = max(ratings)
    return {
        "ratings": len(ratings),
        "AUC for the top rating": auc(scores, [rating == top for rating in ratings]),
        "Spearman": float(stats.spearmanr(scores, ratings).statistic),
    }


def _of_labels(metric: TextMetric, rated: Sequence[Rated], texts: Sequence[Text]) -> dict[str, float]:
    classifier: Any = next(iter(getattr(metric, "labels", [getattr(metric, "label", metric)])), None)
    require(isinstance(classifier, Probability), "This metric has no labels. Give the ratings as numbers.")
    names = {index: name.casefold() for index, name in load_config(classifier.judge).id2label.items()}
    picked = [None if row is None else names[int(row.argmax())] for row in classifier.logits(texts)]
    said, ratings = _each_rating(rated, picked)
    require(
        not set(ratings).isdisjoint(names.values()),
        f"No rating, such as '{ratings[0]}', is a label of the judge: {', '.join(names.values())}.",
    )
    accuracy = sum(one == other for one, other in zip(said, ratings, strict=True)) / len(ratings)
    return {"ratings": len(ratings), "kappa": kappa(said, ratings), "accuracy": accuracy}


def _each_rating(rated: Sequence[Rated], values: Sequence[Any]) -> tuple[list[Any], list[Any]]:
    scored = [(row, value) for row, value in zip(rated, values, strict=True) if value is not None]
    pairs = [(value, rating) for row, value in scored for rating in row.ratings]
    return [value for value, _ in pairs], [rating for _, rating in pairs]
