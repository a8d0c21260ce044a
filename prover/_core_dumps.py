"""Keeps witnesses out of core files, in the processes that are ours to set up."""

import resource
from contextlib import suppress


def forbid() -> None:
    resource.setrlimit(resource.RLIMIT_CORE, (0, 0))
    # A core that is piped to a collector ignores the limit. With this it holds no memory.
    with suppress(OSError), open("/proc/self/coredump_filter", "w") as kinds:
        kinds.write("0")
