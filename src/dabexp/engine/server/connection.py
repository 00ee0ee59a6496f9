"""HTTP to a server: its key, its errors, retries, and streams that another thread can hang up."""

import json
import os
import socket
import threading
import time
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any, NoReturn, TypeVar

import httpx

from dabexp.errors import UserError, first_line, require, require_positive

T = TypeVar("T")

KEY = "DABEXP_API_KEY"
WAITS = (0.5, 1.0, 2.0, 4.0)  # seconds before each further try
_LONGEST_WAIT = 30
_TRANSIENT_STATUSES = {408, 429, 500, 502, 503, 504}
_CONTEXT_IS_FULL = "Context size has been exceeded"  # llama.cpp says so with a 500
_TEXT_IS_BROKEN = "Failed to parse input"  # the 500 of its build 9222, when its own text is not valid UTF-8
_HANG_UP_SECONDS = 2.0  # while it has no token to send, llama.cpp looks for a hang-up once a second


class TransientError(Exception):
    """Another try may succeed. The message continues the words "the server"."""

    def __init__(self, message: str, retry_after: int = 0) -> None:
        super().__init__(message)
        self.retry_after = retry_after


class BrokenTextError(ValueError):
    """llama.cpp drew a token that is part of a character, and its reply does not tell which."""


class StreamSocket:
    """The socket of each of a run's requests in turn.

    To hang up is to close only the sending half. The server closes the other half once it has dropped the request, so
    the end of the stream tells that its slot is free.
    """

    def __init__(self) -> None:
        self.hung_up = threading.Event()
        self._lock = threading.RLock()
        self._socket: socket.socket | None = None
        self._deadline: threading.Timer | None = None

    def trace(self, event: str, details: dict[str, Any]) -> None:
        """httpx's `trace` extension. It gives the socket before the server has answered."""
        if event == "connection.connect_tcp.complete":
            with self._lock:
                self._socket = details["return_value"].get_extra_info("socket").dup()
                if self.hung_up.is_set():
                    self._stop_sending()

    def hang_up(self) -> None:
        """From any thread. It does not wait."""
        self.hung_up.set()
        self._stop_sending()

    def release(self) -> None:
        """After each request: waits until the server has closed its half."""
        if self._socket is None:
            return
        self._stop_sending()
        with suppress(OSError):
            while self._socket.recv(2**16):
                pass
        with self._lock:
            self._socket.close()
            deadline, self._socket, self._deadline = self._deadline, None, None
        if deadline:
            deadline.cancel()
            deadline.join()

    def _stop_sending(self) -> None:
        with self._lock:
            if self._socket and not self._deadline:
                self._shut_down(socket.SHUT_WR)
                self._deadline = threading.Timer(_HANG_UP_SECONDS, self._shut_down, [socket.SHUT_RDWR])
                self._deadline.daemon = True
                self._deadline.start()

    def _shut_down(self, halves: int) -> None:
        with self._lock, suppress(OSError):  # the server may have closed it first
            if self._socket:
                self._socket.shutdown(halves)


