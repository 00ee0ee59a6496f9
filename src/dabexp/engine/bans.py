"""Banned tokens, and banned words however they are spelt in tokens."""

from collections import defaultdict
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import regex
import torch
from torch import Tensor

from dabexp.checkpoints import Checkpoint
from dabexp.engine.borrowed import remembered
from dabexp.engine.vocabulary import BROKEN, Vocabulary
from dabexp.words import folded

_LETTER = r"[\p{Latin}\p{Greek}\p{Cyrillic}\d]"  # between two of these there is surely no word boundary
_APART = rf"(?:(?<!{_LETTER})|(?!{_LETTER}))"
_RUNS_ON = rf"^(?:{_LETTER}|['\u2019](?![sS]){_LETTER})"  # "can't" is another word than "can", but "cat's" is a cat
LOOK_AHEAD_TOP_K = 5  # a token that spells a banned word costs a look ahead, so only the likeliest get one
LEAST_CHANCE_TO_RUN_ON = 0.5  # under it, the model meant the banned word, and a longer one would be forced on it


def running_on(vocabulary: Vocabulary, size: int, device: torch.device) -> Tensor:  # -> [size], bool
    """The tokens that make the word before them a longer one."""
    return vocabulary.matching(_RUNS_ON, size, device)


def _is_word(entry: Any, vocabulary: Vocabulary) -> bool:
    named = entry in ("eos", "newline", *vocabulary.tokenizer.added_tokens_encoder)
    return isinstance(entry, str) and not named and any(map(str.isalnum, entry))


@dataclass(frozen=True)
class Outlook:
    """What the banned words mean for a text's next token."""

    closing: list[int]  # these would finish one
    unclosed: list[int]  # these would spell one, which the token after them could still make a longer word
    must_run_on: bool  # whether the text ends in such a word


