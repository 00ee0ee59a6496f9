"""Stops glibc from handing each freed tensor back to the system."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def keep_freed_memory() -> None:
    """Otherwise every token step pays page faults for its logits again. It affects the whole process."""
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**27)
        mallopt(_TRIM_THRESHOLD, 2**29)
