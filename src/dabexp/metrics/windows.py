"""Cuts a long text into windows that a judge can read."""

from dataclasses import replace

from dabexp.metrics.base import Text
from dabexp.spans import split

WINDOW_WORDS = 80  # the longest texts that the bundled judges were fitted to


class Windows:
    """A continuation's words, in runs of whole sentences. A sentence that is longer than a window is cut."""

    def __init__(self, text: Text) -> None:
        self.text = text
        self.words: list[str] = []  # each with the white space after it
        self._cuts = [0]  # the places in `words` where a window may start or end
        for sentence in split("sentences", text.continuation):
            words = split("words", sentence)
            for start in range(0, len(words), WINDOW_WORDS):
                self.words += words[start : start + WINDOW_WORDS]
                self._cuts.append(len(self.words))

    def spans(self, fill_last: bool = False) -> list[slice]:
        """With `fill_last`, the last one overlaps the one before, so that a few closing words are not read alone."""
        spans, start = [], 0
        while start < len(self.words):
            end = max(cut for cut in self._cuts if cut <= start + WINDOW_WORDS)
            if fill_last and end == len(self.words):
                start = min(cut for cut in self._cuts if cut >= end - WINDOW_WORDS)
            spans.append(slice(start, end))
            start = end
        return spans

    def read(self, span: slice) -> Text:
        """The first window keeps the end of the prompt, which it continues."""
        prompt = "".join(split("words", self.text.prompt)[-WINDOW_WORDS // 2 :]) if span.start == 0 else ""
        is_whole = span == slice(0, len(self.words))
        continuation = self.text.continuation if is_whole else "".join(self.words[span]).rstrip()
        return replace(self.text, prompt=prompt, continuation=continuation, history=())
