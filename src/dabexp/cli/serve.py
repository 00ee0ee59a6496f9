"""`dabexp serve`: OpenAI's chat API, with rules. It stores nothing, so it has flags and no config."""

import socket
import sys
from argparse import ArgumentParser, Namespace
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from importlib.util import find_spec
from typing import TYPE_CHECKING, Any

from dabexp.cli.write import MODEL
from dabexp.console import say
from dabexp.errors import require, require_range

if TYPE_CHECKING:
    from dabexp.engine.language_model import LanguageModel

_LIMITS = {"max_requests": int, "max_prompt_tokens": int, "max_tokens": int, "max_stall": float}


def add_flags(parser: ArgumentParser) -> None:
    parser.add_argument("--model", default=MODEL)
    parser.add_argument("--url")
    parser.add_argument("--served-name")
    parser.add_argument("--host", default="127.0.0.1")
    parser.add_argument("--port", type=int, default=8000)
    parser.add_argument("--rules", action="append", default=[])
    parser.add_argument("--classifier", action="append", nargs=2, default=[])
    parser.add_argument("--device", default="auto")
    parser.add_argument("--precision", default="auto")
    for name, kind in _LIMITS.items():
        parser.add_argument(f"--{name.replace('_', '-')}", type=kind)


def serve(arguments: Namespace) -> None:
    with prepared(arguments) as (server, listener), suppress(KeyboardInterrupt):
        host = f"[{arguments.host}]" if ":" in arguments.host else arguments.host
        say(f"Serving {arguments.model} at http://{host}:{listener.getsockname()[1]}/v1")
        server.run([listener])


@contextmanager
def prepared(arguments: Namespace) -> Iterator[tuple[Any, socket.socket]]:
    """uvicorn's server, and the socket to run it on. What can fail quickly does so before the model loads."""
    require(find_spec("fastapi") and find_spec("uvicorn"), "This needs an extra: pip install 'dabexp[serve]'.")
    require(arguments.url or not arguments.served_name, "--served-name needs --url.")
    require_range("--port", arguments.port, 0, 65_535)
    from dabexp.generation.rules import stated_rules
    from dabexp.serve.access import key_for
    from dabexp.serve.app import http_server
    from dabexp.serve.limits import Limits
    from dabexp.serve.service import Service

    key = key_for(arguments.host)
    limits = Limits(**{name: value for name in _LIMITS if (value := vars(arguments)[name]) is not None})
    if arguments.rules and "" not in sys.path:
        sys.path.append("")  # a rule may name a function or a class in this folder
    rules = [rule for path in arguments.rules for rule in stated_rules(path, "--rules")]
    classifiers = [(model, label) for model, label in arguments.classifier]
    family = socket.AF_INET6 if ":" in arguments.host else socket.AF_INET
    with (
        socket.create_server((arguments.host, arguments.port), family=family) as listener,
        Service(_language_model(arguments), arguments.model, limits, rules, classifiers) as service,
    ):
        listener.setsockopt(socket.IPPROTO_TCP, socket.TCP_NODELAY, 1)  # a stream's chunks are small
        yield http_server(service, key), listener


def _language_model(arguments: Namespace) -> "LanguageModel":
    from dabexp.model import Model
    from dabexp.serve.threads import on_short_lived_thread

    loading = arguments.model, arguments.device, arguments.precision
    if arguments.url:
        model = Model.connect(arguments.url, *loading, served_name=arguments.served_name)
    else:
        model = on_short_lived_thread(lambda: Model.load(*loading))
    assert model._loaded
    return model._loaded
