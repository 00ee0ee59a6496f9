"""Settings of the C allocator that make token steps faster. Only the command line applies them, to its process."""

import ctypes
import platform

_TRIM_THRESHOLD, _MMAP_THRESHOLD = -1, -3  # from malloc.h


def tune_memory() -> None:
    # If glibc hands each freed tensor back to the system, every token step pays page faults for its logits again.
    if platform.libc_ver()[0] == "glibc":
        mallopt = ctypes.CDLL(None).mallopt
        mallopt(_MMAP_THRESHOLD, 2**27)
        mallopt(_TRIM_THRESHOLD, 2**29)
