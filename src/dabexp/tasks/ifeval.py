"""IFEval's instructions (Zhou et al., 2023) as rules. A text that keeps the rules passes the strict checker.

No rule says what language a text is in, or that two responses differ.
"""

import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from typing import Any

from dabexp.errors import UserError, require, require_choice
from dabexp.records import Record
from dabexp.tasks.punkt import POSSIBLE_BREAK, SURE_END

Rules = Iterator[dict[str, Any]]
LANGUAGE = "language:response_language"
_ANSWERS = ["My answer is yes.", "My answer is no.", "My answer is maybe."]
_FEWEST_WORDS = 20  # to tell English by, and for an answer after a repeated request


def instructions_of(record: Record) -> list[tuple[str, dict[str, Any]]]:
    """The Hub's copy gives every instruction every argument, most of them null."""
    names, given = record.value("instruction_id_list"), record.value("kwargs")
    require(
        isinstance(names, list) and isinstance(given, list) and len(names) == len(given),
        f"{record.where}: 'instruction_id_list' and 'kwargs' must be lists of one length.",
    )
    require(
        all(isinstance(arguments, dict) for arguments in given), f"{record.where}: each of 'kwargs' must be an object."
    )
    stated = [{key: value for key, value in arguments.items() if value is not None} for arguments in given]
    for key, value in (pair for arguments in stated for pair in arguments.items() if pair[0].endswith("relation")):
        require_choice(f"{record.where}: {key}", value, ["at least", "less than"])
    return list(zip(map(str, names), stated, strict=True))


def rules_of(record: Record) -> list[dict[str, Any]]:
    row = _Row([(name.partition(":")[2], arguments) for name, arguments in instructions_of(record)])
    rules = [_count("words", 1)]
    for name, arguments in row.instructions:
        require_choice(f"{record.where}: instruction", name, _INSTRUCTIONS)
        try:
            rules += _INSTRUCTIONS[name](row, **arguments)
        except (TypeError, AttributeError):
            raise UserError(f"{record.where}: {name} does not take the arguments {arguments!r:.100}.") from None
    return [rule for index, rule in enumerate(rules) if rule not in rules[:index]]


@dataclass
class _Row:
    """What one instruction must know of the others."""

    instructions: list[tuple[str, dict[str, Any]]]

    def has(self, *names: str) -> bool:
        return any(name in names for name, _ in self.instructions)

    def cased(self, text: str) -> str:
        return text.upper() if self.has("english_capital") else text.lower() if self.has("english_lowercase") else text

    @property
    def quote(self) -> str:
        return '"' * self.has("quotation")

    def at_least(self, words: int) -> Rules:
        is_short = any(
            "less than" in (arguments.get("relation"), arguments.get("let_relation"))
            for _, arguments in self.instructions
        )
        if not is_short and not self.has("constrained_response"):
            yield _count("words", words)


def _count(unit: str, least: int = 0, most: int | None = None) -> dict[str, Any]:
    return {"count": {"unit": unit, "min": least, "max": most}}


def _occurs(pattern: str, least: int = 1, most: int | None = None) -> dict[str, Any]:
    return {"occurs": {"pattern": pattern, "min": least, "max": most}}


def _literal(text: str) -> str:
    return re.escape(text).replace("\\\n", r"\n")


def _forbid(*patterns: str) -> dict[str, Any]:
    return {"forbid": {"patterns": list(patterns)}}


def _existence(row: _Row, keywords: list[str]) -> Rules:
    yield {"keywords": {"words": list(map(row.cased, keywords)), "require": "all"}}


def _frequency(row: _Row, keyword: str, frequency: int, relation: str) -> Rules:
    if relation == "at least":
        yield {"keywords": {"words": [row.cased(keyword.strip())], "times": frequency}}
    else:
        yield _occurs(f"(?i){_literal(keyword.strip())}", 0, frequency - 1)


def _forbidden_words(row: _Row, forbidden_words: list[str]) -> Rules:
    """As patterns, since the checker finds "can" in "can't"."""
    yield _forbid(*(rf"(?i)\b{_literal(word)}\b" for word in forbidden_words))


def _letter_frequency(row: _Row, letter: str, let_frequency: int, let_relation: str) -> Rules:
    pattern = f"[{letter.lower()}{letter.upper()}]" if letter.isalpha() else _literal(letter)
    yield _occurs(pattern, let_frequency) if let_relation == "at least" else _occurs(pattern, 0, let_frequency - 1)


def _number_sentences(row: _Row, num_sentences: int, relation: str) -> Rules:
    """The count steers, and the pattern makes sure of NLTK's."""
    if relation != "at least":
        yield from (_count("sentences", 0, num_sentences - 1), _occurs(POSSIBLE_BREAK, 0, max(num_sentences - 2, 0)))
    elif num_sentences > 1:
        yield from (_count("sentences", num_sentences), _occurs(SURE_END, num_sentences))


