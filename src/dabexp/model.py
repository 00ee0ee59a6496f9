"""`dabexp.Model`."""

import os
from collections.abc import Callable, Generator, Iterable, Mapping, Sequence
from contextlib import AbstractContextManager
from typing import TYPE_CHECKING, Any, Unpack

import torch

from dabexp.arguments import as_python
from dabexp.checkpoints import Checkpoint, locate
from dabexp.console import miss_line, misses, say, warn, writing_progress
from dabexp.constraints.base import Constraint, Unconstrained, with_kind
from dabexp.engine import Engine
from dabexp.engine.borrowed import Borrowed, lent
from dabexp.engine.hardware import DTYPES, pick_device, pick_precision
from dabexp.engine.language_model import LanguageModel, load_language_model
from dabexp.engine.server import connect
from dabexp.engine.weights import require_causal
from dabexp.errors import require
from dabexp.generation.batches import Batch, built_constraint, in_batches, prepared_engine
from dabexp.generation.prompts import Prompt, reply_requests, table_request
from dabexp.generation.reply import Reply, stream_reply, write_replies
from dabexp.generation.request import Request
from dabexp.generation.rows import row_batches
from dabexp.generation.settings import (
    ChosenMethod,
    GenerateSettings,
    Options,
    WriteSettings,
    generate_options,
    write_options,
)
from dabexp.methods.base import Fit, Trained
from dabexp.streams import Stream
from dabexp.tasks.units import given_prompts

if TYPE_CHECKING:
    import pandas as pd


