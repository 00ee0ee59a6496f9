"""Flaws that no rule names: runs of white space, loops, talk about counting, a copy of the cue, and a stub."""

from dataclasses import dataclass, field

import regex

from dabexp.engine import Chain
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.words import folded

_WHITE_SPACE = regex.compile(r"(?r)(?:(?:[^\S\n]*\n){4}|[^\S\n]{32})\s*\Z")
_UNIT = r"(?:word|character|sentence|line)s?\b"
_COUNTING = regex.compile(
    rf"(?ir)(?:\b(?:let me|let's) (?:re)?count|\b(?:word|character) count|\(\w*\s?\d+ {_UNIT}|\bexactly \w+ {_UNIT})\Z"
)
# A loop is this many characters for the third time. Twice may be a chorus.
_LOOP = 32
# Padding says things again, so once a text was made to go on, this many for the second time are a loop.
_PADDED_LOOP = 24
# So is one word three times in a row, once a rule has overridden the model. Its own "Ho, ho, ho" is none.
_STUTTER, _STUTTER_CHARACTERS = regex.compile(r"(?i)\b(\p{L}+),? \1(,? \1)\Z"), 64
# A sentence of some length is a loop at its second time in one line. A chorus has lines of its own.
_LAST_SENTENCE = regex.compile(r"(?r)[^\p{Sentence_Terminal}\n]{24,}\p{Sentence_Terminal}\Z")
_BROKEN_OFF = regex.compile(r"[^\n]*[,:;]")
_STUB_SHARE = 0.25  # of the longest draft, under which a reply with no words of its own is a stub
_OPENING_WORDS = 2  # that no two replies to one prompt share. With 3, all may begin "Crafted with"
_COPIED_WORDS = 4  # in a row from the cue. Such a text would win its score with words that are not the model's
_COPY_CHARACTERS = 160  # at the end of a text, in which those words are looked for
_WORD, _WORD_SO_FAR = regex.compile(r"\w+(?=\W)"), regex.compile(r"\W*(\w+)")


@dataclass
class Guards:
    """One chain's. What its prompt itself holds is no flaw: the model may be quoting it."""

    chain: Chain
    must_end: bool  # a text that is cut at its length is only kept from copying
    openings: dict[tuple[str, ...], int] | None  # shared by the replies to one prompt: the chain that has each
    _longest: int = field(init=False, default=0)  # characters, in any draft so far
    _prompt: str = field(init=False)
    _cue_phrases: set[tuple[str, ...]] = field(init=False)

    def __post_init__(self) -> None:
        self._prompt = " ".join([*(turn[1] for turn in self.chain.history), self.chain.prompt]).casefold()
        self._cue_phrases = _phrases(self.chain.cue) - _phrases(self._prompt) if self.chain.cue else set()

    def flaw(self, hypothesis: Hypothesis) -> int | None:
        """The characters at the end of its text that make a flaw, if they do."""
        found, self._longest = None, max(self._longest, len(hypothesis.text))
        if not (hypothesis.ended or hypothesis.matcher.in_grammar):
            found = self._copy_of_cue(hypothesis.text) or (self._junk(hypothesis) if self.must_end else None)
        return found or self._taken_opening(hypothesis)

    def is_stub(self, hypothesis: Hypothesis) -> bool:
        """Whether a finished reply is no reply, as "Dear Nana," or a required hashtag alone.

        The shortest drafts pass a maximum most easily, so drafting again favours these.
        """
        if not (hypothesis.ended and self.must_end and hypothesis.vocabulary.replies) or hypothesis.matcher.in_grammar:
            return False
        text = hypothesis.text.strip()
        only_rules_words = set(_words(text)) <= set(_words(self.chain.statements))
        return bool(_BROKEN_OFF.fullmatch(text)) or (only_rules_words and len(text) < _STUB_SHARE * self._longest)

    def _copy_of_cue(self, text: str) -> int | None:
        tail = text[-_COPY_CHARACTERS:]
        words = list(_WORD_SO_FAR.finditer(tail))[-_COPIED_WORDS:] if self._cue_phrases else []
        is_copy = tuple(word[1].casefold() for word in words) in self._cue_phrases
        return len(tail) - words[-1].start() if is_copy else None

    def _junk(self, hypothesis: Hypothesis) -> int | None:
        text = hypothesis.text
        for pattern in (_WHITE_SPACE, _COUNTING):
            if (found := pattern.match(text)) and not (found[0].strip() and found[0].casefold() in self._prompt):
                return len(found[0])
        if found := _LAST_SENTENCE.match(text):
            sentence = found[0].strip()
            if text.rpartition("\n")[2].count(sentence) > 1 and sentence.casefold() not in self._prompt:
                return len(found[0])
        if hypothesis.forced and (found := _STUTTER.search(text, max(len(text) - _STUTTER_CHARACTERS, 0))):
            return None if found[0].casefold() in self._prompt else len(found[2])
        size, times = (_PADDED_LOOP, 2) if hypothesis.is_padded else (_LOOP, 3)
        tail = text[-size:].casefold()
        is_loop = len(tail) == size and text.casefold().count(tail) >= times and any(map(str.isalpha, tail))
        return size if is_loop and (hypothesis.is_padded or tail not in self._prompt) else None

    def _taken_opening(self, hypothesis: Hypothesis) -> int | None:
        """The characters of its opening, if another reply to the prompt has it. If none has, this reply claims it."""
        if self.openings is None or hypothesis.parent is None or len(hypothesis.tokens) > 16 * _OPENING_WORDS:
            return None
        # What a rule dictates, such as a required opening, does not count.
        given = max((len(node.text) for node in hypothesis.lineage() if node.matcher.in_grammar), default=0)
        before, words = (_WORD.findall(folded(node.text[given:])) for node in (hypothesis.parent, hypothesis))
        if not len(before) < _OPENING_WORDS <= len(words):
            return None
        owner = self.openings.setdefault(tuple(words[:_OPENING_WORDS]), self.chain.key)
        return None if owner == self.chain.key else len(hypothesis.text) - given


def _words(text: str) -> list[str]:
    return _WORD_SO_FAR.findall(text.casefold())


def _phrases(text: str) -> set[tuple[str, ...]]:
    words = _words(text)
    return {tuple(words[start : start + _COPIED_WORDS]) for start in range(len(words) - _COPIED_WORDS + 1)}
