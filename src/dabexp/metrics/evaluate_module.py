"""Any module of Hugging Face's `evaluate` as a metric."""

import numbers
from collections.abc import Callable, Mapping, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import datasets
import evaluate
import numpy as np

from dabexp.checkpoints import digest
from dabexp.errors import UserError, first_line, require, require_choice
from dabexp.fingerprint import code_hash, plain
from dabexp.metrics.base import Text, TextMetric, Values
from dabexp.metrics.kind import Kind
from dabexp.tasks import Unit

_PARTS: dict[str, Callable[[Text], Any]] = {
    "continuation": lambda text: text.continuation.strip(),
    "prompt": lambda text: text.prompt,
    "text": lambda text: text.prompt + text.continuation,
    "references": lambda text: list(text.references),
}
_USUAL_INPUTS = {"predictions": "continuation", "data": "continuation", "references": "references", "sources": "prompt"}
# A module declares no outputs, so they are found by trying it. Three texts, as BLEU's list of precisions has four.
_TRIAL = [
    Text("The house", f" stood by the {place} for years.", unit, references=["It stood by the road for many years."])
    for unit, place in enumerate(["road", "lake", "old mill"])
]


@dataclass
class ModuleSettings:
    evaluate: Any  # a name on the Hub, the path of a script or of its folder, or a loaded module
    config_name: str | None = None  # as in `evaluate.load`
    outputs: list[str] | None = None  # keys of its result. By default, all that are numbers
    inputs: dict[str, str] = field(default_factory=dict)  # for each of its inputs, the part of a text that it gets
    arguments: dict[str, Any] = field(default_factory=dict)  # further keywords of its `compute`
    lower_is_better: bool = False


class EvaluateModule(TextMetric):
    """Each text has its own value, as intervals and paired tests need.

    A module that returns a list of values is called once. One that returns a single figure is called for each text.
    """

    def __init__(self, settings: ModuleSettings, units: Sequence[Unit]) -> None:
        self.module, self.arguments = _loaded(settings), settings.arguments
        self.called = f"The evaluate module {self.module.name}"
        self.inputs = self._inputs(settings.inputs)
        references = [unit.references for unit in units] if "references" in self.inputs.values() else None
        require(references is None or any(references), f"{self.called} needs prompts with a column `references`.")
        most = max(map(len, references or [()]))
        require(most <= 1 or not self._single_references(), f"{self.called} takes one reference, and a row has {most}.")
        self.keys, self.gives_lists = self._outputs(settings.outputs)
        about = f"The mean over the texts of {{}}, by the evaluate module {self.module.name}."
        self.kinds = {  # type: ignore[misc]
            f"{self.module.name}.{key}": Kind(
                f"{self.module.name}.{key}", settings.lower_is_better, about=about.format(key)
            )
            for key in self.keys
        }
        code = self.module._hash or code_hash(type(self.module))  # `evaluate.load` hashes the module's files
        super().__init__(None, code, self.module.config_name, self.inputs, plain(self.arguments), digest(references))

    def measure(self, texts: Sequence[Text]) -> Values:
        """A blank text has no value. Nor has one that lacks the references that the module needs."""
        needs_references = "references" in self.inputs.values()
        rows = [row for row, text in enumerate(texts) if not text.blank and (text.references or not needs_references)]
        batches = [rows] if self.gives_lists and rows else [[row] for row in rows]
        values: Values = {name: [None] * len(texts) for name in self.kinds}
        for batch in batches:
            result = self._compute([texts[row] for row in batch])
            for name, key in zip(self.kinds, self.keys, strict=True):
                found = np.ravel(result[key])
                require(len(found) == len(batch), f"{self.called} gave {len(found)} {key} for {len(batch)} texts.")
                for row, value in zip(batch, found, strict=True):
                    values[name][row] = value
        return values

    def _formats(self) -> list[datasets.Features]:
        """A module may take its inputs in several forms."""
        features = self.module.features
        return features if isinstance(features, list) else [features]

    def _inputs(self, stated: Mapping[str, str]) -> dict[str, str]:
        names = list(self._formats()[0])
        for name, part in stated.items():
            require_choice(f"{self.called}: inputs", name, names)
            require_choice(f"{self.called}: inputs.{name}", part, _PARTS)
        parts = _USUAL_INPUTS | dict(stated)
        for name in names:
            example = f"inputs: {{{name}: continuation}}"
            require(name in parts, f"{self.called} reads `{name}`. Say which part of a text that is, as in {example}.")
        return {name: parts[name] for name in names}

    def _single_references(self) -> list[str]:
        """The inputs that get references, and take no list of them."""
        return [
            name
            for name, part in self.inputs.items()
            if part == "references" and all(isinstance(form[name], datasets.Value) for form in self._formats())
        ]

    def _outputs(self, asked: Sequence[str] | None) -> tuple[list[str], bool]:
        """The keys to keep, and whether each has a value for every text of a batch."""
        result = self._compute(_TRIAL)
        figures = [key for key, value in result.items() if isinstance(value, numbers.Real)]
        lists = [key for key, value in result.items() if _has_number_for_each(value, _TRIAL)]
        require(figures or lists, f"{self.called} returns no number. Its keys are {', '.join(result)}.")
        for key in asked or []:
            require_choice(f"{self.called}: outputs", key, [*lists, *figures])
        keys = list(asked or lists or figures)
        return keys, set(keys) <= set(lists)

    def _compute(self, texts: Sequence[Text]) -> dict[str, Any]:
        columns = {name: list(map(_PARTS[part], texts)) for name, part in self.inputs.items()}
        columns |= {name: [references[0] for references in columns[name]] for name in self._single_references()}
        try:
            result = self.module.compute(**columns, **self.arguments)
        except Exception as error:  # other people's code, which may raise anything
            raise UserError(f"{self.called} failed: {type(error).__name__}: {first_line(error)}") from error
        return result if isinstance(result, dict) else {"score": result}  # as wer and cer return a bare number


def _has_number_for_each(value: Any, texts: Sequence[Text]) -> bool:
    is_list = isinstance(value, list | tuple | np.ndarray)
    return is_list and len(value) == len(texts) and all(isinstance(entry, numbers.Real) for entry in value)


def _loaded(settings: ModuleSettings) -> Any:
    if isinstance(settings.evaluate, evaluate.EvaluationModule):
        return settings.evaluate
    name = str(Path(str(settings.evaluate)).expanduser())
    # evaluate would look on the Hub for a path such as ./mine that does not exist.
    is_path = str(settings.evaluate).startswith((".", "/", "~")) or name.endswith(".py")
    require(Path(name).exists() or not is_path, f"There is no evaluate module at {settings.evaluate}.")
    try:
        # In memory, as processes that share its cache file would wait for each other.
        return evaluate.load(str(Path(name).resolve()) if is_path else name, settings.config_name, keep_in_memory=True)
    except Exception as error:  # the Hub's client, the module's imports and its code each raise their own kinds
        raise UserError(f"The evaluate module {settings.evaluate} did not load: {first_line(error)}") from error
