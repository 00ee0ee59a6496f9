"""Rules that plainly cannot hold together. It needs no weights, and refuses only what is sure to fail."""

import math
from collections.abc import Sequence
from dataclasses import replace
from itertools import permutations
from os.path import commonprefix

import regex

from dabexp.constraints.affixes import EndsWith, StartsWith
from dabexp.constraints.base import Constraint
from dabexp.constraints.counts import Count
from dabexp.constraints.grammar import Choice, Regex
from dabexp.constraints.json import Json
from dabexp.constraints.keywords import Keywords
from dabexp.constraints.matcher import Matcher
from dabexp.constraints.matches import words_wanted
from dabexp.constraints.occurrences import Forbidden
from dabexp.constraints.patterns import can_write, outline
from dabexp.constraints.prompted import PromptRules
from dabexp.constraints.rule import Rule
from dabexp.engine import Chain
from dabexp.errors import require
from dabexp.words import forms_of

_CHAIN = Chain("", (), (), 0, 0)
_LOOKS_AROUND = regex.compile(r"(?<!\[)\^|\$|\\[AZ]|\(\?<?[=!]")
_HOLDS_ONE = {"sentences": "words", "bullets": "lines", "paragraphs": "lines"}  # each holds at least one of these


def require_compatible(parts: Sequence[Constraint], keywords: Sequence[str] = ()) -> None:
    """Also those of each sentence or field. `keywords` are the task's."""
    for part in parts:
        for nested in part.nested() if isinstance(part, Rule) and not isinstance(part, PromptRules) else ():
            require_compatible(nested.leaves(), keywords)
    known = [(part, matcher) for part in parts if (matcher := _first_matcher(part, keywords))]
    for (one, _), (other, matcher) in permutations(known, 2):
        cause = (
            _too_small(one, other, matcher) or _refused_opening(one, matcher) or _refused_content(one, other, matcher)
        )
        require(not cause, f"The rules {one.kind} and {other.kind} cannot both hold: {cause}.")


def _needs_no_model(part: Constraint) -> bool:
    return isinstance(part, Rule) and all(_needs_no_model(leaf) for nested in part.nested() for leaf in nested.leaves())


def _first_matcher(part: Constraint, keywords: Sequence[str]) -> Matcher | None:
    if isinstance(part, Keywords) and (words := part.asks_for(keywords)):
        terms = [forms_of(word) for word in words] * (part.times or 1)
        terms = terms if part.require == "all" else [tuple(form for term in terms for form in term)]
        return words_wanted(terms, "", whole=part.match == "word")
    part = replace(part, fields={}) if isinstance(part, Json) else part
    return part.start(_CHAIN) if isinstance(part, Rule) and _needs_no_model(part) else None


# Each of these says why `one` leaves no way to keep `other`. `matcher` is the other's.


def _too_small(one: Constraint, other: Constraint, matcher: Matcher) -> str | None:
    if isinstance(one, Regex):
        unit, most = "characters", outline(one.pattern).longest
    elif isinstance(one, Count) and one.max is not None:
        unit, most = one.unit, one.max
    else:
        unit, most = "", math.inf
    is_too_small = most < math.inf and _least_sizes(other, matcher).get(unit, 0) > most
    return f"one needs more {unit} than the other has room for" if is_too_small else None


def _least_sizes(rule: Constraint, matcher: Matcher) -> dict[str, int]:
    if isinstance(rule, Count):
        characters = max(2 * rule.min - 1, 0) if rule.unit != "words" else rule.min
        return {"characters": characters, _HOLDS_ONE.get(rule.unit, rule.unit): rule.min, rule.unit: rule.min}
    texts = [matcher.completion] if matcher.completion else [min(term, key=len, default="") for term in matcher.unmet]
    return {"characters": sum(map(len, texts)), "words": sum(len(regex.findall(r"\S*\w\S*", text)) for text in texts)}


def _refused_opening(one: Constraint, matcher: Matcher) -> str | None:
    opening = ""
    if isinstance(one, Choice):
        opening = commonprefix(one.options)  # noqa: RUF071 - of texts
    elif isinstance(one, Regex | StartsWith):
        opening = one.opening if isinstance(one, Regex) else one.text
    return f"the text must start {opening!r:.60}" if opening and not matcher.advance(opening) else None


def _refused_content(one: Constraint, other: Constraint, matcher: Matcher) -> str | None:
    if isinstance(one, Choice):
        ends = (matcher.advance(option) for option in one.options)
        return None if any(end and end.is_accepting for end in ends) else "no option keeps the other rule"
    if isinstance(one, EndsWith) and isinstance(other, EndsWith):
        return None if one.text.endswith(other.text) or other.text.endswith(one.text) else "a text has one end"
    if isinstance(one, Json) and isinstance(other, EndsWith) and one.closer and not other.text.endswith(one.closer):
        return f"the JSON ends with {one.closer}"
    terms = [*matcher.unmet] if isinstance(other, Keywords) else [(other.text,)] if isinstance(other, EndsWith) else []
    terms += [(text,) for text in other.unavoidable] if isinstance(other, Json) and isinstance(one, Forbidden) else []
    in_any_case = isinstance(other, Keywords)
    refused = (term[0] for term in terms if not any(_allows(one, form, in_any_case) for form in term))
    return next((f"the text must hold {text!r:.60}" for text in refused), None)


def _allows(rule: Constraint, text: str, in_any_case: bool) -> bool:
    if isinstance(rule, Regex):
        return can_write(rule.pattern, text, in_any_case)
    if isinstance(rule, Forbidden):
        anywhere = [pattern for pattern in rule.patterns or () if not in_any_case and not _LOOKS_AROUND.search(pattern)]
        return replace(rule, patterns=anywhere).holds(_CHAIN, text)
    return True
