"""From the arguments of a Python call to a request. What is not stated comes from the presets."""

import copy
import datetime
import secrets
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from pkgutil import resolve_name
from typing import Any, Literal, TypedDict

from dabexp.arguments import as_python, require_types
from dabexp.checkpoints import Checkpoint, Served
from dabexp.constraints.base import Combination, Constraint, Unconstrained
from dabexp.constraints.classifier import Classification
from dabexp.constraints.keywords import Keywords
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.tools import tools
from dabexp.engine import Decoding
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require, require_choice, require_positive, require_range
from dabexp.generation.cues import AUTO, choose_cue
from dabexp.generation.defaults import is_chat_model, model_sampling, preset_facts
from dabexp.generation.request import Names, Request, method_class
from dabexp.generation.rules import steered_by
from dabexp.methods import Method
from dabexp.presets import Facts, Setting, resolve, section, shipped
from dabexp.tasks import MAX_LENGTH, MAX_SAMPLES, Unit
from dabexp.words import as_typed, tidy_keywords

ChosenMethod = str | Mapping[str, Any] | Method
GENERATE_NAMES = Names("length", "samples", "stop", "banned", "the forbidden words", "chat=True", "cue")
WRITE_NAMES = replace(GENERATE_NAMES, length="max_tokens", samples="n")


class Settings(TypedDict, total=False):
    """None stands for the default, but `cue=None` is no cue."""

    seed: int | None
    chat: bool | None
    system: str | None
    cue: str | Sequence[str] | bool | None
    date: str | None
    template: Mapping[str, Any] | None
    repetition_penalty: float | None
    banned: Sequence[str | int] | None
    cache: Literal["auto", "tree", "static", "graph"] | None
    trace: bool | None


class WriteSettings(Settings, total=False):
    max_tokens: int | None
    temperature: float | None
    stop: str | Sequence[str] | None
    tools: Sequence[Any] | None
    tool_choice: str | Mapping[str, Any] | None


class GenerateSettings(Settings, total=False):
    samples: int | None
    length: int | None
    stop: Literal["length", "eos", "sentence"] | None
    forms: Literal["exact", "inflected"] | None
    preamble: str | None
    task: str | None
    profile: Literal["default", "paper"] | None
    tuned: bool | None
    batch_size: int | str | None


@dataclass(frozen=True, kw_only=True)
class Options:
    """What a call states. None leaves a setting to the presets, or to the model."""

    names: Names = GENERATE_NAMES
    is_reply: bool = False  # a reply ends by itself, and is shown without a space in front
    speaker: str = "user"  # who wrote the prompt: the assistant's own message is continued
    stop_strings: Sequence[str] = ()
    tools: Constraint | None = None  # it joins the constraint of each prompt
    temperature: float | None = None
    seed: int = 0
    chat: bool | None = None
    system: str | None = None
    cue: Any = AUTO
    date: str = field(default_factory=lambda: datetime.date.today().isoformat())
    template: Mapping[str, Any] | None = None
    repetition_penalty: float | None = None
    banned: list[Any] | None = None
    cache: str = "auto"
    samples: int | None = None
    length: int | None = None
    stop: str | None = None
    forms: str | None = None
    preamble: str | None = None
    task: str | None = None
    profile: str = "default"
    tuned: bool = True
    batch_size: int | str = "auto"
    trace: bool = False

    def __post_init__(self) -> None:
        if self.length is not None:
            require_range(self.names.length, self.length, 1, MAX_LENGTH)
        if self.samples is not None:
            require_range(self.names.samples, self.samples, 1, MAX_SAMPLES)
        if self.temperature is not None:
            require_range("temperature", self.temperature, 0)
        if self.repetition_penalty is not None:
            require_positive("repetition_penalty", self.repetition_penalty)
        if self.task is not None:
            require_choice("task", self.task, shipped("task"))
        size = str(self.batch_size)
        require(size == "auto" or (size.isdecimal() and int(size)), f"batch_size={size} must be auto, or 1 or more.")


def write_options(call: str, settings: Mapping[str, Any], samples: int = 1) -> Options:
    """For `write`, `stream` and `batch`."""
    stated = _stated(call, WriteSettings, settings)
    listed, choice = stated.pop("tools", []), stated.pop("tool_choice", "auto")
    require(listed or choice in ("auto", "none"), f"tool_choice={choice!r:.60} needs tools.")
    stated["tools"] = tools(listed, choice) if listed else None
    stop = stated.pop("stop", [])
    strings = [stop] if isinstance(stop, str) else list(stop)
    require(all(one and isinstance(one, str) for one in strings), f"stop={stop!r:.60} must be strings, none empty.")
    length = stated.pop("max_tokens", None)
    stated.setdefault("seed", secrets.randbits(32))
    stated.setdefault("banned", ["eos"])
    return Options(
        names=WRITE_NAMES, is_reply=True, stop="eos", stop_strings=strings, samples=samples, length=length, **stated
    )


def generate_options(settings: Mapping[str, Any]) -> Options:
    return Options(**_stated("generate", GenerateSettings, settings))


