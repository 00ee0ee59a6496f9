"""Which of llama.cpp's slots each text goes to.

A slot caches one text, and a request on it computes only what differs. Left to choose, the server gives a new context
any slot that has the same system prompt. The context that was there takes the next one's, and so on without end.
"""

import random
import threading
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import dataclass, field
from weakref import ref

import numpy as np

from dabexp.engine.prefixes import Prefix


@dataclass(eq=False)
class Slot:
    number: int
    cached: np.ndarray = field(default_factory=lambda: np.empty(0, int))  # tokens
    root: "ref[Prefix] | None" = None  # it belongs to that context for as long as anyone holds the root
    busy: bool = False

    @property
    def context(self) -> tuple[int, ...] | None:
        root = self.root and self.root()
        return root.context if root else None


class _Text:
    def __init__(self, prefix: Prefix) -> None:
        self.context, self.tokens = prefix.context, np.array([*prefix.context, *prefix.tokens()])
        while prefix.parent:
            prefix = prefix.parent
        self.root = prefix

    def cached_in(self, slot: Slot) -> int:
        return _common_length(self.tokens, slot.cached)

    def forks_from(self, other: "_Text") -> bool:
        """Whether they differ before the last token of either, so that taking turns on one slot would cost more."""
        return _common_length(self.tokens, other.tokens) < min(len(self.tokens), len(other.tokens)) - 1


class Slots:
    def __init__(self, count: int) -> None:
        # Least recently used first. Each client starts elsewhere, so that two seldom wait for the same slot.
        first = random.SystemRandom().randrange(count)
        self._slots = [Slot((first + offset) % count) for offset in range(count)]
        self._freed = threading.Condition()

    @contextmanager
    def reserve(self, prefixes: Sequence[Prefix], most: int, spread: bool) -> Iterator[dict[int, Slot]]:
        """Slots for the rows that are best asked about now: at least one, and at most `most`.

        With `spread`, texts of one context that have forked may take slots that belong to no context.
        """
        texts = [_Text(prefix) for prefix in prefixes]
        with self._freed:
            self._freed.wait_for(lambda: not all(slot.busy for slot in self._slots))
            chosen = self._choose(texts, most, spread)
        try:
            yield chosen
        finally:
            with self._freed:
                for slot in chosen.values():
                    slot.busy = False
                    self._slots.remove(slot)
                    self._slots.append(slot)
                self._freed.notify_all()

    def _choose(self, texts: list[_Text], most: int, spread: bool) -> dict[int, Slot]:
        idle = [slot for slot in self._slots if not slot.busy]
        share = max(len(self._slots) // len({text.context for text in texts}), 1)
        cached = [
            {slot: text.cached_in(slot) for slot in idle if slot.context in (text.context, None)} for text in texts
        ]
        # A request drops what its slot has cached beyond it, so the texts that use most of a cache go first.
        order = sorted(
            range(len(texts)), key=lambda row: (-max(cached[row].values(), default=0), len(texts[row].tokens))
        )
        taken: dict[Slot, int] = {}
        for row in order:
            text = texts[row]
            ranked = sorted(cached[row], key=lambda slot: (-cached[row][slot], slot.context != text.context))
            options = [slot for slot in ranked if slot not in taken]
            kin = {slot: texts[other] for slot, other in taken.items() if texts[other].context == text.context}
            if not kin:  # if it must, it takes the slot that has been idle longest
                options += [slot for slot in idle if slot not in taken]
            elif not ranked or ranked[0] in kin:  # the best slot is in use, so it waits, unless it would undo that work
                forked = spread and len(kin) < share and all(text.forks_from(other) for other in kin.values())
                options = options if forked else []
            if options and len(taken) < most:
                taken[options[0]] = row
        for slot, row in taken.items():
            slot.cached, slot.root, slot.busy = texts[row].tokens, ref(texts[row].root), True
        return {row: slot for slot, row in taken.items()}


def _common_length(first: np.ndarray, second: np.ndarray) -> int:
    length = min(len(first), len(second))
    differences = np.flatnonzero(first[:length] != second[:length])
    return int(differences[0]) if len(differences) else length
