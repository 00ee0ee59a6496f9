"""A user's regular expression: its limits, and the shortest ways through it, which a matcher does not know."""

import math
import string
import sys
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, cached_property, lru_cache, reduce
from typing import Any

import regex

from dabexp.errors import UserError, require

MAX_PATTERN = 10_000  # characters, as typed and with its counts written out, as the libraries compile it
MAX_DEPTH = 50  # of groups
SECONDS = 1.0  # for one look at one text
_PIECE = regex.compile(
    r"""\(\?[a-zA-Z-]+\) | \((?:\?[a-zA-Z-]*:|\?P?<\w+>)? | (?:[*+?]|\{\d{1,99}(?:,\d*)?\})\??
    | \[\^?\]?(?:\[:\^?\w+:\]|\\.|[^\]\\])*\] | \\[pPxu]\{[^}]*\} | \\(?:[pP].|x..|u.{4}|U.{8}|.) | .""",
    regex.VERBOSE | regex.DOTALL,
)
_EMPTY = regex.compile(r"\(\?[a-zA-Z-]+\)|[$^]|\\[AzZ]")
_COUNT = regex.compile(r"\{(\d+)(,?)(\d*)\}\??")
_SIGNS = {"*": (0, math.inf), "+": (1, math.inf), "?": (0, 1)}


@dataclass(frozen=True)
class Outline:
    shortest: str = ""
    rests: frozenset[str] = frozenset({""})  # from each place in the pattern, the shortest text to its end
    longest: float = 0  # characters
    size: int = 0  # with its counts written out

    @cached_property
    def endings(self) -> list[str]:
        """However a text has begun, its shortest ending is the first of these that fits."""
        return sorted(self.rests, key=lambda rest: (len(rest), rest))

    def after(self, first: "Outline") -> "Outline":
        size = _checked(first.size + self.size)
        rests = self.rests | {rest + self.shortest for rest in first.rests}
        return Outline(first.shortest + self.shortest, rests, first.longest + self.longest, size)

    def __or__(self, other: "Outline") -> "Outline":
        shortest, size = min(self.shortest, other.shortest, key=len), _checked(self.size + other.size)
        return Outline(shortest, self.rests | other.rests, max(self.longest, other.longest), size)

    def repeated(self, least: int, most: float) -> "Outline":
        times = max(least, 1)
        size = _checked(max(self.size, 1) * times)
        rests = frozenset(rest + self.shortest * more for rest in self.rests for more in range(times))
        return Outline(self.shortest * least, rests, self.longest and most and self.longest * most, size)


def _checked(size: int) -> int:
    require(size <= MAX_PATTERN, f"A pattern has over {MAX_PATTERN:,} characters once its counts are written out.")
    return size


def require_whole(name: str, text: str) -> None:
    require(not regex.search(r"\p{Surrogate}", text), f"{name} holds half of a character, such as an emoji cut in two.")


@lru_cache(1024)
def compiled(pattern: str) -> Any:
    require(len(pattern) <= MAX_PATTERN, f"A pattern has {len(pattern):,} characters. The limit is {MAX_PATTERN:,}.")
    require_whole("A pattern", pattern)
    outline(pattern)
    try:
        return regex.compile(pattern)
    except (regex.error, OverflowError) as error:
        raise UserError(f"{pattern!r:.60} is no regular expression: {error}.") from None


def matched(look: Callable[..., Any], text: str) -> bool:
    """`look` is a pattern's `search` or `fullmatch`. A text on which it runs out of time is not shown to match."""
    try:
        return look(text, timeout=SECONDS) is not None
    except TimeoutError:
        return False


@lru_cache(1024)
def outline(pattern: str) -> Outline:
    """It takes any text, and leaves faults of syntax for the libraries to name."""
    groups: list[list[list[Outline]]] = [[[]]]  # each open group's alternatives, and their parts
    for piece in _PIECE.findall(pattern):
        parts = groups[-1][-1]
        if _EMPTY.fullmatch(piece):
            require(not regex.match(r"\(\?\w*x", piece), f"{pattern!r:.60} is verbose. Write it without (?x).")
        elif piece[0] == "(":
            groups.append([[]])
            require(len(groups) <= MAX_DEPTH, f"{pattern!r:.60} nests its groups over {MAX_DEPTH} deep.")
        elif piece == ")" and groups[1:]:
            closed = _joined(groups.pop())
            groups[-1][-1].append(closed)
        elif piece == "|":
            groups[-1].append([])
        elif piece[0] in _SIGNS and parts:
            parts.append(parts.pop().repeated(*_SIGNS[piece[0]]))
        elif parts and (count := _COUNT.fullmatch(piece)):
            parts.append(parts.pop().repeated(int(count[1]), float(count[3] or ("inf" if count[2] else count[1]))))
        else:
            parts.append(Outline(example := _example(piece), frozenset({example, ""}), 1, 1))
    return _joined(groups[-1])


def _joined(alternatives: list[list[Outline]]) -> Outline:
    return reduce(Outline.__or__, (reduce(Outline.after, reversed(parts), Outline()) for parts in alternatives))


@lru_cache(4096)
def _example(piece: str) -> str:
    """A character that it matches."""
    if len(piece) == 1 and piece != ".":
        return piece
    try:
        found = regex.search(piece, string.printable[10:36] + string.printable) or regex.search(piece, _characters())
    except regex.error:
        return ""
    return found[0] if found else ""


@cache
def _characters() -> str:
    return "".join(map(chr, [*range(0xA1, 0xD800), *range(0xE000, sys.maxunicode + 1), *range(0xA1)]))


def can_write(pattern: str, text: str, in_any_case: bool = False) -> bool:
    """Whether some part of the pattern matches each character of the text."""
    pieces = {piece for piece in _PIECE.findall(pattern) if piece[0] not in "()|*+?" and not _COUNT.fullmatch(piece)}
    flags = "".join(regex.findall(r"\(\?([is]+)", pattern)) + "i" * in_any_case
    either = regex.compile(f"(?u{flags})" + "|".join(regex.escape(one) if one in "{}" else one for one in pieces))
    return all(map(either.fullmatch, set(text)))
