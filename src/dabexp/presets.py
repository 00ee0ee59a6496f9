"""The settings that apply where none are stated, for Python and for the command line alike.

A file of conf/presets is a list of rules, read from top to bottom. Each rule whose `when` holds `set`s its values.
"""

import json
from collections.abc import Mapping
from contextlib import suppress
from copy import deepcopy
from dataclasses import asdict, dataclass, fields
from functools import cache
from importlib import resources
from string import Template
from types import EllipsisType
from typing import Any

import yaml

from dabexp.errors import require, require_choice

COMMON = "common"  # the file of the rules that are no method's
PROFILES = ("default", "paper")
SAMPLING = ("temperature", "top_p", "top_k", "min_p")  # the settings that a chat model may have its own defaults for
DEFAULTS: dict[str, Any] = {
    "task.samples": 4,
    "task.length": 20,
    "task.stop": "length",
    "decoding.repetition_penalty": 1.2,
    "decoding.banned": ["eos", "newline"],
}
# `cues` are the shipped lines. With `cue_by_default`, a method that asks for a cue reads them unasked.
_CUE_DEFAULTS: dict[str, Any] = {"cues": [], "cue_by_default": False}
_TASK_DEFAULTS: dict[str, Any] = {"task.forms": "exact", "task.preamble": None}


@dataclass(frozen=True, kw_only=True)
class Facts:
    """What a rule can ask about a run, or quote as `${fact}`."""

    task: str = "attribute"  # in Python, the one that a part of the constraint brings, unless one is stated
    constraint: str | None = None  # its kind: classifier, keywords, combined, described, function
    classifier: str | None = None  # its name, where the constraint is one classifier
    label: str | None = None  # that classifier's
    avoid: bool = False  # whether it steers away from the label
    degree: str | None = None  # where it aims at a range: low, mild or strong
    target: str | None = None  # the label that is steered for: positive or negative, in the sentiment task
    description: str | None = None
    instruction: str | EllipsisType | None = ...  # by default, the task's
    model: str | None = None  # a Hub id or a folder; a rule names its last part
    chat: bool = False
    profile: str = "default"
    tuned: bool = True  # never, in the paper's profile

    @property
    def goal(self) -> str | None:
        """What is steered for: the task under a classifier, and else the constraint's kind."""
        return self.task if self.constraint == "classifier" else self.constraint


@dataclass(frozen=True)
class Setting:
    value: Any
    rule: str | None = None  # without one, it is a default, or stands in the task's file


def resolve(method: str | None, facts: Facts) -> dict[str, Setting]:
    """By dotted key, under method, task, decoding, classifier, keywords and metrics; and the shipped `cues`.

    A key that is left out has its class's default. `method` is None for one that has no presets.
    """
    require_choice("profile", facts.profile, PROFILES)
    known = _known(method, facts)
    defaults = DEFAULTS | _CUE_DEFAULTS | _TASK_DEFAULTS
    defaults |= {f"task.{key}": value for key, value in task_file(facts.task).items() if f"task.{key}" in defaults}
    defaults |= {"task.target": known["target"], "task.instruction": known["instruction"]}
    settings = {key: Setting(deepcopy(value)) for key, value in defaults.items()} | _matching(COMMON, known)
    if method is not None:
        require_choice("method", method, shipped("method"))
        settings |= {f"method.{key}": setting for key, setting in _matching(method, known).items()}
        if recipe := _recipe_for(method, known):
            settings["method.recipe"] = Setting(recipe)
    return settings


def _known(method: str | None, facts: Facts) -> dict[str, Any]:
    """The facts, with what follows from them and from the task's file."""
    known = asdict(facts) | {"method": method, "goal": facts.goal, "model": str(facts.model).rpartition("/")[2]}
    known["tuned"] = facts.tuned and facts.profile == "default"
    task = _task_node(facts.task)
    if targets := task.get("targets"):
        target = str(facts.target).casefold()
        known["target"] = target if target in targets else task["target"]
    if facts.instruction is ...:
        known["instruction"] = _filled(task.get("instruction"), known)
    return known


def _matching(file: str, known: Mapping[str, Any]) -> dict[str, Setting]:
    """What the rules of one file set."""
    settings: dict[str, Setting] = {}
    for number, rule in enumerate(rules()[file], start=1):
        if all(known[fact] in _listed(wanted) for fact, wanted in rule["when"].items()):
            when = json.dumps(rule["when"]).replace('"', "")
            name = f"rule {number} of conf/presets/{file}.yaml, when: {when}"
            settings |= {key: Setting(_filled(value, known), name) for key, value in rule["set"].items()}
    return settings


