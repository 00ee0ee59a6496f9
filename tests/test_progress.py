"""A long `write` shows its progress on a terminal, and nowhere else."""

import io
import logging
import sys
import threading

import pytest
from rich.console import Console

import dabexp
from dabexp import console
from dabexp import constraints as c


class Screen(io.StringIO):
    is_terminal = True

    def isatty(self):
        return self.is_terminal


class Elapsed(threading.Timer):
    """Its time has passed as soon as it starts."""

    def start(self):
        self.interval = 0
        super().start()
        self.join()


@pytest.fixture
def screen(monkeypatch):
    """rich takes it for a terminal whatever `isatty` says, as it does under FORCE_COLOR."""
    file = Screen()
    monkeypatch.setattr(console, "err", Console(file=file, force_terminal=True, width=100, _environ={}))
    return file


@pytest.fixture
def written(screen, models, monkeypatch):
    """Makes a call of four steps, and returns what it left on standard error."""
    model, never = dabexp.Model.load(models.gpt2, precision="fp32"), c.function(lambda prompt, text: False)

    def call(name="write", prompt="Hi"):
        with monkeypatch.context() as patch:
            patch.setattr(sys, "stderr", screen)
            replies = getattr(model, name)(prompt, never, {"name": "best_of_n", "steps": 4}, max_tokens=3)
            assert list(replies) if name == "stream" else replies
            assert sys.stderr is screen
        return screen.getvalue()

    return call


@pytest.mark.parametrize(("name", "prompt"), [("write", "Hi"), ("stream", "Hi"), ("batch", ["Hi", "The book"])])
def test_a_long_call_shows_a_bar_and_then_erases_it(written, monkeypatch, name, prompt):
    monkeypatch.setattr(threading, "Timer", Elapsed)
    shown = written(name, prompt)
    assert "Writing" in shown and "75%" in shown and "tokens computed" in shown and shown.endswith("\x1b[2K")


def test_a_short_call_shows_nothing(written, monkeypatch):
    monkeypatch.setattr(console, "PATIENCE", 3600)
    assert written() == ""


def test_nothing_shows_in_a_pipe_or_with_the_log_silenced(written, screen, monkeypatch, caplog):
    monkeypatch.setattr(threading, "Timer", Elapsed)
    with caplog.at_level(logging.ERROR, "dabexp"):
        assert written() == ""
    screen.is_terminal = False
    assert written() == ""
