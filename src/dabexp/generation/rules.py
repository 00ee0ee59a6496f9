"""Rules beside a constraint: a task's, each prompt's own, and banned words. It also names those that a text breaks."""

import json
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from dabexp.console import warn
from dabexp.constraints.base import Combination, Constraint, Unconstrained
from dabexp.constraints.conflicts import require_compatible
from dabexp.constraints.notation import joined, read_rules
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.prompted import PromptRules
from dabexp.constraints.rule import Rule
from dabexp.documents import read_document
from dabexp.engine import Drafts
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import UserError, require
from dabexp.methods import Method
from dabexp.tasks import TaskConfig, Unit
from dabexp.words import forms_of, tidy_keywords


def stated_rules(stated: Any, name: str) -> list[Constraint]:
    """From a file's name, or as they stand."""
    if isinstance(stated, str | Path):
        path = Path(stated).expanduser()
        rules = read_rules(read_document(path) or [], str(path), path.parent)
    else:
        rules = read_rules(stated, name, Path())
    require(rules, f"{name}={stated!s:.80} holds no rules.")
    return rules


def with_rules(
    constraint: Constraint, task: TaskConfig, units: Sequence[Unit], vocabulary: Vocabulary, length: int
) -> tuple[Constraint, dict[Any, str]]:
    """The constraint with the task's rules and the prompts' own. Also why each refused prompt is, by its key."""
    shared = [] if task.rules is None else stated_rules(task.rules, "task.rules")
    shared = [rule.with_presets(chat=vocabulary.chat) for rule in shared]
    require_compatible(shared)  # first, or the blame would fall on a prompt
    by_prompt, refused = dict[str, Any](), dict[Any, str]()
    for unit in units:
        try:
            if unit.rules and unit.rules not in by_prompt:
                by_prompt[unit.rules] = _rules_of(unit, shared, vocabulary, length)
        except UserError as error:
            require(task.skip_refused, str(error))
            warn(f"{error} It counts as a failure.")
            refused[unit.key] = str(error).removeprefix(f"{unit.where}: ")  # `where` may hold a path
    require(len(refused) < len(units), "The rules of every prompt are refused.")
    if not shared and not by_prompt:
        require(
            constraint.kind != PromptRules.kind, "There are no rules. Give task.rules=FILE, or prompts with `rules`."
        )
        return constraint, refused
    others = [part for part in constraint.leaves() if part.kind not in (PromptRules.kind, Unconstrained.kind)]
    return joined([*others, *shared, *([PromptRules(by_key=by_prompt)] if by_prompt else [])]), refused


def _rules_of(unit: Unit, shared: list[Constraint], vocabulary: Vocabulary, length: int) -> Constraint:
    rules = read_rules(json.loads(unit.rules), unit.where)
    try:
        for rule in rules:
            rule.check(vocabulary, length, ())
        require_compatible([*shared, *rules])
        return joined(rules)
    except UserError as error:
        raise UserError(f"{unit.where}: {error}") from None


def banned_words(constraint: Constraint) -> tuple[str, ...]:
    """Every form of the words that it forbids in all texts."""
    listed = [part.words for part in constraint.leaves() if isinstance(part, Forbidden) and part.words]
    return tuple(dict.fromkeys(form for words in listed for word in tidy_keywords(words) for form in forms_of(word)))


def steered_by(method: Method, constraint: Constraint) -> Constraint:
    """What a method is given. If the engine keeps out the banned words for it, it steers by the other parts."""
    if method.keeps_rules:
        return constraint
    if isinstance(constraint, Combination):
        return constraint.without(_bans_only_words)
    return Unconstrained() if _bans_only_words(constraint) else constraint


def _bans_only_words(part: Constraint) -> bool:
    return isinstance(part, Forbidden) and not part.patterns


def missed(constraint: Constraint, drafts: Drafts) -> list[list[str]] | None:
    """For each text, the kinds of the parts that it misses. None for a constraint with no rule but banned words."""
    parts = constraint.leaves()
    if not any(isinstance(part, Rule) and not _bans_only_words(part) for part in parts):
        return None
    found: list[list[str]] = [[] for _ in drafts.texts]
    for part in parts:
        for kinds, chain, text, is_met in zip(found, drafts.chains, drafts.texts, part.achieved(drafts), strict=True):
            if not is_met:
                kinds += part.missed(chain, text.removeprefix(" ")) if isinstance(part, PromptRules) else [part.kind]
    return found
