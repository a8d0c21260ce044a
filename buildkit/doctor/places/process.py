"""A running process: the very bytes that it has mapped, whatever has become of their files."""

from __future__ import annotations

import os
import re
from contextlib import suppress

from buildkit.base import documents
from buildkit.binary.contents import read_if_binary
from buildkit.binary.process import mapped_code
from buildkit.doctor import cuda_libraries
from buildkit.doctor.model import Build
from buildkit.doctor.places.origin import root_of
from buildkit.doctor.sources import TOO_WIDE
from buildkit.doctor.survey import Survey
from buildkit.observe.facts import Reason
from buildkit.project.layout import is_within
from buildkit.project.root import find_root
from buildkit.project.system_folders import DISTRIBUTION
from buildkit.tools import cargo

_INSTALLED = re.compile(r"/(?:lib|bin)/(?:lib)?python\d|-packages/|/node_modules/")
_SYSTEM = (*DISTRIBUTION, "/opt/", "/memfd:", "/dev/", "/SYSV")


def loader_variables(pid: int) -> dict[str, str]:
    """The search path that the process started with, made absolute. Nothing else is kept."""
    with suppress(OSError):
        for entry in os.fsdecode(documents.read_bytes(f"/proc/{pid}/environ")).split("\0"):
            name, _, value = entry.partition("=")
            if name == "LD_LIBRARY_PATH":
                home = os.readlink(f"/proc/{pid}/cwd")
                return {name: ":".join(os.path.join(home, each) for each in value.split(":"))}
    return {}


def folders_of(pid: int) -> list[str]:
    """Where its project may be: the current folder, and the process's own."""
    with suppress(OSError):
        return [os.getcwd(), os.readlink(f"/proc/{pid}/cwd")]
    return [os.getcwd()]


def add_process(survey: Survey, pid: int) -> list[str]:
    """Adds what has been replaced on disk, and returns the other paths that are of interest.

    An interpreter and its libraries are not: they have no stamps, and lie in no project of ours.
    """
    modules, near, paths = mapped_code(pid), folders_of(pid), []
    roots = [root for root in map(find_root, near) if root not in TOO_WIDE]
    survey.problems += cuda_libraries.mapped_in(pid, [mapped.path for mapped in modules])
    for mapped in modules:
        binary = read_if_binary(mapped.readable) if mapped.readable else None
        in_project = any(is_within(mapped.path, root) for root in roots)
        in_project = in_project and not _INSTALLED.search(mapped.path)
        is_ours = in_project or bool(binary and binary.all_stamps)
        if not mapped.replaced:
            paths += [mapped.path] if is_ours or cargo.target_around(mapped.path) else []
        elif is_ours or not mapped.path.startswith(_SYSTEM) or mapped is modules[0]:
            item = None
            if mapped.readable:
                root = root_of(mapped.readable, os.path.dirname(mapped.path), *near)
                label = f"{mapped.path} (in process {pid})"
                item = survey.add(label, Build(label, root), mapped.readable)
            survey.replaced.append((pid, mapped.path, item))
    if not paths and not survey.replaced and modules and modules[0].readable:
        path = modules[0].path
        if program := survey.add(path, Build(path, survey.scratch), modules[0].readable):
            program.verdict = [Reason("unknown", path, "nothing in the process has stamps")]
    return paths
