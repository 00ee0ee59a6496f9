"""The command line. Only this package runs Hydra's launchers, and it imports torch late, to answer --help at once."""

import argparse
import io
import sys
import textwrap
from collections.abc import Sequence
from importlib import resources
from importlib.metadata import version
from typing import NoReturn

from dabexp.cli import serve, write
from dabexp.console import say, terminal
from dabexp.errors import UserError

SUBCOMMANDS = ("write", "serve", "score", "report", "runs", "train", "fetch", "tune", "judge")


class _Parser(argparse.ArgumentParser):
    def error(self, message: str) -> NoReturn:
        raise UserError(f"{message}. See dabexp --help.")


@terminal()
def main(argv: Sequence[str] | None = None) -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):  # a pipe on Windows cannot take every character of a text
        sys.stdout.reconfigure(errors="backslashreplace")
    try:
        _dispatch(list(sys.argv[1:] if argv is None else argv))
    except KeyboardInterrupt:
        _fail("Interrupted. Finished batches are kept: the same command goes on from there.", 130)
    except Exception as error:
        from dabexp.cli.failures import explain, is_unexplained

        if is_unexplained(error):
            raise
        _fail(explain(error), 1)


def _fail(message: str, code: int) -> NoReturn:
    say(message if code == 130 else f"Error: {message}", "red")
    sys.exit(code)


def _dispatch(words: list[str]) -> None:
    command = words.pop(0) if words and words[0] in SUBCOMMANDS else "run"
    parser = _Parser(add_help=False, allow_abbrev=False)
    parser.add_argument("-h", "--help", action="store_true")
    parser.add_argument("--version", action="store_true")
    if command == "write":
        write.add_flags(parser)
    elif command == "serve":
        serve.add_flags(parser)
    else:
        _add_flags(parser, command)
        # Hydra's own flag takes a value, which here may be left out: `--cfg task=keywords`.
        pairs = zip(words, [*words[1:], ""], strict=False)
        words = ["--cfg=job" if word in ("-c", "--cfg") and "=" in after else word for word, after in pairs]
    arguments = parser.parse_intermixed_args(words)
    if arguments.help:
        print(_help(command))
    elif arguments.version:
        print(f"dabexp {version('dabexp')}")
    elif command == "write":
        write.write(arguments)
    elif command == "serve":
        serve.serve(arguments)
    else:
        from dabexp.cli.commands import execute

        execute(command, arguments)


def _add_flags(parser: argparse.ArgumentParser, command: str) -> None:
    parser.add_argument("overrides", nargs="*")
    parser.add_argument("-m", "--multirun", action="store_true")
    parser.add_argument("-c", "--cfg", nargs="?", const="job", choices=["job"])
    parser.add_argument("--why")
    parser.add_argument("-cd", "-cp", "--config-dir", "--config-path")
    parser.add_argument("-cn", "--config-name", default="run" if command == "fetch" else command)


def _help(command: str) -> str:
    conf = resources.files("dabexp.conf")
    options = {
        group.name: f"\n{' ' * 14}".join(
            textwrap.wrap(", ".join(sorted(file.name.removesuffix(".yaml") for file in group.iterdir())), 100)
        )
        for group in conf.iterdir()
        if group.is_dir()
    }
    page = resources.files(__name__).joinpath("help", f"{command}.txt").read_text(encoding="utf-8")
    return page.format(**options).rstrip()
