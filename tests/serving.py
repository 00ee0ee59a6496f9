"""`dabexp serve` on a thread of this process, on a free port of loopback."""

import threading
from argparse import ArgumentParser
from contextlib import contextmanager

from dabexp.cli import serve


@contextmanager
def serving(*flags):
    """Yields its address. Its socket listens already, so a client need not wait."""
    serve.add_flags(parser := ArgumentParser())
    with serve.prepared(parser.parse_args([*map(str, flags), "--port", "0"])) as (server, listener):
        url = f"http://127.0.0.1:{listener.getsockname()[1]}"
        thread = threading.Thread(target=server.run, args=[[listener]], daemon=True)
        thread.start()
        try:
            yield url
        finally:
            server.should_exit = True
            thread.join()