class Model:
    """A causal language model to steer.

    `Model(lm, tokenizer)` borrows yours: it is not copied, and is left as it was. `Model.load(name)` loads one of
    dabexp's own, which runs faster on a CPU.
    """

    def __init__(self, lm: Any, tokenizer: Any) -> None:
        self._start(Borrowed(lm, tokenizer))

    @classmethod
    def load(
        cls, name: str | os.PathLike[str], device: str | torch.device = "auto", precision: str = "auto"
    ) -> "Model":
        """`name` is a Hub id or a folder."""
        model, place = cls.__new__(cls), pick_device(str(device))
        model._start(locate(os.fspath(name)))
        model._loaded = load_language_model(model._checkpoint, place, DTYPES[pick_precision(precision, place)])
        return model

    @classmethod
    def connect(
        cls,
        url: str,
        tokenizer: str | os.PathLike[str],
        device: str | torch.device = "auto",
        precision: str = "auto",
        timeout: float | None = None,
        parallel: int | None = None,
        served_name: str | None = None,
    ) -> "Model":
        """The model of a llama.cpp, vLLM or SGLang server. A key is read from DABEXP_API_KEY.

        `tokenizer` is the Hub id or the folder of that model, whose weights are not read. `device` and `precision` are
        for the classifiers. A request holds at most `parallel` texts, and may take `timeout` seconds. `served_name`
        picks one of a server's several models, such as a LoRA.
        """
        model, place = cls.__new__(cls), pick_device(str(device))
        model._start(connect(url, locate(os.fspath(tokenizer)), timeout, parallel, served_name))
        model._loaded = load_language_model(model._checkpoint, place, DTYPES[pick_precision(precision, place)])
        return model

    def _start(self, checkpoint: Checkpoint) -> None:
        require_causal(checkpoint, "model")
        self._checkpoint, self._warned = checkpoint, set[str]()
        self._loaded: LanguageModel | None = None

    def write(
        self,
        prompt: Prompt,
        constraint: Constraint | None = None,
        method: ChosenMethod = "search",
        **settings: Unpack[WriteSettings],
    ) -> Reply:
        """One text. For a chat model a string is the user's turn, and a last message of the assistant's is continued.

        It has at most `max_tokens`: by default 256, or as many as there is room for. It ends before any string of
        `stop`. With no `seed`, two calls differ. `tools` are functions, or definitions in OpenAI's form, that the model
        may call. `trace=True` fills `Reply.steps`. `method` and the other settings are as for `generate`.
        """
        (reply,) = self._replies([prompt], [_given(constraint)], method, write_options("write", settings))
        return reply

    def batch(
        self,
        prompts: Iterable[Prompt],
        constraints: Constraint | Iterable[Constraint | None] | None = None,
        method: ChosenMethod = "search",
        *,
        n: int = 1,
        **settings: Unpack[WriteSettings],
    ) -> list[Reply]:
        """`n` replies to each prompt in turn, from shared forward passes. Give one constraint, or one for each."""
        require(
            isinstance(prompts, Iterable) and not isinstance(prompts, str | bytes | Mapping),
            "prompts must be a list, of strings or of conversations.",
        )
        require(type(as_python(n)) is int, f"n={n!r:.60} must be int.")
        listed = list(prompts)
        if isinstance(constraints, Iterable):
            each = list(map(_given, constraints))
        else:
            each = [_given(constraints)] * len(listed)
        require(
            len(each) == len(listed),
            f"There are {len(listed)} prompts and {len(each)} constraints. Give one constraint, or one for each.",
        )
        return self._replies(listed, each, method, write_options("batch", settings, int(n)))

    def _replies(
        self, prompts: Sequence[Prompt], constraints: Sequence[Constraint], method: ChosenMethod, options: Options
    ) -> list[Reply]:
        numbered: list[tuple[int, Reply]] = []

        def write(batch: Batch) -> list[tuple[int, Reply]]:
            _report_progress(batch, show, len(numbered), len(prompts) * batch.request.samples)
            return write_replies(batch)

        with self._lent(constraints), writing_progress() as show:
            for request in reply_requests(self._checkpoint, prompts, constraints, method, options, _train):
                for replies in in_batches(self._engine(request), request, request.units, write):
                    numbered += replies
        return [reply for _, reply in sorted(numbered, key=lambda pair: pair[0])]

    def stream(
        self,
        prompt: Prompt,
        constraint: Constraint | None = None,
        method: ChosenMethod = "search",
        **settings: Unpack[WriteSettings],
    ) -> Generator[str, None, Reply]:
        """The text of `write`, in pieces that are never taken back. The generator returns the `Reply`."""
        constraints, options = [_given(constraint)], write_options("stream", settings)
        # The bar ends at the first piece, as it would overwrite the line on which the caller prints that.
        with self._lent(constraints), writing_progress() as show:
            (request,) = reply_requests(self._checkpoint, [prompt], constraints, method, options, _train)
            engine, (unit,) = self._engine(request), request.units
            built = built_constraint(engine, request, unit.keywords, request.budget(unit))
            batch = Batch.start(engine, request, [unit], built)
            _report_progress(batch, show, 0, 1)
            stream = Stream(stream_reply(batch))
            pieces = iter(stream)
            piece = next(pieces, None)
        while piece is not None:
            yield piece
            # The models are not held between pieces: their reader may change threads, or never return.
            with self._lent(constraints, begun=True):
                piece = next(pieces, None)
        return stream.result

    def generate(
        self,
        prompts: str | os.PathLike[str] | Iterable[Prompt | Mapping[str, Any]],
        constraint: Constraint | None = None,
        method: ChosenMethod | None = None,
        metrics: Any = (),
        **settings: Unpack[GenerateSettings],
    ) -> "pd.DataFrame":
        """One row for each sample, with the columns of generations.jsonl, and one for each of `metrics`.

        `prompts` may be a DataFrame or a Dataset with a column `prompt` or `messages`, or the Path of a file.
        `method` is a name, a dict with a `name` and changes to its settings, or an object. By default it is `dab`, or
        `search` for a constraint that `dab` cannot serve. A metric is a name or an object. Whatever is not given is as
        on the command line.
        """
        import pandas as pd

        listed, constraint, options = given_prompts(prompts), _given(constraint), generate_options(settings)
        names = list(metrics) if isinstance(metrics, list | tuple) else [metrics]
        with self._lent([constraint]):
            request, task = table_request(self._checkpoint, listed, constraint, method, options, _train)
            engine, scorers = self._engine(request), []
            if names:  # their libraries take seconds to import
                from dabexp.experiment.config.compose import default_judges
                from dabexp.experiment.metrics import metrics_for
                from dabexp.experiment.score import texts_of
                from dabexp.metrics.base import compute

                scorers = metrics_for(names, default_judges(task), task, request, engine.device)
            rows = [row for batch in row_batches(engine, request, request.units) for row in batch["samples"]]
            if misses(rows):
                say(miss_line(rows, list(map(vars, request.constraint.leaves())), hasattr(request.method, "steps")))
            frame = pd.DataFrame(rows)
            for metric in scorers:
                for name, values in compute(metric, texts_of(rows, request.units)).items():
                    frame[metric.field(name) if name in frame else name] = pd.Series(values, dtype=float)
            return frame

    def _engine(self, request: Request) -> Engine:
        for warning in sorted(set(request.warnings()) - self._warned):
            warn(warning)
            self._warned.add(warning)
        lm, checkpoint = self._loaded, self._checkpoint
        if isinstance(checkpoint, Borrowed):
            lm = load_language_model(checkpoint, checkpoint.device, checkpoint.model.dtype)
        assert lm is not None
        return prepared_engine(lm, request)

    def _lent(self, constraints: Iterable[Constraint], begun: bool = False) -> AbstractContextManager[None]:
        """While it lasts, the models that the caller has loaded are in the state that steering needs."""
        readers = [checkpoint for constraint in constraints for checkpoint in constraint.checkpoints()]
        return lent(dict.fromkeys([self._checkpoint, *readers]), begun)


def _report_progress(batch: Batch, show: Callable[[float, int], None], done: int, total: int) -> None:
    """`done` of `total` replies were written before this batch."""
    size, cost = len(batch.chains), batch.engine.cost  # a hook that held its own engine would keep the cache alive
    batch.engine.on_progress = lambda fraction: show((done + fraction * size) / total, cost.lm_tokens)


def _given(constraint: Constraint | None) -> Constraint:
    return Unconstrained() if constraint is None else with_kind(constraint)


def _train(recipe: Mapping[str, Any], model: Checkpoint, fit: Fit | None = None) -> Trained:
    from dabexp.experiment.train.cache import cached_training  # only for a method that orders a steer

    return cached_training(recipe, model, fit)
