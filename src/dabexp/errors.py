"""The one kind of error that is shown without a traceback."""

import re
from collections.abc import Iterable


class UserError(Exception):
    """A mistake in settings or input. The message names the cause and the fix."""


class UnsupportedError(UserError):
    """A method cannot serve this constraint or model. A sweep goes on without the pair."""


class ServerError(UserError):
    """The server that runs the model has failed, and the request may be sound."""


class DamageError(UserError):
    """A file of a run folder is not as it was written."""

    def __init__(self, path: object, fault: str = "is damaged") -> None:
        super().__init__(path, fault)

    def __str__(self) -> str:
        return f"{self.args[0]} {self.args[1]}. Restore it, or make the run again with force=true."


def require(condition: object, message: str) -> None:
    if not condition:
        raise UserError(message)


def require_choice(key: str, value: object, choices: Iterable[object]) -> None:
    listed = list(choices)
    require(value in listed, f"{key}={value} is unknown. Choose from: {', '.join(map(str, listed))}.")


def require_range(key: str, value: float, low: float, high: float = float("inf")) -> None:
    bounds = f"at least {low}" if high == float("inf") else f"between {low} and {high:,}"
    require(low <= value <= high and value != float("inf"), f"{key}={value} must be {bounds}.")


def require_positive(key: str, value: float) -> None:
    require(0 < value < float("inf"), f"{key}={value} must be above 0.")


def require_folder_name(key: str, value: str) -> None:
    fits = re.fullmatch(r"\w[\w .+()-]{0,99}", value)
    require(fits, f"{key}={value} names a folder. Use letters, digits and . _ + -")


def first_line(error: BaseException) -> str:
    """A library's own account of an error, without its pages of advice."""
    return str(error).strip().partition("\n")[0] or type(error).__name__
