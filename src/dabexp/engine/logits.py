"""From a model's logits to those that a method chooses from."""

from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor

from dabexp.engine.products import top_k
from dabexp.engine.vocabulary import Vocabulary
from dabexp.errors import require_choice, require_positive, require_range


@dataclass
class Decoding:
    length: int = 20
    stop: str = "length"
    logit_scale: str = "centred"
    repetition_penalty: float = 1.2
    banned: list[Any] = field(default_factory=lambda: ["eos", "newline"])

    def __post_init__(self) -> None:
        require_range("task.length", self.length, 1)
        require_choice("task.stop", self.stop, ["length", "eos", "sentence"])
        require_choice("method.logit_scale", self.logit_scale, ["centred", "paper"])
        require_positive("decoding.repetition_penalty", self.repetition_penalty)

    @property
    def centred(self) -> bool:
        return self.logit_scale == "centred"


@dataclass(frozen=True)
class NextLogits:
    """Chains with equal prefixes share a row."""

    values: Tensor  # [distinct, vocabulary], penalised and banned
    norms: Tensor  # [distinct], after the penalty and before the bans
    row: Tensor  # [chains], each chain's row

    def per_chain(self) -> Tensor:  # [chains, vocabulary]
        return self.values[self.row]

    def top(self, k: int) -> tuple[Tensor, Tensor]:  # [chains, k] each
        values, ids = top_k(self.values, k)
        return values[self.row], ids[self.row]


def penalise_(logits: Tensor, seen: Tensor, penalty: float) -> Tensor:  # [rows, vocabulary], [rows, any]
    """In place. An id of -1 is padding."""
    ids = torch.where(seen < 0, seen[:, -1:], seen)
    if ids.shape[1] == 0:
        return logits
    values = logits.gather(1, ids.clamp_min(0))
    changed = torch.where(values > 0, values / penalty, values * penalty)
    return logits.scatter_(1, ids.clamp_min(0), torch.where(ids < 0, values, changed))


_CLOSING = r"""[.!?\u3002\uff01\uff1f]["'\u201d\u2019)\]]*\s*$"""
_SHORTENED = r"(?:^|\s)(?:Mrs?|Ms|Dr|Prof|St|Mt|Gen|Sen|Rep|Gov|Lt|Col|Sgt|Capt|vs|[A-HJ-Z])$"


class Sentences:
    """A point ends nothing after a title or an initial, nor where the model wants to run on, as in 3.5 or U.S."""

    def __init__(self, vocabulary: Vocabulary, size: int, device: torch.device) -> None:
        self._closing, self._shortened, self._point, self._runs_on = (
            vocabulary.matching(pattern, size, device) for pattern in (_CLOSING, _SHORTENED, r"\.$", r"^[A-Za-z\d]")
        )

    def closes(self, before: Tensor, tokens: Tensor) -> Tensor:  # [...] each -> the same, bool
        """Whether each token can end a sentence, after the token `before` it."""
        return self._closing[tokens] & ~(self._point[tokens] & self._shortened[before.clamp_min(0)])

    def are_over(self, seen: Tensor, favourites: Tensor) -> Tensor:  # [rows, 1 or more], [rows] -> [rows], bool
        """`favourites` are the tokens that the model would write next."""
        last, before = seen[:, -1], seen[:, -2:][:, 0]
        return self.closes(before, last) & ~(self._point[last] & self._runs_on[favourites])
