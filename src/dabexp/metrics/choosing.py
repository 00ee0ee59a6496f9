"""Which metrics a run gets, and from which judges."""

from collections.abc import Callable, Iterator, Sequence
from functools import partial

import torch

from dabexp.checkpoints import locate
from dabexp.config.schema import CommonConfig, JudgeConfig
from dabexp.constraints.specs import ClassifierSpec, ConstraintSpec
from dabexp.engine.classifier import Reader, Readout, pick_readout
from dabexp.engine.hardware import DTYPES, pick_precision
from dabexp.errors import require, require_choice
from dabexp.metrics.base import TextMetric
from dabexp.metrics.bertscore import BertScore
from dabexp.metrics.catalogue import KINDS
from dabexp.metrics.classified import External, JointSuccess, Probability, Toxicity
from dabexp.metrics.lexical import Distinct, Keywords, Repetition, SelfBleu
from dabexp.metrics.perplexity import Perplexity
from dabexp.tasks import Unit

Offer = tuple[tuple[str, ...], Callable[[], TextMetric]]  # built only if wanted, since building finds the judge


def choose_metrics(
    config: CommonConfig, constraint: ConstraintSpec | None, units: Sequence[Unit], device: torch.device
) -> list[TextMetric]:
    asked = [*(config.metrics.names or []), *config.metrics.add]
    for name in asked:
        require_choice("metrics.names", name, KINDS)
    wanted = {*asked, *(set(KINDS) - {"perplexity_full"} if config.metrics.names is None else ())}
    offers = list(_offers(config, constraint, units, device))
    for name in asked:
        require(
            any(name in outputs for outputs, _ in offers),
            f"{name} does not apply here: it needs a judge, keywords or references that this run lacks.",
        )
    return [build() for outputs, build in offers if wanted.intersection(outputs)]


def _offers(
    config: CommonConfig, constraint: ConstraintSpec | None, units: Sequence[Unit], device: torch.device
) -> Iterator[Offer]:
    judges, chat = config.metrics, config.model.chat
    hardware = device, DTYPES[pick_precision(judges.precision, device)]
    # A chat's prompt is a request and no part of the reply, so only perplexity is given it.
    whole = "continuation" if chat else "full"

    def reading(key: str, reads: str) -> tuple[Reader, Readout]:
        judge: JudgeConfig = getattr(judges, key)
        checkpoint = locate(str(judge.name))
        return Reader(checkpoint, reads), pick_readout(checkpoint, f"metrics.{key}", judge.label, judge.output, False)

    def external(key: str) -> Probability:
        return External(*reading(key, whole), hardware)

    leaves = constraint.leaves() if constraint else []
    internals: list[Callable[[], Probability]] = [
        partial(Probability, "internal_score", leaf.reader, leaf.readout, hardware)
        for leaf in leaves
        if isinstance(leaf, ClassifierSpec)
    ]
    externals: list[Callable[[], Probability]] = [
        partial(external, key) for key in ("external", "second_external") if getattr(judges, key).name
    ]
    yield from ((("internal_score",), build) for build in internals)
    yield from ((("external_score", "external_accuracy"), build) for build in externals)
    if judges.toxicity.name:
        outputs = ("avg_max_toxicity", "toxicity_probability", "toxicity")
        yield outputs, lambda: Toxicity(*reading("toxicity", "continuation"), hardware)
    if units[0].keywords:
        yield Keywords.outputs, lambda: Keywords(config.task.require)
        if labelled := externals + internals:
            yield JointSuccess.outputs, lambda: JointSuccess(labelled[0](), config.task.require)
    if (bert := judges.bertscore).name and bert.references:
        yield (
            BertScore.outputs,
            lambda: BertScore(locate(str(bert.name)), bert.layer, str(bert.references), units, hardware),
        )
    if name := judges.perplexity.name:
        yield ("perplexity", "perplexity_median"), lambda: Perplexity(locate(name), hardware)
        yield ("perplexity_full",), lambda: Perplexity(locate(name), hardware, full=True)
    if judges.cola.name:
        yield ("cola",), lambda: Probability("cola", *reading("cola", whole), hardware)
    yield from ((metric.outputs, metric) for metric in (Repetition, Distinct, SelfBleu))
