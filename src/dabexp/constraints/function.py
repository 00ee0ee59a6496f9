"""A Python function as a constraint."""

import copy
import inspect
import numbers
import pkgutil
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property, lru_cache, partial
from typing import Any, Unpack

import torch
from torch import Tensor

from dabexp.arguments import as_python, checked
from dabexp.constraints.base import Constraint
from dabexp.constraints.matcher import Matcher, PrefixChecked, Scored
from dabexp.constraints.protocols import Measurement
from dabexp.constraints.settings import ScoreSettings
from dabexp.engine import Chain, Drafts, Engine
from dabexp.errors import UserError, require
from dabexp.fingerprint import Fingerprinted

_TEXTS_REMEMBERED = 2**16


def _imported(key: str, name: object) -> Callable[[str, str], Any]:
    try:
        found = pkgutil.resolve_name(str(name))
    except (ImportError, AttributeError, ValueError) as error:
        raise UserError(f"constraint.{key}={name} does not import: {error}. Write MODULE.FUNCTION.") from None
    require(callable(found), f"constraint.{key}={name} is not a function.")
    return found


def _answer(function: Callable[[str, str], Any], prompt: str, continuation: str) -> Any:
    try:
        value = as_python(function(prompt, continuation))
    except StopIteration as error:  # a loop around it would take that for its own end
        raise RuntimeError("The function raised StopIteration").with_traceback(error.__traceback__) from None
    while isinstance(value, list) and len(value) == 1:  # an array of one number
        value = value[0]
    return value


def _wrong_answer(function: Any, value: Any) -> UserError:
    code = getattr(inspect.unwrap(function), "__code__", None)
    place = f" ({code.co_filename}, line {code.co_firstlineno})" if code else ""
    return UserError(f"The constraint's function{place} returned {value!r:.40}. It must return a bool or a number.")


@dataclass
class Function(Fingerprinted, Constraint):
    """A function that returns a bool is a hard constraint. A number that it returns is read as a logit."""

    kind: str = "function"
    weight: float = 1.0
    name: str | None = None  # module.function
    threshold: float | None = None
    prefix: Any = None  # a function that checks unfinished texts; or true, if this one does

    def __post_init__(self) -> None:
        super().__post_init__()
        require(self.name, "constraint=function needs your function: constraint.name=MODULE.FUNCTION.")
        self.checks_prefixes = bool(self.prefix)

    @cached_property
    def function(self) -> Callable[[str, str], Any]:
        return _imported("name", self.name)

    @cached_property
    def _prefix(self) -> Any:
        return _imported("prefix", self.prefix) if isinstance(self.prefix, str) else self.prefix

    def stands_for(self) -> dict[str, Any]:
        return {"function": self.function, "prefix": self._prefix or None}

    def build(self, engine: Engine, keywords: Sequence[str]) -> Constraint:
        """Answers are remembered for one run alone: by the next, the function may read other data."""
        built = copy.copy(self)
        vars(built).pop("_value", None)
        return built

    @cached_property
    def _value(self) -> Callable[[str, str], float]:
        return lru_cache(_TEXTS_REMEMBERED)(self._ask)

    def _ask(self, prompt: str, continuation: str) -> float:
        value = _answer(self.function, prompt, continuation)
        if not isinstance(value, numbers.Real):
            raise _wrong_answer(self.function, value)
        self.hard |= isinstance(value, bool)  # only its answer shows which kind of function it is
        return float(value)

    def score(self, drafts: Drafts) -> Tensor:
        pairs = zip(drafts.chains, drafts.texts, strict=True)
        values = [self._value(chain.prompt, chain.shown(text)) for chain, text in pairs]
        return torch.tensor(values, device=drafts.tokens.device)

    def satisfied(self, drafts: Drafts) -> Tensor:
        return self.achieved(drafts) & (self.hard or self.threshold is not None)

    def achieved(self, drafts: Drafts) -> Tensor:
        return self.score(drafts) > 0 if self.threshold is None else self.score(drafts) >= self.threshold

    def measure_draft(self, draft: Drafts) -> Measurement:
        (chain,) = draft.chains
        value = self._value(chain.prompt, chain.shown(draft.texts[0]))
        if self.hard:
            return Measurement(bool(value), True, f"{self.name} returned {bool(value)}")
        wanted = "more than 0" if self.threshold is None else f"at least {self.threshold:g}"
        return Measurement(value, (self.threshold or 0.0, None), f"a score of {value:g} from {self.name}, of {wanted}")

    def rules_out(self, drafts: Drafts) -> Tensor:
        failed = [not self._may_go_on(*pair) for pair in zip(drafts.chains, drafts.texts, strict=True)]
        return torch.tensor(failed, device=drafts.tokens.device)

    def start(self, chain: Chain) -> Matcher:
        if not self.prefix:
            return Scored(self)
        return PrefixChecked(partial(self._may_go_on, chain), partial(self._accepts, chain))

    def _accepts(self, chain: Chain, text: str) -> bool:
        value = self._value(chain.prompt, chain.shown(text))
        return value > 0 if self.threshold is None else value >= self.threshold

    def _may_go_on(self, chain: Chain, text: str) -> bool:
        if callable(self._prefix):
            return bool(_answer(self._prefix, chain.prompt, chain.shown(text)))
        return not self.prefix or self._accepts(chain, text)

    def attainment(self, drafts: Drafts) -> Tensor:
        scores = self.score(drafts)
        return scores if self.hard else scores.sigmoid()


@checked
def function(
    score: Callable[[str, str], Any],
    prefix: bool | Callable[[str, str], Any] = False,
    **settings: Unpack[ScoreSettings],
) -> Function:
    """`score(prompt, continuation)` gives a bool, or a number of which more is better.

    A number passes above 0. With a `threshold` it passes from there on, and a chain then stops.
    `prefix` is a function that says whether an unfinished text can still pass, so that `search` can check each token.
    True means that `score` itself does.
    """
    made = Function(name=getattr(score, "__qualname__", type(score).__name__), prefix=prefix, **settings)
    made.function = score
    return made