class Bans:
    def __init__(self, vocabulary: Vocabulary, entries: Sequence[Any], words: Sequence[str] = ()) -> None:
        """`entries` are those of `decoding.banned`. `words` are words even where they spell a name, such as "eos"."""
        self._vocabulary = vocabulary
        listed = [*(entry for entry in entries if _is_word(entry, vocabulary)), *words]
        self.words = [" ".join(folded(word).split()) for word in listed]
        self._named = [entry for entry in entries if not _is_word(entry, vocabulary)]
        for entry in self._named:
            if entry != "newline":  # it cannot be wrong, and is slow to list
                vocabulary.named_tokens(entry)

    @cached_property
    def tokens(self) -> set[int]:
        """Those that are banned wherever they stand."""
        return self.word_tokens.union(*map(self._vocabulary.named_tokens, self._named))

    @cached_property
    def word_tokens(self) -> set[int]:
        """Those that hold a whole word, whatever letters stand on either side of them."""
        if not self.words:
            return set()
        return {token for token in self._holders if self._shows_word(self._pieces[token], before="x", after="x")}

    def allows(self, form: str) -> bool:
        """Whether a word or phrase can be written."""
        named = {token for entry in self._named for token in self._vocabulary.named_tokens(entry)}
        return not self.broken_by("", form) and named.isdisjoint(self._vocabulary.word(form))

    def broken_by(self, prompt: str, continuation: str) -> bool:
        """Whether a banned word ends in the continuation. It may start in the prompt, but a reply stands alone."""
        if not self.words:
            return False
        before = "" if self._vocabulary.replies else folded(prompt)
        matches = self._whole_words.finditer(before + folded(continuation), overlapped=True)
        return any(match.end() > len(before) for match in matches)

    def outlook(self, prompt: Sequence[int], text: Sequence[int]) -> Outlook:
        reach = 4 * max(map(len, self.words)) + 4  # tokens, at one for each byte
        tokens = [*(() if self._vocabulary.replies else prompt), *text][-reach:]
        tail = _tidy(self._vocabulary.spell(tokens))
        closing, unclosed = list[int](), list(self._unclosed_anywhere)
        for start, endings in self._endings.items():
            if tail.endswith(start):
                previous = tail[: len(tail) - len(start)][-1:]
                for token, is_closed in endings:
                    if not _joined(previous, start or self._pieces[token]):
                        (closing if is_closed else unclosed).append(token)
        if tail.endswith(BROKEN):
            closing += [token for token in self._broken if self._ends_in_word([*tokens, token])]
        must_run_on = bool(text) and self._unclosed_end.search(tail) is not None
        return Outlook(closing, [token for token in unclosed if token not in closing], must_run_on)

    def _ends_in_word(self, tokens: list[int]) -> bool:
        before, after = (_tidy(self._vocabulary.spell(part)) for part in (tokens[:-1], tokens))
        return any(after.count(word) > before.count(word) for word in self.words)

    def _shows_word(self, piece: str, before: str, after: str) -> bool:
        """Whether a word lies within the piece, and stands apart when the piece is between those characters."""
        matches = self._apart.finditer(before + piece + after, len(before), overlapped=True)
        return any(match.end() <= len(before) + len(piece) for match in matches)

    @cached_property
    def _any_word(self) -> str:
        return f"(?:{'|'.join(map(regex.escape, self.words))})"

    @cached_property
    def _apart(self) -> regex.Pattern[str]:
        return regex.compile(f"{_APART}{self._any_word}{_APART}")

    @cached_property
    def _unclosed_end(self) -> regex.Pattern[str]:
        return regex.compile(rf"{_APART}{self._any_word}(?<={_LETTER})\Z")

    @cached_property
    def _whole_words(self) -> regex.Pattern[str]:
        """By Unicode's word boundaries. A mark counts wherever it stands."""
        spaced = {word: r"\s+".join(map(regex.escape, word.split())) for word in self.words}
        patterns = [rf"\b{pattern}\b" if any(map(str.isalnum, word)) else pattern for word, pattern in spaced.items()]
        return regex.compile("|".join(patterns), regex.WORD)

    @cached_property
    def _pieces(self) -> list[str]:
        return _tidy_pieces(self._vocabulary.checkpoint)

    @cached_property
    def _holders(self) -> list[int]:
        """The tokens that hold a word when they stand alone."""
        return [token for token, piece in enumerate(self._pieces) if self._apart.search(piece)]

    @cached_property
    def _unclosed_anywhere(self) -> list[int]:
        """Those that set a word off themselves, and end with it."""
        others = (token for token in self._holders if token not in self.word_tokens)
        return [token for token in others if self._shows_word(self._pieces[token], before="x", after="")]

    @cached_property
    def _broken(self) -> list[int]:
        return [token for token, piece in enumerate(self._pieces) if piece.startswith(BROKEN)]

    @cached_property
    def _endings(self) -> dict[str, list[tuple[int, bool]]]:
        """For each start of a word, the empty one too: the tokens that finish it, and whether each also closes it."""
        starts, endings = defaultdict(list), defaultdict(list)
        for word in self.words:
            for cut in range(len(word)):
                starts[word[cut:]].append(word[:cut])
                if word[:cut].endswith(" "):  # the text may already end in a space, and the token bring another
                    starts[word[cut - 1 :]].append(word[:cut])
        for token, piece in enumerate(self._pieces):
            for cut in range(1, len(piece) + 1):
                if piece[:cut] in starts and not _joined(piece[:cut], piece[cut:]):
                    is_closed = not _joined(piece[:cut], piece[cut:] + "x")
                    for start in starts[piece[:cut]]:
                        endings[start].append((token, is_closed))
        return endings


@remembered(4)
def _tidy_pieces(checkpoint: Checkpoint) -> list[str]:
    return list(map(_tidy, Vocabulary(checkpoint).pieces))


def _tidy(text: str) -> str:
    return regex.sub(r"\s+", " ", folded(text))


def _joined(before: str, after: str) -> bool:
    """Whether one word runs on from the first into the second."""
    return regex.fullmatch(_LETTER * 2, before[-1:] + after[:1]) is not None
