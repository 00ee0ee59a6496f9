"""What one request may ask for, and the error that a client is sent."""

from dataclasses import dataclass

from dabexp.errors import require_range
from dabexp.tasks import MAX_LENGTH

MAX_BODY_BYTES = 1_000_000
MAX_CHOICES = 8
MAX_RULES = 100
MAX_STOPS, MAX_STOP_CHARACTERS = 16, 200


@dataclass(frozen=True)
class Limits:
    """Those that depend on the machine. Each has a flag."""

    max_requests: int = 64
    max_prompt_tokens: int = 8192
    max_tokens: int = MAX_LENGTH
    max_stall: float = 20.0  # seconds for which one request's rules may keep the others waiting

    def __post_init__(self) -> None:
        require_range("--max-requests", self.max_requests, 1)
        require_range("--max-prompt-tokens", self.max_prompt_tokens, 1)
        require_range("--max-tokens", self.max_tokens, 1, MAX_LENGTH)
        require_range("--max-stall", self.max_stall, 0.1)


class ApiError(Exception):
    def __init__(self, status: int, message: str, code: str | None = None, param: str | None = None) -> None:
        super().__init__(message)
        self.status = status
        kind = "server_error" if status >= 500 else "rate_limit_error" if status == 429 else "invalid_request_error"
        self.body = {"error": {"message": message, "type": kind, "param": param, "code": code}}
