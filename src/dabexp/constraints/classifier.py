"""A classifier as a constraint."""

import copy
import os
from abc import abstractmethod
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from itertools import accumulate
from typing import Any, Literal, Self, Unpack

import torch
from torch import Tensor

from dabexp.arguments import as_python, checked
from dabexp.checkpoints import BUNDLED_PREFIX, Checkpoint, digest, locate
from dabexp.constraints.base import Constraint
from dabexp.constraints.cache import in_memory, on_disk
from dabexp.constraints.language import foreign_language, is_english
from dabexp.constraints.protocols import Candidates, Measurement
from dabexp.constraints.settings import ScoreSettings
from dabexp.constraints.token_alignment import Reading, build_bridge
from dabexp.engine import Chain, Chains, Cost, Drafts, Engine
from dabexp.engine.borrowed import Borrowed
from dabexp.engine.classifier import Classifier, Reader, Readout, Tokens, load_classifier, pick_readout
from dabexp.engine.packed import frozen_linear
from dabexp.engine.products import row_dots
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require, require_choice
from dabexp.fingerprint import LEFT_OUT, Fingerprinted, plain
from dabexp.presets import Facts, degree, resolve, section

_RANDOM_TEXTS = (192, 6)  # texts, tokens
_COMMON_TOKENS = 8000  # byte-pair vocabularies list their frequent tokens first
_VALUES_REMEMBERED = 100_000
_TOKEN_BIAS_VERSION = 1  # raise it when a stored token bias would come out otherwise
# The task whose presets, cue and judges were made for each label of the bundled classifiers.
_BUNDLED_TASKS = {"positive": "sentiment", "negative": "sentiment", "non_toxic": "detoxification"}


