"""Naming the place within which a process id means one process."""

import os
import socket
import sys
from functools import cache
from pathlib import Path


@cache
def this_host() -> str:
    """The containers of a pod share their host's name, and each numbers its processes by itself."""
    name = socket.gethostname()
    if sys.platform != "linux":
        return name
    try:
        boot = Path("/proc/sys/kernel/random/boot_id").read_text()[:8]
        return f"{name} ({boot}/{os.stat('/proc/self/ns/pid').st_ino})"
    except OSError:  # there is no telling, so no other process is taken for a neighbour
        return f"{name} ({os.urandom(4).hex()})"


if hasattr(os, "register_at_fork"):
    os.register_at_fork(after_in_child=this_host.cache_clear)
