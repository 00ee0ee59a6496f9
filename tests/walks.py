"""Random ways through a rule's matcher."""

import random
import string

from dabexp.constraints.strictness import strict
from dabexp.engine import Chain

CHAIN = Chain("", (), (), 0, 0)


def walk(rule, seed, steps=25):
    """Each text along one way, with its matcher. It is the strict one, which has no dead end."""
    rng, matcher, text = random.Random(seed), strict(rule.start(CHAIN)), ""
    for _ in range(steps):
        yield text, matcher
        offered = [list(matcher.suggestions), rng.sample(string.printable + "é", 30)]
        rng.shuffle(offered[0])
        rng.shuffle(offered)
        piece = next(filter(matcher.advance, [*offered[0], *offered[1]]), None)
        if piece is None:
            assert matcher.is_accepting, f"a dead end after {text!r}"
            return
        matcher, text = matcher.advance(piece), text + piece
