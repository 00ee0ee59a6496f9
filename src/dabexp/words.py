"""What it means for a text to hold a keyword. Constraints and metrics share it."""

import unicodedata
from collections.abc import Iterable, Mapping, Sequence
from functools import lru_cache
from typing import Any

import regex

from dabexp.errors import require, require_choice

_APOSTROPHES = str.maketrans("\u2019\u02bc", "''")
UNSPACED = r"\p{Han}\p{Hiragana}\p{Katakana}\p{Thai}\p{Lao}\p{Khmer}\p{Myanmar}"
NEEDS_SPACE = regex.compile(rf"(?![{UNSPACED}])\w")  # a word that is set off from the one before
_WORD = regex.compile(rf"[{UNSPACED}]\p{{M}}*|[^{UNSPACED}]+")
_INVISIBLE = regex.compile(r"\p{Default_Ignorable_Code_Point}")
# Particles, prepositions and articles. The word that changes stands before the first, or is a verb such as "take".
_LINKS = regex.compile(
    "a|about|across|after|against|along|an|apart|around|aside|at|away|back|by|down|for|forward|from|in|into|of|off|on"
    "|onto|out|over|the|through|to|together|under|up|upon|with"
)
_LIGHT_VERBS = ("come", "do", "get", "give", "go", "have", "keep", "lose", "make", "pay", "put", "take")
_CONTEXT = 8  # characters of the prompt that can decide whether a word starts


class Keyword(str):
    """It reads as its first form, and a text holds it if it holds any of its `forms`."""

    forms: tuple[str, ...]

    def __new__(cls, first: str, *others: str) -> "Keyword":
        keyword = super().__new__(cls, first)
        keyword.forms = tuple(dict.fromkeys([first, *others]))
        return keyword

    def __eq__(self, other: object) -> bool:
        return isinstance(other, str) and self.forms == forms_of(other)

    def __ne__(self, other: object) -> bool:
        return not self == other

    __hash__ = str.__hash__


def forms_of(keyword: str) -> tuple[str, ...]:
    return keyword.forms if isinstance(keyword, Keyword) else (keyword,)


def as_typed(keywords: Iterable[str]) -> list[Any]:
    """For JSON and configs, with alternatives as nested lists. `tidy_keywords` reads it back."""
    return [forms[0] if len(forms) == 1 else list(forms) for forms in map(forms_of, keywords)]


def tidy_keywords(typed: Any, hint: str = "", forms: str = "exact") -> tuple[str, ...]:
    """One keyword or several, each once, with its spaces and accents in one form. A nested list gives alternatives."""
    require_choice("forms", forms, ["exact", "inflected"])
    entries = _entries(typed)
    groups = [list(forms_of(entry)) if isinstance(entry, str) else listed(entry) for entry in entries]
    for word in (word for group in groups for word in group):
        require(isinstance(word, str) or type(word) is int, f"A keyword was read as {word!r}. Put it in quotes.")
    groups = [[" ".join(_composed(str(word)).split()) for word in group] for group in groups]
    require(
        groups and all(group and all(group) for group in groups),
        f"There are no keywords, or one is blank. {hint}".strip(),
    )
    if forms == "inflected":
        groups = [[form for word in group for form in inflections(word)] for group in groups]
    return tuple(dict.fromkeys(Keyword(*group) if len(set(group)) > 1 else group[0] for group in groups))


def _entries(typed: Any) -> list[Any]:
    """A mapping gives each keyword's alternatives."""
    if isinstance(typed, Mapping):
        return [[keyword, *listed(alternatives)] for keyword, alternatives in typed.items()]
    return listed(typed)


def filled(template: str | None, keywords: Iterable[str]) -> str:
    """`{keywords}` in an instruction or a preamble stands for the keywords."""
    return (template or "").replace("{keywords}", ", ".join(keywords))


def instructed(instruction: str | None, prompt: str, keywords: Sequence[str]) -> str:
    """The prompt stands in place of `{prompt}`, or else after the instruction."""
    if not instruction:
        return prompt
    parts = [filled(part, keywords) for part in instruction.split("{prompt}")]
    return prompt.join(parts) if parts[1:] else f"{parts[0]}\n\n{prompt}"


def listed(typed: Any) -> list[Any]:
    """One value or several, as a list."""
    require(not hasattr(typed, "columns"), "Give one column of the table as the words, not all of it.")
    return [typed] if isinstance(typed, str | Mapping) or not isinstance(typed, Iterable) else list(typed)


@lru_cache(16_384)  # bounded, as a server's clients bring ever new words
def inflections(phrase: str) -> tuple[str, ...]:
    """English forms, itself first. In a phrase one word changes: "ice creams", "gave up", "cups of tea"."""
    words = phrase.split(" ")
    head = _head(words)
    return tuple(dict.fromkeys(" ".join([*words[:head], form, *words[head + 1 :]]) for form in _forms(words[head])))


def _head(words: Sequence[str]) -> int:
    """The index of the word of a phrase that is inflected."""
    link = next((index for index, word in enumerate(words) if _LINKS.fullmatch(word.casefold())), 0)
    if not link:
        return len(words) - 1
    return 0 if words[0].casefold() in _LIGHT_VERBS else link - 1


def _forms(word: str) -> list[str]:
    """A word that is not known is taken for a noun."""
    import lemminflect  # it loads its dictionary

    lemmas = [(kind, lemma) for kind, of_kind in lemminflect.getAllLemmas(word).items() for lemma in of_kind]
    lemmas = [(kind, lemma) for kind, lemma in lemmas if lemma == word] or lemmas
    tables = [lemminflect.getAllInflections(lemma, kind) for kind, lemma in lemmas]
    if not lemmas and word.isascii() and word.isalpha():
        tables = [lemminflect.getAllInflectionsOOV(word, "NOUN")]
    return [word, *sorted({form for table in tables for spellings in table.values() for form in spellings})]


def holds_word(prompt: str, continuation: str, keyword: str) -> bool:
    return count_word(prompt, continuation, keyword) > 0


def count_word(prompt: str, continuation: str, keyword: str) -> int:
    """How often the continuation has the keyword whole, in any case, by Unicode's word boundaries.

    'mass' after 'bio' is part of a word, and so is 'can' in "can't".
    """
    before = folded(prompt[-_CONTEXT:])
    return len(_pattern(forms_of(keyword)).findall(before + folded(continuation), len(before)))


def words_of(text: str) -> list[str]:
    """What stands between spaces. In a script that is written without them, each character counts as a word."""
    return [word for part in text.split() for word in _WORD.findall(part)]


def folded(text: str) -> str:
    """With one form of each letter, accent and apostrophe, and no invisible character."""
    return _composed(_INVISIBLE.sub("", text)).translate(_APOSTROPHES).casefold()


def holds_substring(prompt: str, continuation: str, keyword: str) -> bool:
    return count_substring(prompt, continuation, keyword) > 0


def count_substring(prompt: str, continuation: str, keyword: str) -> int:
    """The paper's rule."""
    return max(map((prompt + continuation).count, forms_of(keyword)))


def _composed(text: str) -> str:
    return unicodedata.normalize("NFC", text)


@lru_cache(16_384)  # bounded, as a server's clients bring ever new words
def _pattern(forms: tuple[str, ...]) -> regex.Pattern[str]:
    phrases = "|".join(r"\s+".join(map(regex.escape, folded(form).split())) for form in forms)
    return regex.compile(rf"\b(?:{phrases})\b", regex.WORD)
