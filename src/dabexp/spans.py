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


def split(unit: str, text: str) -> list[str]:
    if unit != "sentences":
        return _SPANS[unit].findall(text) or [""]
    if not _STOPS.search(text):
        return [text]
    starts = [found["start_index"] for found in sentencex.get_sentence_boundaries("en", _BRACKETS.sub(" ", text))][1:]
    # A mark that opens a sentence was hidden as a space, and so fell to the one before.
    starts = [mark.start() if (mark := _OPENING.match(text, 0, start)) else start for start in starts]
    return [text[start:end] for start, end in zip([0, *starts], [*starts, len(text)], strict=True)]


def content(unit: str, span: str) -> str | None:
    """None for a span that counts as no unit, such as a dash between two words, or a blank line."""
    if unit in ("words", "bullets"):
        found = _WORD.search(span) if unit == "words" else _BULLET.match(span)
        return None if found is None else found[found.lastindex or 0].rstrip()
    return span.strip() if (_WORD.search(span) if unit == "sentences" else span.strip()) else None


def contents(unit: str, text: str) -> list[str]:
    return [found for span in split(unit, text) if (found := content(unit, span)) is not None]


def ends_sentence(text: str) -> bool:
    """Whether it ends in the mark that closes a sentence. The point of "Dr." or of "1." is none."""
    tail = text[-_SENTENCE_CONTEXT:]
    return bool(_CLOSING_MARK.search(tail)) and is_closed("sentences", split("sentences", tail)[-1])


def is_closed(unit: str, span: str) -> bool:
    """Whether a further word would start another span."""
    return len(split(unit, span + (" A" if unit == "sentences" else "A"))) > 1
