"""Which numbers a schema allows, and whether the digits written so far can still become one."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from decimal import Decimal
from fractions import Fraction
from itertools import product
from typing import Any

import regex

from dabexp.constraints.schema import exactly

MAX_NUMBER = 330  # characters: any float, written out in full
NUMBER = regex.compile(r"-?(?:0|[1-9][0-9]*)(?:\.[0-9]+)?(?:[eE][+-]?[0-9]{1,3})?")
_MANTISSA = regex.compile(r"-?[1-9](?:\.[0-9]*)?")
_EXPONENTS = ["".join(digits) for size in range(4) for digits in product("0123456789", repeat=size)]


@dataclass(frozen=True)
class Numbers:
    """An interval, or the multiples of a step in it."""

    low: Fraction | None = None
    high: Fraction | None = None
    excluded: tuple[Fraction, ...] = ()  # the bounds that are exclusive
    step: Fraction | None = None

    @classmethod
    def of(cls, schemas: Sequence[dict[str, Any]], is_integer: bool) -> "Numbers":
        bounds: dict[str, list[Fraction]] = {"minimum": [], "maximum": []}
        excluded = []
        for schema, (keyword, found) in product(schemas, bounds.items()):
            exclusive = schema.get(f"exclusive{keyword.title()}", False)
            found += [exactly(schema[keyword])] if keyword in schema else []
            if exclusive is not False:
                bound = exactly(schema[keyword] if exclusive is True else exclusive)  # draft 4 has a flag
                found.append(bound)
                excluded.append(bound)
        steps = [exactly(schema["multipleOf"]) for schema in schemas if "multipleOf" in schema]
        steps += [Fraction(1)] * is_integer
        numerators, denominators = [step.numerator for step in steps], [step.denominator for step in steps]
        step = Fraction(math.lcm(*numerators), math.gcd(*denominators)) if steps else None
        return cls(max(bounds["minimum"], default=None), min(bounds["maximum"], default=None), tuple(excluded), step)

    def has(self, text: str) -> bool:
        """Whether a text is one of them, whole."""
        if not NUMBER.fullmatch(text) or not (text.lstrip("-").isdigit() or math.isfinite(float(text))):
            return False
        return self._holds(Fraction(Decimal(text)))

    def _holds(self, value: Fraction) -> bool:
        is_within = (self.low is None or self.low <= value) and (self.high is None or value <= self.high)
        return is_within and value not in self.excluded and not (self.step and value % self.step)

    def ending(self, text: str) -> str | None:
        """A short rest that makes `text` one of them. It adds no exponent."""
        if self.has(text):
            return ""
        if "e" in text.lower():
            signs = ("", "-") if text[-1] in "eE" else ("",)
            return next((sign + rest for rest in _EXPONENTS for sign in signs if self.has(text + sign + rest)), None)
        starts = [text + digit for digit in "0123456789"] if text in ("", "-") else [text]
        starts += [f"-{digit}" for digit in range(10)] if not text else []
        whole = min(filter(None, map(self._plain, starts)), key=len, default=None)
        return None if whole is None else whole[len(text) :]

    def _plain(self, text: str) -> str | None:
        """The number nearest to 0 that starts with `text`, written out."""
        for start, end in self._intervals(text):
            if (size := self._least_size(text, start, end)) is not None:
                places = max(_places(size), len(text.partition(".")[2]), "." in text)
                digits = str(int(size * 10**places)).zfill(places + 1)
                return "-" * text.startswith("-") + (f"{digits[:-places]}.{digits[-places:]}" if places else digits)
        return None

    def may_take_exponent(self, text: str) -> bool:
        """Whether it is a mantissa, such as 2.5, that an exponent could bring among them."""
        if not _MANTISSA.fullmatch(text):
            return False
        start, end = next(self._intervals(text))
        # It would lie near a bound, or be large enough to have no decimals left.
        limits = (abs(limit) for limit in (self.low, self.high, self.step) if limit)
        sizes = {0, *(len(str(limit.numerator)) - len(str(limit.denominator)) for limit in limits)}
        scales = (Fraction(10) ** (size + shift) for size in sizes for shift in (-2, -1, 0, 1, len(text)))
        return any(self._least_size(text, start * scale, end * scale) is not None for scale in scales)

    def _intervals(self, text: str) -> Iterator[tuple[Fraction, Fraction]]:
        """The absolute values whose digits start with `text`, the smallest first. Each interval lacks its end."""
        start = abs(Fraction(Decimal(text)))
        end = start + Fraction(1, 10 ** len(text.partition(".")[2]))
        yield start, end
        farthest = self._sizes(text)[1]
        for _ in range(MAX_NUMBER - len(text) if start and "." not in text else 0):
            start, end = start * 10, end * 10
            if farthest is not None and start > farthest:
                return
            yield start, end

    def _sizes(self, text: str) -> tuple[Fraction | None, Fraction | None]:
        """The bounds on the absolute value of a number that has the sign of `text`."""
        if text.startswith("-"):
            return (None if self.high is None else -self.high), (None if self.low is None else -self.low)
        return self.low, self.high

    def _least_size(self, text: str, start: Fraction, end: Fraction) -> Fraction | None:
        """An absolute value in the interval that is allowed, with as few decimals as can be."""
        sign, (least, most) = -1 if text.startswith("-") else 1, self._sizes(text)
        start = start if least is None else max(start, least)
        if start >= end or (most is not None and start > most):
            return None
        for step in [self.step] if self.step else (Fraction(1, 10**places) for places in range(MAX_NUMBER)):
            first = math.ceil(start / step) * step
            for size in (first, first + step):  # the first may be an exclusive bound
                if size < end and self._holds(sign * size):
                    return size
        return None


def _places(value: Fraction) -> int:
    """The decimals that it needs."""
    return next((places for places in range(MAX_NUMBER) if 10**places % value.denominator == 0), MAX_NUMBER)