def _stated(call: str, types: type, settings: Mapping[str, Any]) -> dict[str, Any]:
    require_types(call, types, settings)
    return {key: as_python(value) for key, value in settings.items() if value is not None or key == "cue"}


def build_request(
    model: Checkpoint, units: list[Unit], constraint: Constraint, method: ChosenMethod | None, options: Options
) -> Request:
    """It is not yet checked."""
    if options.tools:
        constraint = options.tools if isinstance(constraint, Unconstrained) else constraint & options.tools
    facts = facts_for(model, constraint, options)
    name = _method_name(method, constraint, model)
    presets = resolve(name, facts)
    chosen = _method(method, name, presets, model if facts.chat else None)
    if options.temperature is not None:
        chosen = _at_temperature(chosen, options.temperature)
    require(facts.chat or not options.system, "system needs a chat model, and chat=True.")

    def setting(key: str) -> Any:
        stated = getattr(options, key.rpartition(".")[2])
        return presets[key].value if stated is None else stated

    length = options.length if options.is_reply else setting("task.length")
    return Request(
        units=units,
        constraint=_with_presets(constraint, name, facts, options.task, setting("task.forms")),
        method=chosen,
        vocabulary=Vocabulary(
            model,
            facts.chat,
            options.system,
            options.date,
            options.template,
            options.stop_strings,
            options.speaker,
            bare=options.is_reply,
        ),
        decoding=Decoding(
            stop=setting("task.stop"),
            logit_scale=chosen.logit_scale,
            repetition_penalty=setting("decoding.repetition_penalty"),
            banned=setting("decoding.banned"),
        ),
        length=length,
        samples=setting("task.samples"),
        seed=int(options.seed),
        cue=choose_cue(options.cue, presets, chosen, facts.chat, options.names.cue),
        preamble=setting("task.preamble"),
        batch_size=None if options.batch_size == "auto" else int(options.batch_size),
        cache=options.cache,
        trace=options.trace,
        names=options.names,
    )


def facts_for(model: Checkpoint, constraint: Constraint, options: Options) -> Facts:
    """All that a preset may ask about this call."""
    facts = preset_facts(constraint)
    chat = is_chat_model(model) if options.chat is None else options.chat
    task = options.task or facts.task
    return replace(facts, task=task, model=model.name, chat=chat, profile=options.profile, tuned=options.tuned)


def _method_name(chosen: ChosenMethod | None, constraint: Constraint, model: Checkpoint) -> str | None:
    """None for an object, which has no presets."""
    require(isinstance(chosen, str | Mapping | Method | None), f"method={chosen!r:.60} is no name and no object.")
    if isinstance(chosen, Method):
        return None
    name = chosen.get("name") if isinstance(chosen, Mapping) else chosen
    if name is None:
        dab = method_class("dab")()
        dab_fits = chosen or dab.objection(steered_by(dab, constraint)) is None
        return "dab" if dab_fits and not isinstance(model, Served) else "search"
    require_choice("method", name, shipped("method"))
    return name


def _method(
    chosen: ChosenMethod | None, name: str | None, presets: Mapping[str, Setting], chat_model: Checkpoint | None
) -> Method:
    """Its presets, then a chat model's own way to sample, then what is stated."""
    if isinstance(chosen, Method):
        return copy.copy(chosen)
    stated = dict(chosen) if isinstance(chosen, Mapping) else {}
    kind = resolve_name(stated.pop("_target_")) if "_target_" in stated else method_class(str(name))
    require_types(f"method={name}", kind, stated)
    defaults = {"name": name} | section(presets, "method") | (model_sampling(kind, chat_model) if chat_model else {})
    return kind(**_merged(defaults, stated))


def _merged(under: Any, over: Any) -> Any:
    if isinstance(under, Mapping) and isinstance(over, Mapping):
        return {**under, **{key: _merged(under.get(key), value) for key, value in over.items()}}
    return over


def _at_temperature(method: Method, temperature: float) -> Method:
    has_one = method.tempers_text and "temperature" in (setting.name for setting in fields(method))
    require(has_one, f"{method.called} does not draw its tokens at a temperature. Leave temperature out.")
    return replace(method, **dict[str, Any](temperature=temperature))


def _with_presets(constraint: Constraint, method: str | None, facts: Facts, task: str | None, forms: str) -> Constraint:
    """The same parts in the same order, each with its own defaults for this call. `task` is a stated one."""
    situation = {"chat": facts.chat, "profile": facts.profile, "tuned": facts.tuned} | ({"task": task} if task else {})
    has_keywords = any(isinstance(part, Keywords) for part in constraint.leaves())
    parts = []
    for stated in constraint.leaves():
        part = stated.with_presets(method, **situation)
        if isinstance(part, Keywords | Forbidden) and part.words and forms != "exact":
            part = replace(part, words=[as_typed(tidy_keywords([word], forms=forms))[0] for word in part.words])
        if (
            isinstance(part, Classification)
            and has_keywords
            and part.threshold is None
            and "threshold" in part.unstated
        ):
            # Without one, no chain could stop once it has its keywords.
            part.threshold = shipped("constraint")["combined"]["parts"]["classifier"]["threshold"]
        parts.append(part)
    return Combination.of(parts) if len(parts) > 1 else parts[0]