def _number_words(row: _Row, num_words: int, relation: str) -> Rules:
    """To the checker "don't" is two words, so the count that steers stops a little short."""
    if relation == "at least":
        yield _count("words", num_words)
    else:
        least = [
            arguments["num_words"]
            for name, arguments in row.instructions
            if arguments.get("relation") == "at least" and "num_words" in arguments
        ]
        yield _count("words", 0, min(max([num_words * 9 // 10, *least]), num_words - 1))
        yield _occurs(r"\w+", 0, num_words - 1)


def _parts(mark: str, parts: int) -> Rules:
    """The mark stands on a line of its own, with words on both sides."""
    divider = _literal(mark)
    yield _occurs(rf"\n{divider}\n", parts - 1, parts - 1)
    yield _forbid(rf"[^\n]{divider}", rf"{divider}[^\n]", rf"\A\W*{divider}", rf"{divider}\W*{divider}")
    yield {"regex": rf"(?s)(?:.*\n{divider}\n){{{parts - 1}}}.*\w.*"}


def _first_word(row: _Row, num_paragraphs: int, nth_paragraph: int, first_word: str) -> Rules:
    word = row.quote * (nth_paragraph == 1) + row.cased(first_word.capitalize())
    first = [{"starts_with": word}, _forbid(rf"\A{_literal(word)}[^ ,]")]
    yield _count("paragraphs", num_paragraphs, num_paragraphs)
    yield _forbid(r"\A\s", r"\n[^\S\n]+\n", r"\n\n\n")
    yield {"each": {"unit": "paragraph", "in_order": [*[None] * (nth_paragraph - 1), first]}}


def _bullets(row: _Row, num_bullets: int) -> Rules:
    """The checker counts any line that starts with a hyphen or one asterisk."""
    yield _count("bullets", num_bullets, num_bullets)
    yield _forbid(r"(?m)^[^\S\n]*(?:\u2022|-\S|\*[^\s*]|[-*][^\S\n]*\n)")


def _highlights(row: _Row, num_highlights: int) -> Rules:
    """The checker pairs a line's asterisks in turn, so none may stand beside another."""
    yield _occurs(r"\*\w[^\n*]*\*", num_highlights)
    yield _forbid(r"\*\*[^\n*]", r"[^\n*]\*\*", r"\*[^\S\n]+\*")


def _sections(row: _Row, section_spliter: str, num_sections: int) -> Rules:
    for number in range(1, num_sections + 1):
        yield _occurs(_literal(f"{section_spliter.strip()} {number}") + r"\b")


def _title(row: _Row) -> Rules:
    yield _occurs(r"<<\w[^\n<>]*>>")
    if not row.has("repeat_prompt", "json_format", "constrained_response", "nth_paragraph_first_word"):
        yield from ({"starts_with": f"{row.quote}<<"}, _forbid(r"<<\W", r"<<[^\n>]*\n"))


def _repeat_prompt(row: _Row, prompt_to_repeat: str) -> Rules:
    yield {"starts_with": row.cased(prompt_to_repeat.strip())}
    yield from row.at_least(len(prompt_to_repeat.split()) + _FEWEST_WORDS)


def _capital_words(row: _Row, capital_frequency: int, capital_relation: str) -> Rules:
    if capital_relation == "at least":
        yield _occurs(r"""(?<![^\s"*(])\p{Lu}{2,}(?![^\s.,:;!?"*)]|[.,:]\S)""", capital_frequency)
    else:
        yield _occurs(r"(?<!\p{L})\p{Lu}++(?!\p{Ll})", 0, capital_frequency - 1)


def _one_case(row: _Row, other: str) -> Rules:
    yield _forbid(other)
    yield from row.at_least(_FEWEST_WORDS)


_INSTRUCTIONS: dict[str, Callable[..., Any]] = {
    "existence": _existence,
    "frequency": _frequency,
    "forbidden_words": _forbidden_words,
    "letter_frequency": _letter_frequency,
    "response_language": lambda row, language: [],
    "number_sentences": _number_sentences,
    "number_paragraphs": lambda row, num_paragraphs: _parts("***", num_paragraphs),
    "number_words": _number_words,
    "nth_paragraph_first_word": _first_word,
    "number_placeholders": lambda row, num_placeholders: [_occurs(r"\[[^\n\[\]]+\]", num_placeholders)],
    "postscript": lambda row, postscript_marker: [_occurs(_literal("\n" + row.cased(postscript_marker.strip())))],
    "number_bullet_lists": _bullets,
    "constrained_response": lambda row: [{"choice": _ANSWERS}],
    "number_highlighted_sections": _highlights,
    "multiple_sections": _sections,
    "json_format": lambda row: [{"json": {"schema": {"type": "string"}} if row.quote else {}}],
    "title": _title,
    "two_responses": lambda row: _parts("******", 2),
    "repeat_prompt": _repeat_prompt,
    "end_checker": lambda row, end_phrase: [{"ends_with": row.cased(end_phrase.strip()) + row.quote}],
    "capital_word_frequency": _capital_words,
    "english_capital": lambda row: _one_case(row, r"[\p{Lowercase}\p{Lt}]"),
    "english_lowercase": lambda row: _one_case(row, r"[\p{Uppercase}\p{Lt}]"),
    "no_comma": lambda row: [_forbid(",")],
    "quotation": lambda row: [{"starts_with": '"'}, {"ends_with": '"'}],
}
