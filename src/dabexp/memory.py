"""Keeps a process's memory flat over many calls. It imports no torch, as it must run before torch's first kernel."""

import os

_KERNELS_KEPT = 96  # a few token steps' shapes, for a model and its judges


def limit_kernel_caches() -> None:
    """On a CPU, oneDNN and torch each keep a compiled kernel for the last 1,024 shapes, and most calls bring new ones.

    The kernels hold hundreds of megabytes, and lie among freed tensors, whose room the heap then cannot give back.
    Neither library has a call for its limit: each reads an environment variable once, at its first kernel.
    """
    for name in ("ONEDNN_PRIMITIVE_CACHE_CAPACITY", "LRU_CACHE_CAPACITY"):
        os.environ.setdefault(name, str(_KERNELS_KEPT))
