"""The routes, and the HTTP server that runs them."""

import asyncio
import json
import threading
import time
from collections.abc import AsyncIterator
from typing import Any

import pydantic_core
import uvicorn
from fastapi import APIRouter, Depends, FastAPI, Request, Response
from fastapi.responses import StreamingResponse
from starlette.exceptions import HTTPException
from starlette.requests import ClientDisconnect

from dabexp.generation.reply import Reply
from dabexp.serve.access import admit
from dabexp.serve.limits import MAX_BODY_BYTES, ApiError
from dabexp.serve.protocol import ChatRequest, Completion, read_request
from dabexp.serve.service import Event, Service

_BODY_SECONDS = 30  # a client that never finishes its body would keep the server from stopping


def http_server(service: Service, key: str) -> uvicorn.Server:
    """On SIGTERM it takes no more requests, and waits for those that run. It logs none, as a URL may hold a key."""
    return uvicorn.Server(uvicorn.Config(_application(service, key), access_log=False, log_level="warning", ws="none"))


def _application(service: Service, key: str) -> FastAPI:
    async def admitted(request: Request) -> None:
        admit(request.headers, key)

    app, api = FastAPI(openapi_url=None), APIRouter(prefix="/v1", dependencies=[Depends(admitted)])
    card = {"id": service.name, "object": "model", "created": int(time.time()), "owned_by": "dabexp"}

    @app.get("/health")
    async def health() -> Response:
        return _json({"status": "ok"})

    @api.get("/models")
    async def models() -> Response:
        return _json({"object": "list", "data": [card]})

    @api.post("/chat/completions")
    async def completions(request: Request) -> Response:
        chat = read_request(await _body(request))
        job, completion = _Job(service, chat, request), Completion(chat)
        event = await job.next_event()  # until the first, a fault can still have a status of its own
        if chat.stream:
            return StreamingResponse(_stream(job, completion, chat.n), media_type="text/event-stream")
        while isinstance(event, str):
            event = await job.next_event()
        return _json(completion.whole(event))

    app.include_router(api)
    app.add_exception_handler(ApiError, _error_response)
    app.add_exception_handler(HTTPException, _error_response)
    return app


class _Job:
    """A request that the service works on, for as long as its client waits."""

    def __init__(self, service: Service, chat: ChatRequest, request: Request) -> None:
        self._events: asyncio.Queue[Event] = asyncio.Queue()
        cancelled, loop = threading.Event(), asyncio.get_running_loop()
        service.start(chat, lambda event: loop.call_soon_threadsafe(self._events.put_nowait, event), cancelled)
        # After the body, all that is left to receive is the end of the exchange.
        self._hang_up = asyncio.ensure_future(request.receive())
        self._hang_up.add_done_callback(lambda _: cancelled.set())

    async def next_event(self) -> str | list[Reply]:
        event = await self._events.get()
        if isinstance(event, ApiError):
            raise event
        return event


async def _stream(job: _Job, completion: Completion, choices: int) -> AsyncIterator[bytes]:
    for index in range(choices):
        yield _server_event(completion.opening(index))
    try:
        while isinstance(event := await job.next_event(), str):
            yield _server_event(completion.piece(event))
    except ApiError as error:
        yield _server_event(error.body)
        return
    for chunk in completion.closing(event):
        yield _server_event(chunk)
    yield b"data: [DONE]\n\n"


async def _body(request: Request) -> bytes:
    body = bytearray()
    try:
        async with asyncio.timeout(_BODY_SECONDS):
            async for chunk in request.stream():
                body += chunk
                if len(body) > MAX_BODY_BYTES:
                    raise ApiError(413, f"The body has over {MAX_BODY_BYTES:,} bytes.")
    except (TimeoutError, ClientDisconnect):
        raise ApiError(408, f"The body did not arrive within {_BODY_SECONDS} s.") from None
    return bytes(body)


async def _error_response(request: Request, error: Any) -> Response:
    if isinstance(error, HTTPException):
        error = ApiError(error.status_code, f"{error.detail}. Use POST /v1/chat/completions, or GET /v1/models.")
    return Response(json.dumps(error.body), error.status, media_type="application/json")


def _json(value: Any) -> Response:
    return Response(_encoded(value), media_type="application/json")


def _server_event(value: Any) -> bytes:
    return b"data: %s\n\n" % _encoded(value)


def _encoded(value: Any) -> bytes:
    """A check's target may be infinite. In ASCII, no client can take a character of the text for a line's end."""
    plain = json.loads(pydantic_core.to_json(value, inf_nan_mode="null", serialize_unknown=True))
    return json.dumps(plain).encode()