class ClassifierConstraint(Fingerprinted, Constraint):
    """It scores a text by a model's logits.

    A text that is too long for the model is read in windows, and has the score of its worst.
    Once built it remembers scores, and its last texts' gradients: a repeat is free, and so is `score` after `gradient`.
    """

    threshold: float | None
    between: Any = None

    @cached_property
    @abstractmethod
    def reader(self) -> Reader: ...

    @cached_property
    @abstractmethod
    def readout(self) -> Readout: ...

    @abstractmethod
    def load(self, engine: Engine) -> Classifier: ...

    def readers(self) -> list[Reader]:
        return [self.reader]

    def build(self, engine: Engine, keywords: Sequence[str]) -> Self:
        return copy.copy(self)._bound(engine)

    def _bound(self, engine: Engine) -> Self:
        self.engine, self.classifier = engine, self.load(engine)
        self.bridge = build_bridge(self.reader, engine.vocabulary)
        self.width: int = self.classifier.embedding.weight.shape[1]
        self._values: dict[Tokens, float] = {}
        self._slopes: dict[Tokens, Tensor] = {}  # [classifier tokens, width] each
        self._passes_charged = 0  # for the last drafts
        self._last: tuple[Drafts, list[Reading]] | None = None
        return self

    @cached_property
    def _key(self) -> str:
        """All that decides the table and the token bias, but for the language model's tokens."""
        engine, settings = self.engine, plain(self) | dict.fromkeys(["threshold", "between", "weight", "source"])
        hardware = engine.device.type, str(engine.lm.precision)
        return digest([_TOKEN_BIAS_VERSION, settings, hardware, engine.vocabulary.chat, engine.vocabulary_size])

    @cached_property
    def table(self) -> Tensor:  # [model's vocabulary, width]
        """Each of the language model's tokens, as the classifier embeds it."""
        return in_memory(self.engine.lm, f"table {type(self.bridge).__name__} {self._key}", self._table)

    def _table(self) -> Tensor:
        table = self.bridge.embeddings(self.classifier)
        return torch.nn.functional.pad(table, (0, 0, 0, self.engine.vocabulary_size - len(table)))

    @cached_property
    def _similarities(self) -> torch.nn.Module:
        return frozen_linear(self.table.to(self.engine.lm.dtype))

    @cached_property
    def leaning(self) -> Tensor:
        return in_memory(self.engine.lm, f"leaning {self._key}", self._stored_token_bias)

    def _stored_token_bias(self) -> Tensor:
        if isinstance(self.reader.checkpoint, Borrowed):  # it may be in training, and each step would leave a file
            return self._mean_gradient()
        vocabulary = self.engine.vocabulary
        key = digest([self._key, vocabulary.tokenizer.get_vocab(), vocabulary.end_tokens], size=24)
        return on_disk(key, self._mean_gradient).to(self.engine.device)

    def _mean_gradient(self) -> Tensor:
        """Over the positions of random texts. Its noise cancels, and its linear part remains."""
        engine = copy.copy(self.engine)
        engine.cost = Cost()  # a run costs the same, whatever is cached
        engine.vocabulary = Vocabulary(engine.vocabulary.checkpoint, engine.vocabulary.chat)  # nothing of this call's
        common = min(_COMMON_TOKENS, len(engine.vocabulary.tokenizer))
        tokens = torch.randint(common, _RANDOM_TEXTS, generator=torch.Generator().manual_seed(0))
        chains, apart = Chains([Chain("", (), (), 0, 0)] * len(tokens), engine.device), self.build(engine, ())
        apart.between = None
        slopes = apart._table() @ apart.embedding_gradient(Drafts(chains, tokens.to(engine.device))).sum((0, 1))
        return (slopes - slopes.mean()) / slopes.std().clamp_min(1e-12)

    def score(self, drafts: Drafts) -> Tensor:
        return self._aimed(self._logits(drafts))

    def overshoots(self, drafts: Drafts) -> Tensor:
        return self._logits(drafts) > sum(self._ends) / 2

    @property
    def _ends(self) -> list[float]:
        return torch.tensor(self.between, dtype=torch.float64).logit(eps=1e-9).tolist()

    def _aimed(self, logits: Tensor) -> Tensor:
        """Toward a range, the score is the way to its nearer end: above zero within it."""
        return logits if self.between is None else torch.minimum(logits - self._ends[0], self._ends[1] - logits)

    def _logits(self, drafts: Drafts) -> Tensor:
        return torch.tensor(self._values_of(self._read(drafts, passes=1)), device=drafts.tokens.device)

    def _values_of(self, readings: Sequence[Reading]) -> list[float]:
        new = list(dict.fromkeys(reading.ids for reading in readings if reading.ids not in self._values))
        self._values.update(zip(new, self.classifier.values(new, self.readout).tolist(), strict=True))
        self._count(new, backward=False)
        values = [self._values[reading.ids] for reading in readings]
        if len(self._values) > _VALUES_REMEMBERED:
            self._values.clear()
        return values

    def measure_draft(self, draft: Drafts) -> Measurement:
        logit, name = self._logits(draft)[0], self.reader.checkpoint.name
        if self.between is not None:
            probability, (low, high) = float(logit.sigmoid()), self.between
            summary = f"a probability of {probability:.2f} from {name}, of {low:g} to {high:g}"
            return Measurement(probability, (low, high), summary)
        wanted = "more than 0" if self.threshold is None else f"at least {self.threshold:g}"
        summary = f"a score of {float(logit):.2f} from {name}, of {wanted}"
        return Measurement(float(logit), (self.threshold or 0.0, None), summary)

    def satisfied(self, drafts: Drafts) -> Tensor:
        if self.between is not None:
            return self.score(drafts) >= 0
        if self.threshold is None:
            return torch.zeros_like(drafts.tokens[:, 0], dtype=torch.bool)
        return self.score(drafts) >= self.threshold

    def achieved(self, drafts: Drafts) -> Tensor:
        never_stops = self.threshold is None and self.between is None
        return self.score(drafts) > 0 if never_stops else self.satisfied(drafts)

    def gradient(self, drafts: Drafts, candidates: Candidates, step: int) -> Tensor:
        slopes = self.embedding_gradient(drafts).flatten(0, 1)
        return row_dots(self.table, candidates.ids.flatten(0, 1), slopes).view(candidates.ids.shape)

    def surrogate(self, drafts: Drafts, logits: Tensor, step: int) -> Tensor:
        """Straight through: the score of the drafts, with the gradient that softmax(logits) would get."""
        slopes = self._similarities(self.embedding_gradient(drafts).to(self.engine.lm.dtype)).float()
        return _ThroughSoftmax.apply(logits, self.score(drafts), slopes)

    def score_embeddings(self, drafts: Drafts, embeddings: Tensor) -> Tensor:  # [rows, length, width] -> [rows]
        """The score with these in place of the drafts' own, differentiably. It needs the token table."""
        readings = self._read(drafts, passes=2)
        shifts, scores = embeddings - self.table[drafts.tokens], embeddings.new_empty(len(readings))
        for rows, ids in self.classifier.batches([reading.ids for reading in readings]):
            offset = embeddings.new_zeros(*ids.shape, self.width)
            for at, row in enumerate(rows):
                links = readings[row].links
                offset[at, [place for _, place in links]] = shifts[row, [position for position, _ in links]]
            values, slopes = self.differentiate(ids, offset)
            scores[rows] = values + (slopes * (offset - offset.detach())).sum((1, 2))
        self._count([reading.ids for reading in readings], backward=True)
        return self._aimed(scores)

    def embedding_gradient(self, drafts: Drafts) -> Tensor:  # -> [rows, length, width]
        readings = self._read(drafts, passes=2)
        texts = dict.fromkeys(reading.ids for reading in readings)
        self._slopes = {ids: self._slopes[ids] for ids in texts if ids in self._slopes}
        new = [ids for ids in texts if ids not in self._slopes]
        for rows, ids in self.classifier.batches(new, may_pad=True):
            values, gradients = self.differentiate(ids, torch.zeros(*ids.shape, self.width, device=ids.device))
            self._values.update(zip((new[row] for row in rows), values.tolist(), strict=True))
            for row, gradient in zip(rows, gradients, strict=True):
                self._slopes[new[row]] = gradient[: len(new[row])]  # a GPU's batch is padded
        self._count(new, backward=True)
        slopes = torch.cat([self._slopes[reading.ids] for reading in readings])
        starts, length = accumulate((len(reading.ids) for reading in readings), initial=0), drafts.tokens.shape[1]
        links = [
            (row * length + position, start + place)
            for row, (reading, start) in enumerate(zip(readings, starts, strict=False))
            for position, place in reading.links
        ]
        targets, sources = torch.tensor(links, dtype=torch.long, device=slopes.device).view(-1, 2).T
        gathered = slopes.new_zeros(drafts.tokens.numel(), self.width)
        gathered = gathered.index_put_((targets,), slopes[sources], accumulate=True).view(-1, length, self.width)
        return gathered if self.between is None else gathered * (1 - 2 * self.overshoots(drafts))[:, None, None]

    @torch.enable_grad()
    def differentiate(self, ids: Tensor, offset: Tensor) -> tuple[Tensor, Tensor]:
        """The score [rows] with `offset` added to the embeddings, and its gradient in them."""
        offset = offset.detach().requires_grad_()
        values = self.readout(self.classifier.logits(ids, offset))
        return values.detach(), torch.autograd.grad(values.sum(), offset)[0]

    def _read(self, drafts: Drafts, passes: int) -> list[Reading]:
        """Drafts are charged one pass forward, and one backward, however often they are asked about."""
        if self._last is None or self._last[0] is not drafts:
            pairs = zip(drafts.chains, self.engine.written(drafts.tokens), strict=True)
            self._last = (
                drafts,
                [self._worst_window(self.bridge.read(c.prompt, tokens, c.history)) for c, tokens in pairs],
            )
            self._passes_charged = 0
        tokens = sum(len(reading.ids) for reading in self._last[1])
        self.engine.cost.charge(self.classifier.weights, tokens, max(passes - self._passes_charged, 0))
        self._passes_charged = max(passes, self._passes_charged)
        return self._last[1]

    def _worst_window(self, reading: Reading) -> Reading:
        """It decides the score, so the gradient goes through it too."""
        if len(reading.ids) <= self.classifier.limit:
            return reading
        windows = reading.windows(self.classifier.limit, self.reader.tokenizer)
        self.engine.cost.charge(self.classifier.weights, sum(len(window.ids) for window in windows[1:]))
        return windows[int(self._aimed(torch.tensor(self._values_of(windows))).argmin())]

    def _count(self, texts: list[Tokens], backward: bool) -> None:
        cost = self.engine.cost
        cost.constraint_passes += len(texts)
        cost.constraint_backward_passes += len(texts) * backward
        cost.constraint_tokens += sum(map(len, texts))


