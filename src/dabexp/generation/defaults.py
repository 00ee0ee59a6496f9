"""What the settings that a caller leaves out depend on: the constraint's parts, and the model's own way to sample."""

from dataclasses import fields, replace
from typing import Any

from dabexp.checkpoints import Checkpoint
from dabexp.constraints import Constraint
from dabexp.constraints.classifier import Classification
from dabexp.constraints.rule import Rule
from dabexp.engine.weights import load_generation_config, load_tokenizer
from dabexp.generation.rules import banned_words
from dabexp.methods import Method
from dabexp.presets import SAMPLING, Facts

# Where several parts bring presets, the first of these tasks leads, whatever the order of the parts.
_LEADING_TASKS = ("sentiment", "detoxification", "described", "keywords")


def is_chat_model(model: Checkpoint) -> bool:
    return bool(load_tokenizer(model).chat_template)


def preset_facts(constraint: Constraint) -> Facts:
    """From its parts. A plain rule brings no presets, so adding one changes none."""
    parts = constraint.leaves()
    found = [facts for part in [*parts, *_lone_inner_classifier(parts)] if (facts := part.preset_facts())]
    if not found:
        has_rules = any(isinstance(part, Rule) and not banned_words(part) for part in parts)
        return Facts(constraint="rules" if has_rules else None)
    leading = min(found, key=_precedence)
    return leading if len(found) == 1 else replace(leading, constraint="combined", classifier=None)


def _precedence(facts: Facts) -> tuple[int, bool, str]:
    rank = _LEADING_TASKS.index(facts.task) if facts.task in _LEADING_TASKS else len(_LEADING_TASKS)
    return rank, facts.label is None, repr(facts)


def _lone_inner_classifier(parts: list[Constraint]) -> list[Constraint]:
    """The only classifier brings its presets even if it reads just a part of the text, such as a field."""
    inner = [leaf for part in parts if isinstance(part, Rule) for nested in part.nested() for leaf in nested.leaves()]
    classifiers = [part for part in inner if isinstance(part, Classification)]
    is_alone = len(classifiers) == 1 and not any(isinstance(part, Classification) for part in parts)
    return [*classifiers] if is_alone else []


def model_sampling(method: type[Method], model: Checkpoint) -> dict[str, Any]:
    """The settings of `method` that a chat model's generation_config states. It is empty if that is greedy."""
    config = load_generation_config(model) if method.samples_as_model else None
    stated = config.to_diff_dict() if config else {}
    if not stated.get("do_sample") or stated.get("temperature") == 0 or stated.get("top_k") == 1:
        return {}
    settings = {field.name for field in fields(method)}
    # A top_k of 0 or -1 means that the model's makers chose none.
    return {key: stated[key] for key in SAMPLING if key in settings and (stated.get(key) or 0) > 0}
