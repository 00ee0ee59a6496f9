"""Who may call the server."""

import hmac
import ipaddress
import os
from collections.abc import Mapping
from urllib.parse import urlsplit

from dabexp.errors import require
from dabexp.serve.limits import ApiError

KEY = "DABEXP_SERVE_KEY"


def key_for(host: str) -> str:
    """The key that clients must send. It may be empty only on loopback."""
    key = os.environ.get(KEY, "").strip()
    require(key.isascii() and key.isprintable(), f"{KEY} must be one line of ASCII.")
    require(key or _is_loopback(host), f"Other machines could reach --host {host}. Put a key for them in {KEY}.")
    return key


def admit(headers: Mapping[str, str], key: str) -> None:
    if "origin" in headers:  # only browsers send it, and this server has no page of its own
        raise ApiError(403, "A web page cannot call this server.")
    if key:
        scheme, _, given = headers.get("authorization", "").partition(" ")
        if scheme.lower() != "bearer" or not hmac.compare_digest(given.strip().encode(), key.encode()):
            raise ApiError(401, "The API key is missing or wrong.", "invalid_api_key")
    elif not _is_loopback(_host_name(headers.get("host", ""))):  # a page can point its own name at loopback
        raise ApiError(403, f"Without a key in {KEY}, this server answers only to localhost and loopback addresses.")


def _host_name(header: str) -> str:
    try:
        return urlsplit(f"//{header}").hostname or ""
    except ValueError:
        return ""


def _is_loopback(host: str) -> bool:
    try:
        return ipaddress.ip_address(host).is_loopback
    except ValueError:
        return host == "localhost"