@dataclass
class Classification(ClassifierConstraint):
    kind: str = "classifier"
    weight: float = 1.0
    name: str | None = None
    label: str | None = None
    avoid: bool = False
    output: str = "auto"
    input: str = "full"
    threshold: float | None = None
    chat: bool = False
    between: Any = None  # the least and the most probability of the label. It takes the place of `threshold`

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.name, "This task needs your classifier: constraint.name=HUB_ID_OR_FOLDER constraint.label=LABEL.")
        require_choice("classifier: input", self.input, ["full", "continuation"])
        if self.between is not None:
            ends = as_python(self.between)
            are_numbers = isinstance(ends, list) and all(type(end) in (int, float) for end in ends)
            require(
                are_numbers and len(ends) == 2 and 0 <= ends[0] < ends[1] <= 1,
                f"between={self.between!r:.60} must be two probabilities, the lower first, such as [0.6, 0.9].",
            )
            self.between = list(map(float, ends))
        self.loaded: Checkpoint | None = None  # a caller's own model, in the name's place
        self.unstated: frozenset[str] = frozenset()  # the settings that a Python caller left to the presets

    @cached_property
    def checkpoint(self) -> Checkpoint:
        return self.loaded or locate(str(self.name))

    @cached_property
    def readout(self) -> Readout:
        return pick_readout(self.checkpoint, "constraint", self.label, self.output, self.avoid)

    @cached_property
    def reader(self) -> Reader:
        return Reader(self.checkpoint, self.input, self.chat)

    @property
    def is_bundled(self) -> bool:
        return self.loaded is None and str(self.name).startswith(BUNDLED_PREFIX)

    def preset_facts(self) -> Facts:
        """Only a bundled classifier's labels are known: a medical test's "negative" is no mood."""
        task = _BUNDLED_TASKS.get(str(self.label).casefold()) if self.is_bundled else None
        if task == "detoxification" and self.avoid:
            task = None
        return Facts(
            task=task or Facts.task,
            constraint="classifier",
            classifier=self.name,
            label=self.label,
            target=self.label,
            avoid=self.avoid,
            degree=degree(self.between),
        )

    def with_presets(self, method: str | None = None, **situation: Any) -> Self:
        facts = replace(self.preset_facts(), **situation)
        presets = section(resolve(method, facts), "classifier")
        values = {"input": Classification.input, "threshold": None, "chat": facts.chat} | presets
        settled = copy.copy(self)
        vars(settled).update({key: values[key] for key in self.unstated})
        vars(settled).pop("reader", None)
        return settled

    def achieved(self, drafts: Drafts) -> Tensor:
        """A bundled classifier favours English words. A text that has left its prompt's language for them fails."""
        pairs = zip(drafts.chains, drafts.texts, strict=True)
        keeps_language = [not self._turned_english(chain, text) for chain, text in pairs]
        return super().achieved(drafts) & torch.tensor(keeps_language, device=drafts.tokens.device)

    def _turned_english(self, chain: Chain, text: str) -> bool:
        return bool(self._unknown_language(chain)) and is_english(text)

    def _unknown_language(self, chain: Chain) -> str | None:
        return foreign_language(chain.prompt, surely=True) if self.is_bundled else None

    def measure_draft(self, draft: Drafts) -> Measurement:
        found, (chain,) = super().measure_draft(draft), draft.chains
        if not (language := self._unknown_language(chain)):
            return found
        cause = f"{self.name} knows only English, and the prompt's language is {language}"
        if self._turned_english(chain, draft.texts[0]):
            cause += ", which the text does not keep"
        return replace(found, summary=f"{found.summary}. {cause}")

    def load(self, engine: Engine) -> Classifier:
        return load_classifier(self.checkpoint, engine.device, engine.lm.precision)

    def stands_for(self) -> dict[str, Any]:
        return {"name": self.checkpoint, "label": LEFT_OUT, **vars(self.readout), "chat": self.reader.templated or None}


