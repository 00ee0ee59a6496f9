"""Where a draft broke a rule, and the places of it that a repair may change."""

from collections.abc import Sequence
from dataclasses import dataclass

from dabexp import spans
from dabexp.constraints.matcher import Backtrack
from dabexp.methods.search.hypothesis import Hypothesis, is_sentence_break
from dabexp.words import NEEDS_SPACE


@dataclass(frozen=True)
class Failure:
    """Where a draft could not go on."""

    hypothesis: Hypothesis  # the last one that the rules took
    token: int | None  # that they refused. None if the draft ran out of tokens
    is_end: bool  # whether the model was done
    refusing: list[int]  # the places of the matchers that refuse. Empty where a guard does
    backtrack: Backtrack


@dataclass(frozen=True)
class Place:
    """A point of a failed draft."""

    hypothesis: Hypothesis
    following: str  # the text that the draft went on with. Empty at its end
    next_token: int | None

    @property
    def is_sentence_break(self) -> bool:
        at = self.hypothesis
        # The draft shows nothing of what would follow where the limit cut it, or where a repair ended it.
        is_open = self.next_token is None or (at.text[-1:] == "." and any(end == len(at.text) for _, end in at.forced))
        return not at.partial and is_sentence_break(at.text, " " if is_open else self.following, at.language)

    @property
    def stop_to_end_sentence(self) -> str | None:
        """What to add for the text to end with a whole sentence here: nothing, or the stop of a token like ".\\n"."""
        if self.is_sentence_break and not self.hypothesis.text[-1].isspace():
            return ""
        stop = self.following.rstrip()
        is_stop = stop and spans.ends_sentence(self.hypothesis.text + stop, self.hypothesis.language)
        return stop if is_stop and stop != self.following else None

    @property
    def is_word_break(self) -> bool:
        before = self.hypothesis.text[-1:]
        splits_word = before.strip() and (NEEDS_SPACE.match(self.following) or self.following[:1] in ("'", "\u2019"))
        return not self.hypothesis.partial and not splits_word


def places_of(failure: Failure, root: Hypothesis) -> list[Place]:
    """From `root` to where the draft failed."""
    last = failure.hypothesis
    refused = "" if failure.token is None or failure.is_end else last.piece(failure.token)
    places, later = [Place(last, refused, failure.token)], last
    while later.parent is not None and len(later.tokens) > len(root.tokens):
        node = later.parent
        following = later.text[len(node.text) :] or places[-1].following
        places.append(Place(node, following, later.tokens[len(node.tokens)]))
        later = node
    return places[::-1]


def first_at_fault(places: Sequence[Place], backtrack: Backtrack) -> int:
    """The index of the last place that lies before all that a refusal reaches."""
    length = len(places[-1].hypothesis.text) - backtrack.characters
    nodes = enumerate(place.hypothesis for place in places)
    return max((index for index, node in nodes if len(node.text) <= length and not node.partial), default=0)


def refusal(hypothesis: Hypothesis, token: int | None) -> Failure:
    """Which rules refuse a token, or refuse to end where there is none, and how far back that reaches."""
    matcher, piece = hypothesis.matcher, "" if token is None else hypothesis.piece(token)
    is_end = token in hypothesis.vocabulary.end_tokens
    if piece and hypothesis.completes_stop(piece):
        matcher, piece, is_end = hypothesis.matcher_before_stop(piece) or matcher, "", True
    refusing = matcher.refusing(piece) if piece or is_end or token is None else []
    concerned = [matcher.matchers[place] for place in refusing]
    concerned = [one for one in concerned if one.in_grammar] or concerned  # syntax comes first
    backtrack = max((one.backtrack(piece) for one in concerned), default=Backtrack())
    return Failure(hypothesis, token, is_end, refusing, backtrack)


def sentence_start(places: Sequence[Place]) -> Hypothesis:
    """The last of them from which a new draft can start."""
    starts = (place for place in reversed(places) if place.hypothesis.matcher.in_grammar or place.is_sentence_break)
    return next((place for place in starts if place.following and not place.hypothesis.partial), places[0]).hypothesis
