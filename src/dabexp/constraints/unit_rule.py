"""What the rules on words, sentences and other units share: the language in which sentences are told apart."""

from dataclasses import dataclass
from typing import Any

import regex

from dabexp import spans
from dabexp.constraints.base import Constraint
from dabexp.constraints.language import foreign_language
from dabexp.constraints.rule import Rule
from dabexp.engine import Chain
from dabexp.errors import require
from dabexp.fingerprint import LEFT_OUT

_LANGUAGE_TAG = regex.compile(r"(?i)([a-z]{2,3})(?:[-_]\w+)*")  # such as "de" or "de-AT"


@dataclass
class UnitRule(Rule):
    unit: str = ""
    language: str | None = None  # by default, the prompt's

    def __post_init__(self) -> None:
        super().__post_init__()
        if self.language is not None:
            tag = _LANGUAGE_TAG.fullmatch(str(self.language))
            require(tag, f"{self.kind}: language={self.language!r:.40} must be a code, such as de or fr.")
            require(self._is_on_sentences, f"{self.kind}: only sentences take a language, and not {self.unit}.")
            self.language = tag[1].lower() if tag else None

    @property
    def _is_on_sentences(self) -> bool:
        return self.unit.removesuffix("s") == "sentence"

    def stands_for(self) -> dict[str, Any]:
        return {} if self.language else {"language": LEFT_OUT}

    def language_for(self, chain: Chain) -> str:
        return self.language or (prompt_language(chain) if self._is_on_sentences else spans.ENGLISH)


def prompt_language(chain: Chain) -> str:
    """A rule on a part of a text is given no prompt, so there it is read back from its tokens."""
    prompt = chain.prompt or (chain.vocabulary.spell(chain.prompt_tokens) if chain.vocabulary else "")
    return foreign_language(prompt) or spans.ENGLISH


def text_language(constraint: Constraint, chain: Chain) -> str:
    """For a method that looks for the ends of sentences: the language that a rule states, or else the prompt's."""
    return _stated_language(constraint.leaves_for(chain)) or prompt_language(chain)


def _stated_language(parts: list[Constraint]) -> str | None:
    for part in parts:
        if isinstance(part, UnitRule) and part.language:
            return part.language
        nested = [leaf for rule in part.nested() for leaf in rule.leaves()] if isinstance(part, Rule) else []
        if language := _stated_language(nested):
            return language
    return None
