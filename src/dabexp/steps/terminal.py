"""A chain's steps as lines of text. Colour only repeats what the marks say, so a pipe loses nothing."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from itertools import groupby

from rich.console import Console
from rich.text import Text

from dabexp.console import out, visible
from dabexp.errors import require
from dabexp.steps import Step, Token, abridged

CHANGED, BIAS, TAKEN, KEPT = "cyan", "dim", "bold magenta", "bold green"


@dataclass
class _Word:
    """The tokens of one word, over their bias tokens."""

    text: Text = field(default_factory=Text)
    bias: Text = field(default_factory=Text)

    @property
    def width(self) -> int:
        return max(self.text.cell_len, self.bias.cell_len)

    def extended(self, text: Text, bias: Text) -> "_Word":
        return _Word(self.text + text, Text.assemble(self.bias, ("|" if bias else "", BIAS), bias))


def print_steps(steps: Sequence[Step], console: Console | None = None) -> None:
    """Prints each step's score and text, the tokens that changed, the bias tokens, and which step was kept."""
    require(steps, "There are no steps to print. Write the reply with trace=True.")
    console = console or out
    # MuCoLA holds one text for many steps. The first of those stands for them all.
    repeats = (list(group) for _, group in groupby(steps, lambda step: (step.text, step.score, step.bias)))
    alike = {group[0].number: group for group in repeats}
    shown = abridged([group[0] for group in alike.values()])
    left_out = len(steps) - sum(len(alike[step.number]) for step in shown)
    console.print(Text(_legend(shown, left_out), "dim"), soft_wrap=False)
    for step in shown:
        console.print()
        console.print(_heading(step, alike[step.number][-1].number), soft_wrap=False)
        for line in _lines(step, console.width):
            line.rstrip()
            console.print(line, soft_wrap=True)


def _legend(shown: Sequence[Step], left_out: int) -> str:
    tokens = [token for step in shown for token in step.tokens]
    is_biased = any(token.bias is not None for token in tokens)
    sentences = {
        "The score is the constraint's, and higher is better.": True,
        "«…» marks what differs from the step above.": any(token.changed for token in tokens),
        "Under each word are the bias tokens that pulled at it, with | between them.": is_biased,
        "A * marks one that the text took unchanged.": any(token.took_bias for token in tokens),
        f"Steps left out: {left_out}.": left_out > 0,
    }
    return " ".join(sentence for sentence, applies in sentences.items() if applies)


def _heading(step: Step, last: int) -> Text:
    numbers = f"Step {last}" if last == step.number else f"Steps {step.number} to {last}"
    score = "no score" if step.score is None else f"score {step.score:.2f}"
    verdict = {True: ", meets the constraint", False: ", misses", None: ""}[step.satisfied]
    return Text.assemble((f"{numbers}: {score}{verdict}", "bold"), ("  <- kept" * step.kept, KEPT))


def _lines(step: Step, width: int) -> Iterator[Text]:
    label, is_aligned = "  text" if step.bias else " ", any(token.bias is not None for token in step.tokens)
    width -= len(label)
    for row in _rows(_words(step.tokens, width), width):
        if is_aligned:
            for word in row:
                word_width = word.width
                word.text.align("left", word_width)
                word.bias.align("left", word_width)
        yield Text.assemble((label, "dim"), *(word.text for word in row))
        if is_aligned:
            yield Text.assemble(("  bias", "dim"), *(word.bias for word in row))
    if step.bias and not is_aligned:  # an old trace does not say which token stood where
        for row in _rows([_Word(bias=Text(f" {_spelt(bias)}", BIAS)) for bias in step.bias], width):
            yield Text.assemble(("  bias", "dim"), *(word.bias for word in row))


def _words(tokens: Sequence[Token], width: int) -> list[_Word]:
    """Each starts with a space. One that would be wider than a line is cut between tokens, as Chinese must be."""
    tokens = [token for token in tokens if token.text]
    changed = [False, *(token.changed for token in tokens), False]  # with a neighbour for the first and the last
    words: list[_Word] = []
    for token, before, after in zip(tokens, changed, changed[2:], strict=False):
        opening, closing = "«" * (token.changed and not before), "»" * (token.changed and not after)
        text = Text(opening + visible(token.text.removeprefix(" ")) + closing, CHANGED if token.changed else "")
        bias = Text(_spelt(token.bias) + "*" * token.took_bias, TAKEN if token.took_bias else BIAS)
        longer = words[-1].extended(text, bias) if words and not token.text.startswith(" ") else None
        if longer and longer.width <= width:
            words[-1] = longer
        else:  # the bias token stands under the word, and not under its mark
            words.append(_Word(Text(" ") + text, Text(" " * (1 + len(opening))) + bias))
    return words or [_Word(Text(" (no text)", "dim"))]


def _spelt(bias: str | None) -> str:
    return "" if bias is None else visible(bias).strip() or repr(bias)


def _rows(words: Sequence[_Word], width: int) -> list[list[_Word]]:
    rows: list[list[_Word]] = []
    room = 0
    for word in words:
        if word.width > room or not rows:
            rows.append([])
            room = width
        rows[-1].append(word)
        room -= word.width
    return rows
