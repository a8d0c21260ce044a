"""A running process: the very bytes that it has mapped, whatever has become of their files."""

from __future__ import annotations

import os
from contextlib import suppress

from buildkit import documents
from buildkit.binary.contents import read_if_binary
from buildkit.binary.process import mapped_code
from buildkit.doctor.model import Build
from buildkit.doctor.places.origin import root_of
from buildkit.doctor.survey import Survey

_SYSTEM = ("/usr/", "/lib", "/bin/", "/sbin/", "/opt/", "/nix/", "/memfd:", "/dev/", "/SYSV")


def loader_variables(pid: int) -> dict[str, str]:
    """The search path that the process started with, made absolute. Nothing else is kept."""
    with suppress(OSError):
        for entry in os.fsdecode(documents.read_bytes(f"/proc/{pid}/environ")).split("\0"):
            name, _, value = entry.partition("=")
            if name == "LD_LIBRARY_PATH":
                home = os.readlink(f"/proc/{pid}/cwd")
                return {name: ":".join(os.path.join(home, each) for each in value.split(":"))}
    return {}


def add_process(survey: Survey, pid: int) -> list[str]:
    """Adds what has been replaced on disk, and returns the other paths that are of interest."""
    modules, paths = mapped_code(pid), []
    near = [os.getcwd()]
    with suppress(OSError):
        near.append(os.readlink(f"/proc/{pid}/cwd"))
    for mapped in modules:
        binary = read_if_binary(mapped.readable) if mapped.readable else None
        is_ours = bool(binary and binary.all_stamps)
        is_system = mapped.path.startswith(_SYSTEM) or "/lib/python3" in mapped.path
        if not mapped.replaced:
            paths += [mapped.path] if is_ours or not is_system else []
        elif is_ours or not is_system or mapped is modules[0]:
            item = None
            if mapped.readable:
                root = root_of(mapped.readable, os.path.dirname(mapped.path), *near)
                label = f"{mapped.path} (in process {pid})"
                item = survey.add(label, Build(label, root), mapped.readable)
            survey.replaced.append((pid, mapped.path, item))
    return paths
