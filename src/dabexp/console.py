"""What dabexp tells its user: through `warnings` and `logging` in Python, and in colour on the command line."""

import logging
import re
import sys
import threading
import warnings
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import contextmanager
from inspect import currentframe
from traceback import walk_stack
from typing import Any

from rich.console import Console
from rich.progress import BarColumn, Progress, TaskProgressColumn, TextColumn, TimeElapsedColumn

# Users' text passes through these, so nothing in it is markup.
out = Console(markup=False, emoji=False, highlight=False)
err = Console(markup=False, emoji=False, highlight=False, stderr=True, soft_wrap=True)
_LOG = logging.getLogger("dabexp")
PATIENCE = 2.0  # seconds that a reply may take before its progress shows
_WRITING = threading.Lock()  # a terminal has room for the bar of one thread


class DabexpWarning(UserWarning):
    """The work goes on, but its result may not be what was meant."""


def visible(text: str) -> str:
    """One line, with control characters spelt out and so unable to drive the terminal."""
    return re.sub(r"[\x00-\x1f\x7f-\x9f]", lambda match: repr(match[0])[1:-1], text)


def _lines(message: str) -> str:
    return "\n".join(map(visible, message.split("\n")))


def say(message: str, style: str | None = None) -> None:
    """Logs a note on the progress of the work. Its level is WARNING, the lowest that Python shows by default."""
    _LOG.warning(_lines(message), extra={"style": style})


def warn(message: str) -> None:
    """The warning points at the line that called dabexp."""
    packages = [frame.f_globals.get("__name__", "").partition(".")[0] for frame, _ in walk_stack(currentframe())]
    warnings.warn(_lines(message), DabexpWarning, stacklevel=len(packages) - packages[::-1].index("dabexp") + 1)


class _Printer(logging.Handler):
    def emit(self, record: logging.LogRecord) -> None:
        err.print(record.getMessage(), style=getattr(record, "style", None))


@contextmanager
def terminal() -> Iterator[None]:
    """While a command runs, all that dabexp says goes to stderr, each time."""
    before, show_other = (_LOG.handlers, _LOG.propagate), warnings.showwarning
    _LOG.handlers, _LOG.propagate = [_Printer()], False

    def show(message: Warning | str, category: type[Warning], *place: Any) -> None:
        if category is DabexpWarning:
            say(f"Warning: {message}", "yellow")
        else:
            show_other(message, category, *place)

    try:
        with warnings.catch_warnings(action="always", category=DabexpWarning):
            warnings.showwarning = show  # type: ignore[assignment]
            yield
    finally:
        _LOG.handlers, _LOG.propagate = before


@contextmanager
def progress(title: str, total: float) -> Iterator[Callable[[float], None]]:
    """Yields a function that takes the amount done."""
    columns = (TextColumn("{task.description}", markup=False), BarColumn(), TaskProgressColumn(), TimeElapsedColumn())
    with Progress(*columns, console=err) as bar:
        task = bar.add_task(title, total=total)
        yield lambda done: bar.update(task, completed=done)


@contextmanager
def writing_progress() -> Iterator[Callable[[float, int], None]]:
    """Yields a function that takes the share done, and the tokens computed so far.

    The bar shows only on a terminal and after a while, and it leaves nothing behind. It is silenced with `say`.
    """
    is_watched = sys.stderr is not None and sys.stderr.isatty() and _LOG.isEnabledFor(logging.WARNING)
    if not (is_watched and err.is_interactive and _WRITING.acquire(blocking=False)):
        yield lambda share, tokens: None
        return
    columns = ("Writing", BarColumn(), TaskProgressColumn(), TimeElapsedColumn(), "{task.description}")
    bar = Progress(*columns, console=err, transient=True, redirect_stdout=False)
    task, timer = bar.add_task("", total=None), threading.Timer(PATIENCE, bar.start)

    def show(share: float, tokens: int) -> None:
        # With no total the bar pulses: `search` cannot tell how many drafts a reply will take.
        bar.update(
            task,
            total=1 if share else None,
            completed=share,
            description=f"{tokens:,} tokens computed" if tokens else "",
        )

    timer.start()
    try:
        yield show
    finally:
        timer.cancel()
        timer.join()
        bar.stop()
        _WRITING.release()


def misses(rows: Sequence[Mapping[str, Any]]) -> int:
    return sum(row.get("satisfied") is False for row in rows)


def miss_line(rows: Sequence[Mapping[str, Any]], constraints: Sequence[Mapping[str, Any]], has_steps: bool) -> str:
    """`constraints` are settings, as a run stores them. With none, it gives the count and no advice."""
    line = f"{misses(rows):,} of {len(rows):,} texts missed the constraint"
    parts = [part for constraint in constraints for part in _parts(constraint) if part.get("kind")]
    if not (parts and misses(rows)):
        return f"{line}."
    tips = ["another method", *["more method.steps"] * has_steps, "a greater length"]
    if any(part.get("threshold") is not None and not part.get("between") for part in parts):
        tips.append("a lower threshold")
    return f"{line}, which asks for {' and '.join(dict.fromkeys(map(_demand, parts)))}. Try {', or '.join(tips)}."


def _parts(settings: Mapping[str, Any]) -> list[Mapping[str, Any]]:
    return [leaf for part in settings.get("parts", {}).values() for leaf in _parts(part)] or [settings]


def _demand(part: Mapping[str, Any]) -> str:
    kind, threshold = part["kind"], part.get("threshold")
    name = part.get("source") or part.get("name")
    if between := part.get("between"):
        return f"a probability of {between[0]:g} to {between[1]:g} from {name}"
    if kind in ("classifier", "described", "function") and threshold is not None:
        return f"a score of {threshold:g} or more from {name}"
    if kind == "keywords":
        return "all the keywords" if part.get("require") == "all" else "one of the keywords"
    demands = {"classifier": f"a score above 0 from {name}", "function": f"true or a number above 0 from {name}"}
    return demands.get(kind, "each prompt's own rules" if kind == "rules" else f"the rule {kind}")
