"""An exception, in a line or two."""

import errno
import traceback

from dabexp.errors import UserError
from dabexp.fingerprint import is_installed


def explain(error: BaseException) -> str:
    if isinstance(error, OSError) and error.errno in (errno.ENOSPC, errno.EDQUOT, errno.EFBIG):
        return "The disk is full. Finished batches are kept: free some space, and run the same command again."
    frame = _users_frame(error)
    if isinstance(error, UserError) or (isinstance(error, OSError) and not frame):
        return str(error)
    frame = frame or next(reversed(traceback.extract_tb(error.__traceback__)), None)
    place = f" ({frame.filename}, line {frame.lineno}, in {frame.name})" if frame else ""
    return f"{type(error).__name__}: {error}{place}"


def is_unexplained(error: BaseException) -> bool:
    """Whether it needs its whole traceback: it is neither a mistake in settings nor one in the user's code."""
    return not isinstance(error, UserError | OSError) and _users_frame(error) is None


def _users_frame(error: BaseException) -> traceback.FrameSummary | None:
    """The innermost that dabexp called."""
    frames = traceback.extract_tb(error.__traceback__)
    in_users_code = [
        frame for frame in frames if not is_installed(frame.filename) and not frame.filename.startswith("<")
    ]
    return in_users_code[-1] if in_users_code else None