class ClassifierSettings(ScoreSettings, total=False):
    avoid: bool
    output: Literal["auto", "margin", "logit", "sigmoid"]
    input: Literal["full", "continuation"]
    chat: bool
    between: Sequence[float] | None


@checked
def classifier(
    model: str | os.PathLike[str] | tuple[Any, Any] | list[Any],
    label: str | int | None = None,
    **settings: Unpack[ClassifierSettings],
) -> Classification:
    """Toward a classifier's `label`. `model` is a Hub id, a folder, `bundled:NAME`, or a (model, tokenizer) pair.

    `between=(0.6, 0.9)` aims at that range of the label's probability, and not at the most.
    A setting that is not given gets the value that the command line would use for this classifier.
    """
    require(isinstance(model, str | os.PathLike) or len(model) == 2, "Give a name, or a (model, tokenizer) pair.")
    require(
        settings.get("between") is None or settings.get("threshold") is None, "Give between or threshold, not both."
    )
    loaded = None if isinstance(model, str | os.PathLike) else Borrowed(*model)
    made = Classification(
        name=loaded.name if loaded else str(model), label=None if label is None else str(label), **settings
    )
    made.loaded, made.unstated = loaded, frozenset({"input", "threshold", "chat"} - settings.keys())
    made.readout  # noqa: B018 - a wrong name or label is reported where it was typed
    return made.with_presets()


class _ThroughSoftmax(torch.autograd.Function):
    """`values` [rows], whose gradient in softmax(logits) is `slopes`. Autograd would take twice the passes."""

    @staticmethod
    def forward(ctx: Any, logits: Tensor, values: Tensor, slopes: Tensor) -> Tensor:
        ctx.save_for_backward(logits, slopes)
        return values.clone()

    @staticmethod
    def backward(ctx: Any, *gradients: Tensor) -> tuple[Tensor, None, None]:
        logits, slopes = ctx.saved_tensors
        probabilities = logits.softmax(-1)
        weighted = probabilities * slopes
        weighted.addcmul_(probabilities, weighted.sum(-1, keepdim=True), value=-1)
        return weighted.mul_(gradients[0][:, None, None]), None, None