def task_file(task: str | None) -> dict[str, Any]:
    """The plain values of a shipped task. Those that ask Hydra for another are left out."""
    return {key: value for key, value in _task_node(task).items() if "${" not in str(value)}


def _task_node(task: str | None) -> dict[str, Any]:
    file = shipped("task").get(str(task), {})
    return file.get("task", file)


def degree(between: Any) -> str | None:
    """By the middle of a range of probabilities. One that is no range is left for its constraint to refuse."""
    with suppress(TypeError):
        middle = sum(between) / 2
        return "low" if middle < 0.5 else "mild" if middle < 0.92 else "strong"
    return None


def section(settings: Mapping[str, Setting], name: str) -> dict[str, Any]:
    """The values under one key: `DAB(**section(settings, "method"))`."""
    prefix = f"{name}."
    return {key.removeprefix(prefix): setting.value for key, setting in settings.items() if key.startswith(prefix)}


@cache
def shipped(group: str) -> dict[str, Any]:
    """The files of a folder of conf, by name."""
    files = sorted(resources.files("dabexp.conf").joinpath(group).iterdir(), key=lambda file: file.name)
    return {file.name.removesuffix(".yaml"): yaml.safe_load(file.read_bytes()) for file in files if file.is_file()}


@cache
def rules() -> dict[str, list[dict[str, dict[str, Any]]]]:
    """By file. The keys of a method or a constraint are checked against its class, once that is imported."""
    strays = sorted(shipped("presets").keys() ^ {COMMON, *shipped("method")})
    require(not strays, f"conf/presets needs one file for each method, and {COMMON}. Check: {', '.join(strays)}.")
    choices: dict[str, Any] = {fact.name: None for fact in fields(Facts)}
    choices |= {group: shipped(group) for group in ("task", "constraint", "method")}
    choices |= {"goal": shipped("task") | shipped("constraint"), "profile": PROFILES}
    for file, listed in shipped("presets").items():
        for rule in listed:
            require(list(rule) == ["when", "set"], f"conf/presets/{file}.yaml: a rule has `when`, and then `set`.")
            for fact, wanted in rule["when"].items():
                require_choice(f"conf/presets/{file}.yaml: when", fact, choices)
                for value in _listed(wanted) if choices[fact] else []:
                    require_choice(f"conf/presets/{file}.yaml: {fact}", value, choices[fact])
    for key in ruled(COMMON):  # elsewhere, no setting would ask for it
        asked = key in (*DEFAULTS, *_CUE_DEFAULTS) or f"${{preset:{key}," in str(shipped("metrics")["default"])
        require(asked or key.partition(".")[0] in shipped("constraint"), f"conf/presets: there is no key {key}.")
    return shipped("presets")


def ruled(file: str) -> set[str]:
    """The keys that some rule of it sets."""
    return {key for rule in shipped("presets")[file] for key in rule["set"]}


def _listed(value: Any) -> list[Any]:
    return value if isinstance(value, list) else [value]


def _filled(value: Any, known: Mapping[str, Any]) -> Any:
    """A copy, with each `${fact}` filled in. In a file that Hydra reads too, that is written `${.fact}`."""
    if isinstance(value, list):
        return [_filled(entry, known) for entry in value]
    if not isinstance(value, str):
        return deepcopy(value)
    template = Template(value.replace("${.", "${"))
    for name in template.get_identifiers():
        require_choice("conf: ${…}", name, known)
        if template.template == f"${{{name}}}":  # alone, it keeps its type, and so may be None
            return known[name]
    return template.substitute(known)


def _recipe_for(method: str, known: Mapping[str, Any]) -> dict[str, Any] | None:
    """The recipe that the method's file names for this task, if there is one."""
    name = _filled(shipped("method")[method].get("defaults", [{}])[0].get("optional /recipe@recipe"), known)
    if name not in shipped("recipe"):
        return None
    recipe = _recipe(name)
    return recipe | {"data": {key: _filled(value, recipe["data"]) for key, value in recipe["data"].items()}}


def _recipe(name: str) -> dict[str, Any]:
    """Over those that its defaults list names."""
    file, recipe = dict(shipped("recipe")[name]), dict[str, Any]()
    for layer in [*(_recipe(parent) for parent in file.pop("defaults", []) if parent != "_self_"), file]:
        recipe |= deepcopy(layer) | {"data": recipe.get("data", {}) | layer.get("data", {})}
    return recipe
