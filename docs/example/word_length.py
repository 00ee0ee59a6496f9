"""A metric of your own: the mean number of letters in a word."""

from collections.abc import Sequence
from statistics import fmean
from typing import ClassVar

from dabexp.metrics import Kind, Text, TextMetric


class WordLength(TextMetric):
    kinds: ClassVar = {"word_length": Kind("Word length", lower_is_better=True, digits=2)}

    def measure(self, texts: Sequence[Text]) -> dict[str, list[float | None]]:
        words = [text.continuation.split() for text in texts]
        return {"word_length": [fmean(map(len, text_words)) if text_words else None for text_words in words]}
