"""`dabexp write`: one reply, streamed to the terminal. It stores nothing, so it has flags and no config."""

import sys
from argparse import ArgumentParser, Namespace
from pathlib import Path

from dabexp.console import err, say, visible
from dabexp.errors import require
from dabexp.steps.terminal import print_steps
from dabexp.streams import Stream

MODEL = "HuggingFaceTB/SmolLM2-360M-Instruct"
_SETTINGS = {"max_tokens": int, "temperature": float, "seed": int, "system": str}


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("prompt", nargs="?")
    parser.add_argument("--rule", action="append", default=[])
    parser.add_argument("--rules", action="append", default=[])
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--method", default="search")
    parser.add_argument("--trace", action="store_true")
    parser.add_argument("--url")
    parser.add_argument("--served-name")
    parser.add_argument("--cue", default="auto")
    parser.add_argument("--no-cue", dest="cue", action="store_const", const=None)
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    for name, kind in _SETTINGS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind)


def write(arguments: Namespace) -> None:
    require(arguments.prompt, "Give a prompt, in quotes, or - to read it from standard input.")
    require(arguments.url or not arguments.served_name, "--served-name needs --url.")
    from dabexp.constraints.notation import joined, read_rules
    from dabexp.documents import parse_document
    from dabexp.generation.rules import stated_rules
    from dabexp.model import Model

    if "" not in sys.path:
        sys.path.append("")  # a rule may name a function or a class in this folder
    rules = [rule for path in arguments.rules for rule in stated_rules(path, "--rules")]
    rules += [rule for text in arguments.rule for rule in read_rules(parse_document(text, "--rule"), "--rule", Path())]
    prompt = sys.stdin.read().strip() if arguments.prompt == "-" else arguments.prompt
    loading = arguments.model, arguments.device, arguments.precision
    if arguments.url:
        model = Model.connect(arguments.url, *loading, served_name=arguments.served_name)
    else:
        model = Model.load(*loading)
    settings = {name: vars(arguments)[name] for name in (*_SETTINGS, "cue", "trace")}
    stream = Stream(model.stream(prompt, joined(rules) if rules else None, arguments.method, **settings))
    for piece in stream:
        print(
            "\n".join(map(visible, piece.expandtabs().split("\n"))) if sys.stdout.isatty() else piece,
            end="",
            flush=True,
        )
    print()
    reply = stream.result
    if arguments.trace:
        err.print()
        print_steps(reply.steps, err)  # so that standard output holds the reply alone
    if reply.finish_reason == "length":
        say("The limit on tokens cut the reply short. Raise --max-tokens.")
    missed = [f"\n  {check.name}: {check.summary}" for check in reply.checks if not check.satisfied]
    require(not missed, "The reply misses:" + "".join(missed))
