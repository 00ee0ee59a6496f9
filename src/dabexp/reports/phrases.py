"""Numbers, lists, keywords and a group's setting, in words."""

import math
from collections.abc import Iterable, Sequence
from typing import Any

import yaml

from dabexp.experiment.store.folder import Row

Stored = str | Sequence[str | Sequence[str]]


def all_forms(keywords: Stored) -> list[str]:
    return [form for forms in _grouped(keywords) for form in forms]


def shown(keywords: Stored, task: Row) -> list[str]:
    """Inflections are too many to list, so the first form stands for them."""
    return [forms[0] if task.get("forms") == "inflected" else "/".join(forms) for forms in _grouped(keywords)]


def _grouped(keywords: Stored) -> list[Sequence[str]]:
    listed = [keywords] if isinstance(keywords, str) else keywords
    return [[keyword] if isinstance(keyword, str) else keyword for keyword in listed]


def rule_lines(rules: Any) -> list[str]:
    """One line for each rule, in the notation of a file of rules, such as `count: {unit: words, max: 40}`."""
    if isinstance(rules, list):
        return [line for rule in rules for line in rule_lines(rule)]
    if not isinstance(rules, dict):
        return [str(rules)] if rules else []
    options: dict[str, Any] = {"default_flow_style": True, "sort_keys": False, "allow_unicode": True, "width": math.inf}
    return [yaml.safe_dump({name: _stated(value)}, **options).strip()[1:-1] for name, value in rules.items()]


def _stated(settings: Any) -> Any:
    """Without the settings that are null."""
    return (
        {key: value for key, value in settings.items() if value is not None} if isinstance(settings, dict) else settings
    )


_TYPED = "custom"  # the topic of keywords that were typed
_OPENING = 60  # characters


def number(value: float, digits: int, sign: str = "") -> str:
    """What rounds to zero has no sign."""
    return f"{value:{sign}.{digits}f}" if round(value, digits) else f"{0:.{digits}f}"


def inert(value: Any) -> Any:
    """For a cell of CSV: a spreadsheet would run text that starts like a formula."""
    return f"'{value}" if isinstance(value, str) and value.lstrip().startswith(("=", "+", "-", "@")) else value


def counted(count: int, noun: str) -> str:
    return f"{count:,} {noun}{'s' * (count != 1)}"


def listed(items: Iterable[Any], most: int = 1000, last: str = "and") -> str:
    names = list(map(str, items))
    names = names if len(names) <= most else [*names[: most - 1], f"{len(names) - most + 1} others"]
    return f" {last} ".join(filter(None, [", ".join(names[:-1]), *names[-1:]]))


def topics_of(task: Row) -> dict[str, list[str]]:
    """The named topics, with their keywords."""
    return {topic: shown(words, task) for topic, words in (task["keywords"] or {}).items() if topic != _TYPED}


def goal(task: Row) -> str:
    aim = task.get("description") or task["target"]
    return f"{task['name']} ({aim})" if aim else task["name"]


def demands(task: Row) -> list[str]:
    """The words that a text must have, and must not."""
    sets, found = task["keywords"] or {}, []
    if len(sets) > 1:
        found.append(f"{task['require']} of its topic's keywords (topics: {', '.join(sets)})")
    elif sets:
        found += [f"{task['require']} of the words {listed(shown(words, task))}" for words in sets.values()]
    elif task["require"]:
        found.append(f"{task['require']} of its prompt's own keywords")
    if task.get("forbidden"):
        found.append(f"none of the words {listed(shown(task['forbidden'], task), 12)}")
    return [demand + " (in any inflection)" * (task.get("forms") == "inflected") for demand in found]


def title(settings: Row) -> str:
    task, model = settings["task"], settings["model"]
    parts = [
        goal(task),
        *demands(task),
        f"{model['source']}{' (chat)' * model['chat']}" if model else "model not stated",
        task["system"] and f"system prompt: {task['system']}",
        task.get("preamble") and f"preamble: {_opening(task['preamble'])}",
        cue(task),
        f"{counted(task['prompts']['count'], 'prompt')} ({task['prompts']['source']})",
        _length(task) or "length not stated",
    ]
    return "; ".join(filter(None, parts))


def outline(settings: Row) -> list[str]:
    """Shorter than the title, and so not always unique to a group. The last part names the cue."""
    task, model = settings["task"], settings["model"]
    names = task["name"], task.get("description") or task["target"], model and model["source"].rpartition("/")[2]
    return [*(name or "" for name in names), counted(task["prompts"]["count"], "prompt"), _length(task), cue(task)]


def heading(settings: Row) -> str:
    return ", ".join(filter(None, outline(settings)))


def cue(task: Row) -> str:
    return "with a cue" if task.get("cue") else "rules stated" if task.get("statements") else "no cue"


def quotation(lines: str | Sequence[str], noun: str) -> str:
    first, *others = [lines] if isinstance(lines, str) else lines
    return f"one of {len(lines)} {noun}s, such as “{first}”" if others else f"the {noun} “{first}”"


def texts_each(counts: Sequence[int]) -> str:
    return counted(counts[0], "text") if len(counts) == 1 else f"{counts[0]} to {counts[-1]} texts"


def description(settings: Row, counts: Sequence[int]) -> str:
    task, model = settings["task"], settings["model"]
    each = texts_each(counts)
    prompts = f"{counted(task['prompts']['count'], 'prompt')} (source: {task['prompts']['source']})"
    sentences = [
        f"The task is {task['name']}" + (f", with the target {task['target']}." if task["target"] else "."),
        task.get("description") and f"A text must fit the description “{task['description']}”.",
        demands(task) and f"A text must have {listed(demands(task))}.",
        f"The model, {model['source'] if model else 'which is not stated'}, "
        f"{'answers' if model and model['chat'] else 'continues'} {prompts}, "
        f"with {each}{f' of {_length(task)}' if task['length'] else ''} for each prompt"
        f"{' and topic' * (len(topics_of(task)) > 1)}.",
        task["stop"] == "sentence" and "A text ends with its first sentence.",
        task["system"] and f"The system prompt is “{task['system']}”.",
        task.get("preamble") and f"Before each prompt, the model reads “{_opening(task['preamble'])}”.",
    ]
    return " ".join(sentence for sentence in sentences if sentence)


def _opening(preamble: str) -> str:
    """One with examples would swamp a title or a caption."""
    line = " ".join(preamble.split())
    return line if len(line) <= _OPENING else f"{line[:_OPENING].rsplit(' ', 1)[0]} …"


def _length(task: Row) -> str:
    return f"{'up to ' * (task['stop'] != 'length')}{task['length']} tokens" if task["length"] else ""
