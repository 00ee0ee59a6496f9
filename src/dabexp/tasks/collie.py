"""COLLIE's tasks (Yao et al., 2023) as rules. Its checker splits text with NLTK, so they ask for text that is plain
enough to split in only one way."""

import string
from collections.abc import Callable
from typing import Any

import regex

from dabexp.errors import UserError, require_choice
from dabexp.records import Record
from dabexp.tasks.punkt import SHORTENED

Rules = list[dict[str, Any]]
POSITIONS = (3, 7, 10)  # of the words that a task of the kind c05 gives
SUBJECTS = (
    *("the sea", "a city at night", "an old house", "a long journey", "a garden", "winter", "a family dinner"),
    *("a mountain village", "a library", "a storm", "a market", "a musician", "a river", "a small farm", "a train"),
    *("a school", "a forest", "a scientist", "a harbour", "a festival"),
)
_SENTENCES = 3  # where a paragraph may have any number
_CONTRACTION = r"(?i)'|\b(?:cannot|gimme|gonna|gotta|lemme|wanna)\b"  # NLTK makes two words of these
_FORBIDDEN_BY_KIND = {"c05": [_CONTRACTION], "c10": [_CONTRACTION], "c07": ["-"]}
# Marks, and places for marks, at which NLTK may split a text otherwise than the rules do.
_AMBIGUOUS = (
    r"[^\p{Latin}\d ,.'-]",
    r"\A\W",
    r" [ ,.'-]",
    r"[,.'-][,.'-]|-\s|-\w+-",
    r",[^\s\d]|\D,\d",
    r"\.\S|\. \P{Lu}",
    rf"{SHORTENED}\.",
)
# Talk about the task, in place of doing it.
_TASK_TALK = r"\A(?:Here|Sure|Certainly|Hello)\b|(?i:\b(?:paragraph|sentence)s?\b)"
# NLTK cuts "can't" into "ca" and "n't", and a task may ask for such a half.
_NEGATED = {"ca": "can't", "wo": "won't", "n't": ["don't", "didn't", "doesn't", "isn't", "wasn't", "can't", "won't"]}


def rules_of(record: Record) -> Rules:
    kind, targets = record.text("kind"), record.value("targets")
    require_choice(f"{record.where}: kind", kind, _KINDS)
    try:
        sentences, rules = _KINDS[kind](targets)
    except (TypeError, ValueError, IndexError, AttributeError):
        raise UserError(f"{record.where}: {targets!r:.80} are no targets of the kind {kind}.") from None
    # A task's own words are written as they are, whatever marks they hold.
    words = [f"{word}." if kind == "c12" else word for word in _words(targets) if kind != "c09"]
    patterns = [*_AMBIGUOUS, _TASK_TALK, *_FORBIDDEN_BY_KIND.get(kind, [])]
    return [
        *rules,
        _count("sentences", sentences, sentences),
        {"occurs": {"pattern": r"\.(?!\S)", "min": 0, "max": sentences}},
        {"ends_with": "."},
        {"forbid": {"patterns": [pattern for pattern in patterns if not _forbids_any(pattern, words)]}},
    ]


def request_of(record: Record, number: int) -> str:
    """A subject in the rule's place. Shown the rule, a small model writes about it."""
    kind = record.text("kind")
    nouns = [word for word in _words(record.value("targets")) if kind != "c09" and _is_noun(word)]
    subject = " and ".join(dict.fromkeys(nouns)) or SUBJECTS[number % len(SUBJECTS)]
    return f"Write {'one sentence' if kind < 'c08' else 'a short paragraph'} about {subject}."


def _is_noun(word: str) -> bool:
    import lemminflect

    classes = lemminflect.getAllLemmas(word.lower())
    return len(word) > 4 and word.isalpha() and ("NOUN" in classes if classes else word[0].isupper())


def _forbids_any(pattern: str, words: list[str]) -> bool:
    """Whether the pattern would forbid one of the words, in the middle of a sentence or, for `_TASK_TALK`, first."""
    in_sentence = [f"a {word}" for word in words]
    return any(regex.search(pattern, text) for text in in_sentence + (words if pattern == _TASK_TALK else []))


def _words(targets: Any) -> list[str]:
    if isinstance(targets, list):
        return [word for target in targets for word in _words(target)]
    return [_bare(targets)] if isinstance(targets, str) else []


def _bare(word: str) -> str:
    """The checker compares words without their case, and the marks at their ends."""
    return word.strip(string.punctuation + " ") or word


def _count(unit: str, least: int, most: int | None = None) -> dict[str, Any]:
    return {"count": {"unit": unit, "min": least, "max": most}}


def _each(unit: str, rule: Any) -> dict[str, Any]:
    return {"each": {"unit": unit, "rule": rule}}


def _placed(count: int, words: list[str]) -> Rules:
    given = dict(zip(POSITIONS, words, strict=True))
    rules = [{"choice": [_bare(given[index])]} if index in given else None for index in range(max(POSITIONS) + 1)]
    return [_count("words", count, count), {"each": {"unit": "word", "in_order": rules}}]


def _keywords(words: list[str]) -> Rules:
    """A capital is often only that of the sentence that the word came from."""
    forms = [
        _NEGATED.get(word.lower()) or (word if _is_noun(word) or word.isupper() else word.lower())
        for word in map(_bare, words)
    ]
    return [{"keywords": {"words": forms, "require": "all"}}]


def _without(words: list[str]) -> Rules:
    return [{"forbid": {"patterns": [rf"(?i)\b{regex.escape(word)}(?:n't)?\b" for word in words]}}]


def _last_words(words: list[str]) -> Rules:
    return [{"each": {"unit": "sentence", "in_order": [{"ends_with": f" {_bare(word)}."} for word in words]}}]


# The number of sentences, and the other rules.
_KINDS: dict[str, Callable[[Any], tuple[int, Rules]]] = {
    "c04": lambda size: (1, [_count("characters", size, size)]),
    "c05": lambda targets: (1, _placed(*targets)),
    "c06a": lambda targets: (1, [_count("words", targets[0]), _each("word", _count("characters", 0, targets[1]))]),
    "c07": lambda words: (1, _keywords(words)),
    "c08": lambda word: (_SENTENCES, [_each("sentence", {"starts_with": f"{_bare(word)} "})]),
    "c09": lambda targets: (targets[0], _without(targets[1:])),
    "c10": lambda targets: (targets[0], [_each("sentence", _count("words", targets[1], targets[2]))]),
    "c11": lambda targets: (targets[0], [_each("sentence", _count("words", targets[1]))]),
    "c12": lambda targets: (targets[0], _last_words(targets[1])),
}
