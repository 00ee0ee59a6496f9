"""How a text falls into words, sentences, lines, bullets and paragraphs.

`split` cuts it into spans that join to the text, and only the last of which can change as the text grows.
`content` says what a span holds, without the spaces and marks around it.
"""

import regex
import sentencex

from dabexp.words import UNSPACED

UNITS = ("words", "sentences", "lines", "bullets", "paragraphs")
_LINES = regex.compile(r"[^\n]*\n|[^\n]+")
_SPANS = {
    "words": regex.compile(rf"[{UNSPACED}]\p{{M}}*\s*|[^\s{UNSPACED}]+\s*|\s+"),
    "lines": _LINES,
    "bullets": _LINES,
    "paragraphs": regex.compile(r".*?\n[^\S\n]*\n|.+", regex.DOTALL),
}
_WORD = regex.compile(r"[\p{L}\p{N}](?:.*[\p{L}\p{N}\p{M}])?")
_BULLET = regex.compile(r"\s*[-*\u2022](?:\s+|$)(.*)")
# The library takes a quotation for one sentence once it closes, which would undo boundaries already passed.
_BRACKETS = regex.compile(r"""["()\[\]*\u201c\u201d\u00ab\u00bb]|(?<!\p{L})['\u2018\u2019]|['\u2019](?!\p{L})""")
_OPENING = regex.compile(r"""(?<=\s)["'(\[*\u201c\u2018\u00ab]+""", regex.REVERSE)
_STOPS = regex.compile(r"[\p{Sentence_Terminal}\u2026\n]")
_CLOSING_MARK = regex.compile(r"""(?r)\p{L}[^\n]*\p{Sentence_Terminal}["'\u201d\u2019)\]*]*\s*\Z""")
_SENTENCE_CONTEXT = 60  # characters that decide whether a mark ends a sentence
ENGLISH = "en"
# These write "18th" as "18.". The library tells that from a full stop by the next word, so it must wait for all of it.
_ORDINAL_LANGUAGES = regex.compile("bs|cs|da|de|et|fi|fo|hr|hu|is|lb|lv|nb|nn|no|pl|sk|sl|sr|tr")
_UNDECIDED_POINT = regex.compile(r"(?<=(?<![\d.,:])\d{1,3})\.(?= +\p{L}+\Z)")
# German nouns are capitalised, so the next word does not tell. An article in front does, in any `language`.
_GERMAN_ORDINAL_POINT = regex.compile(
    r"(?i)\.(?<=\b(?:(?<!\bI (?:\w+ )?)am|im|vom|zum|zur|beim|ins|de[mnrs]|die|das|(?:[dms]?ein|ihr|unser|jed)e[mnrs])"
    r"(?: \d{1,3}\. (?:und|oder|bis))? \d{1,3}\.)(?! *\n)"
)


def split(unit: str, text: str, language: str = ENGLISH) -> list[str]:
    """`language` is a code such as "de". Only sentences depend on it."""
    if unit != "sentences":
        return _SPANS[unit].findall(text) or [""]
    if not _STOPS.search(text):
        return [text]
    starts = _sentence_starts(_without_false_stops(text, language), language)
    # A mark that opens a sentence was hidden as a space, and so fell to the one before.
    starts = [mark.start() if (mark := _OPENING.match(text, 0, start)) else start for start in starts]
    return [text[start:end] for start, end in zip([0, *starts], [*starts, len(text)], strict=True)]


def _without_false_stops(text: str, language: str) -> str:
    """The text at the same length, with the marks hidden that would mislead the library."""
    text = _GERMAN_ORDINAL_POINT.sub("_", _BRACKETS.sub(" ", text))
    return _UNDECIDED_POINT.sub("_", text) if _ORDINAL_LANGUAGES.fullmatch(language) else text


def _sentence_starts(text: str, language: str) -> list[int]:
    """Of each sentence but the first."""
    starts = [found["start_index"] for found in sentencex.get_sentence_boundaries(language, text)][1:]
    if language == ENGLISH:
        return starts
    # The library's rules for English know initials, which those for French do not: "M. Dupont" is one sentence.
    in_english = _sentence_starts(text, ENGLISH)
    return [start for start in starts if start in in_english or not text[:start].rstrip().endswith(".")]


def content(unit: str, span: str) -> str | None:
    """None for a span that counts as no unit, such as a dash between two words, or a blank line."""
    if unit in ("words", "bullets"):
        found = _WORD.search(span) if unit == "words" else _BULLET.match(span)
        return None if found is None else found[found.lastindex or 0].rstrip()
    return span.strip() if (_WORD.search(span) if unit == "sentences" else span.strip()) else None


def contents(unit: str, text: str, language: str = ENGLISH) -> list[str]:
    return [found for span in split(unit, text, language) if (found := content(unit, span)) is not None]


def ends_sentence(text: str, language: str = ENGLISH) -> bool:
    """Whether it ends in the mark that closes a sentence. The point of "Dr.", "1." or "am 18." is none."""
    tail = text[-_SENTENCE_CONTEXT:]
    return bool(_CLOSING_MARK.search(tail)) and is_closed("sentences", split("sentences", tail, language)[-1], language)


def is_closed(unit: str, span: str, language: str = ENGLISH) -> bool:
    """Whether a further word would start another span."""
    return len(split(unit, span + (" A" if unit == "sentences" else "A"), language)) > 1
