"""Reads a generator that yields pieces and then returns a result."""

from collections.abc import Generator, Iterator
from typing import Generic, TypeVar

Piece = TypeVar("Piece")
Result = TypeVar("Result")


class Stream(Generic[Piece, Result]):
    """A `for` loop drops what a generator returns. After a loop over this, that is in `result`."""

    result: Result

    def __init__(self, generator: Generator[Piece, None, Result]) -> None:
        self._generator = generator

    def __iter__(self) -> Iterator[Piece]:
        self.result = yield from self._generator


def finished(generator: Generator[Piece, None, Result]) -> Result:
    """What a generator returns."""
    for _ in (stream := Stream(generator)):
        pass
    return stream.result
