"""Ranks whole options. The first token of one does not say how much the model likes it: "The" may lead anywhere."""

import heapq
from collections import defaultdict
from collections.abc import Sequence
from functools import reduce

from dabexp.engine import Prefix
from dabexp.methods.search.hypothesis import Hypothesis
from dabexp.methods.search.queries import Asks, Drops
from dabexp.methods.search.repairs import Repairer

Tokens = tuple[int, ...]
Branch = tuple[float, Tokens, list[Tokens]]  # the drop of some first tokens, those tokens, and the options with them

_MOST_BRANCHES = 48  # that are opened before it stops comparing, and follows the best one to its end
_SCORED_TOKENS = 16  # of an option, after the last that it shares with another
_MOST_EXACT = 8  # tokens for which a server is asked one by one, where it did not report them


def likeliest_option(
    repairer: Repairer, at: Hypothesis, texts: Sequence[str], bound: float
) -> Asks[tuple[Hypothesis, float] | None]:
    """The hypothesis with the text that the rules take and that has the least drop in all, if that is under `bound`.

    It is a best-first search of the tree of their tokens. A drop only grows along a branch, so most are never opened.
    """
    options = _spellings(repairer, at, texts)
    waiting: list[Branch] = [(0.0, (), list(options))]
    opened = 0
    while waiting and waiting[0][0] < bound:
        drop, tokens, below = heapq.heappop(waiting)
        if tokens in options and (child := _inserted(at, options[tokens], repairer.drafter.limit)):
            return child, drop
        branches = yield from _branches(repairer, at.prefix, (drop, tokens, [one for one in below if one != tokens]))
        opened += bool(branches)
        waiting = [*waiting, *branches] if opened < _MOST_BRANCHES or not branches else branches
        heapq.heapify(waiting)
    return None


def _spellings(repairer: Repairer, at: Hypothesis, texts: Sequence[str]) -> dict[Tokens, str]:
    """Each text, by the ways in which the model may mean it: "paris" in quotes is also meant by a bare Paris."""
    spelling = at.vocabulary.spelling
    leads = ("", " ") if not at.text and not at.vocabulary.replies else ("",)  # a space sets a text off from a prompt
    open_texts = [
        (lead, text) for text in texts for lead in leads if not repairer.was_tried(at.prefix, spelling(lead + text))
    ]
    spellings: dict[Tokens, str] = {}
    for lead, text in open_texts:
        bare = text if at.text else text.removeprefix('"')
        spellings |= {spelling(lead + form): lead + text for form in (bare, bare[:1].upper() + bare[1:])}
    spellings |= {spelling(lead + text): lead + text for lead, text in open_texts}
    return {tokens: text for tokens, text in spellings.items() if tokens}


def _inserted(at: Hypothesis, text: str, limit: int) -> Hypothesis | None:
    """As much as fits. The search then meets the limit and says so, lest a shorter option pass as the answer."""
    child = at.inserting(text)
    if child is None or len(child.tokens) <= limit:
        return child
    child = at
    for token in at.vocabulary.spelling(text)[: max(limit - len(at.tokens), 0)]:
        child = child and child.then(token)
    return None if child is at else child


def _branches(repairer: Repairer, start: Prefix, branch: Branch) -> Asks[list[Branch]]:
    """Those one token further on. A lone option is scored to its end at once."""
    drop, tokens, below = branch
    prefix = reduce(Prefix.then, tokens, start)
    if len(below) == 1:
        rest = below[0][len(tokens) :][:_SCORED_TOKENS]
        drops = yield [Drops(reduce(Prefix.then, rest[:size], prefix), [rest[size]]) for size in range(len(rest))]
        repairer.tokens_scored += len(rest) - (not tokens)
        return [(drop + sum(found for (found,) in drops), below[0], below)]
    by_token: defaultdict[int, list[Tokens]] = defaultdict(list)
    for option in below:
        by_token[option[len(tokens)]].append(option)
    if not by_token:
        return []
    (drops,) = yield [Drops(prefix, list(by_token), is_exact=len(by_token) <= _MOST_EXACT)]
    repairer.tokens_scored += bool(tokens)
    return [(drop + more, (*tokens, token), by_token[token]) for token, more in zip(by_token, drops, strict=True)]