class Connection:
    def __init__(self, url: str, timeout: float) -> None:
        require_positive("model.timeout", timeout)
        require(not {"@", "?", "#"} & set(url), f"model.url must be an address alone. Put a key in {KEY}.")
        self.url, self._key = url.strip().rstrip("/").removesuffix("/v1"), os.environ.get(KEY, "").strip()
        require(self._key.isascii() and self._key.isprintable(), f"{KEY} must be one line of ASCII.")
        try:
            address = httpx.URL(self.url)
            valid = address.scheme in ("http", "https") and address.host
        except httpx.InvalidURL:
            valid = False
        require(valid, f"model.url={url} must be an address such as http://127.0.0.1:8080.")
        headers = {"Authorization": f"Bearer {self._key}"} if self._key else {}
        options: dict[str, Any] = {"base_url": self.url, "headers": headers, "verify": httpx.create_ssl_context()}
        self._client = httpx.Client(**options)
        # Each stream opens a socket of its own, as hanging up is the only way to stop one.
        self._stream_client = httpx.Client(**options, limits=httpx.Limits(max_keepalive_connections=0))
        self.timeout = timeout
        self.failures = 0  # transient ones, so far

    def send(self, path: str, body: Any = None) -> Any:
        """A GET, or with a body a POST, tried again where that may help. Returns the reply's JSON."""
        return self.retried(lambda: self.send_once(path, body))

    def send_once(self, path: str, body: Any = None) -> Any:
        with self._transport_errors():
            reply = self._client.request("GET" if body is None else "POST", path, json=body, timeout=self.timeout)
        self._require_success(path, reply)
        return reply.json()

    @contextmanager
    def stream(self, path: str, body: Any, stream_socket: StreamSocket) -> Iterator[Iterator[Any]]:
        """One try at a POST. Gives the JSON of each server-sent event."""
        options: dict[str, Any] = {"json": body, "timeout": self.timeout, "extensions": {"trace": stream_socket.trace}}
        try:
            with self._transport_errors(), self._stream_client.stream("POST", path, **options) as reply:
                self._require_success(path, reply)
                if "text/event-stream" not in reply.headers["Content-Type"]:
                    raise ValueError
                yield self._events(path, reply)
        finally:
            stream_socket.release()

    def retried(self, attempt: Callable[[], T], sleep: Callable[[float], object] = time.sleep) -> T:
        for wait in (*WAITS, None):
            try:
                return attempt()
            except TransientError as error:
                self.failures += 1
                cause = str(error)
                if wait is not None:
                    sleep(max(wait, min(error.retry_after, _LONGEST_WAIT)))
        raise UserError(f"After {len(WAITS) + 1} tries, the server at {self.url} {cause}")

    @contextmanager
    def reading(self) -> Iterator[None]:
        """For code that takes a reply apart."""
        try:
            yield
        except (AttributeError, LookupError, TypeError, ValueError):
            raise UserError(f"The server at {self.url} does not answer as llama.cpp, vLLM or SGLang does.") from None

    def _events(self, path: str, reply: httpx.Response) -> Iterator[Any]:
        # httpx's iter_lines would also split at U+2028 and the like, which a token's text can hold.
        unfinished = b""
        for chunk in reply.iter_bytes():
            *lines, unfinished = (unfinished + chunk).split(b"\n")
            for line in lines:
                if line.startswith(b"data: {"):
                    event = json.loads(line.removeprefix(b"data: "))
                    if "error" in event:
                        self._fail(path, event["error"].get("code") or 500, event["error"]["message"])
                    yield event

    @contextmanager
    def _transport_errors(self) -> Iterator[None]:
        try:
            yield
        except (httpx.ReadTimeout, httpx.WriteTimeout):
            raise TransientError(f"gave no answer in {self.timeout:g} s (model.timeout)") from None
        except httpx.RequestError as error:
            raise TransientError(f"cannot be reached, or broke off ({self._quoted(first_line(error))})") from None

    def _require_success(self, path: str, reply: httpx.Response) -> None:
        if not reply.is_success:
            reply.read()
            self._fail(path, reply.status_code, reply.text, reply.headers.get("Retry-After", ""))

    def _fail(self, path: str, status: int, text: str, retry_after: str = "") -> NoReturn:
        require(status not in (401, 403), f"The server at {self.url} wants its key in {KEY}.")
        require(
            _CONTEXT_IS_FULL not in text,
            f"The texts together do not fit the context of the server at {self.url}, which its slots share. "
            "Start it with -np and a larger -c, or lower model.parallel.",
        )
        if _TEXT_IS_BROKEN in text:
            raise BrokenTextError
        cause = f"answered {path} with {status}: {self._quoted(text)}"
        require(status in _TRANSIENT_STATUSES, f"The server at {self.url} {cause}")
        raise TransientError(cause, int(retry_after) if retry_after.isdecimal() else 0)

    def _quoted(self, text: str) -> str:
        """A server may echo the key."""
        return " ".join((text.replace(self._key, "***") if self._key else text).split())[:300]
