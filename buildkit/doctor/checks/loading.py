"""Shared libraries that the loader takes from the wrong place, or cannot find."""

from __future__ import annotations

import os
from collections.abc import Iterator

from buildkit.binary import loader
from buildkit.binary.contents import read_if_binary
from buildkit.doctor.findings import ERROR, WARNING, Finding
from buildkit.doctor.judge import Judge
from buildkit.doctor.model import PROGRAM, Item, shell, shown


def _missing(item: Item, name: str, own: Item | None) -> Finding:
    message = f"it needs {name}, which the loader does not find"
    if own:
        folder = shell(os.path.dirname(own.path))
        fix = f"link with -Wl,-rpath,{folder}, or set LD_LIBRARY_PATH={folder}"
        return Finding("missing-library", WARNING, item.path, message, fix)
    is_driver = name.startswith(("libcuda.", "libnvidia"))  # A build machine need not have it.
    fix = (
        f"install {name} or add its folder to LD_LIBRARY_PATH; or build with this machine's version"
    )
    severity = ERROR if item.kind == PROGRAM and not is_driver and not item.crates else WARNING
    return Finding("missing-library", severity, item.path, message, fix)


def _needs(judge: Judge, item: Item) -> Iterator[Finding]:
    for name in item.binary.needed:
        resolved = loader.resolve(name, item.binary.objects[0], item.path, item.environment)
        own = judge.links.expected(item, name)
        if resolved is None:
            # A library's needs may be met by whatever loads it, as torch does for its extensions.
            if item.kind == PROGRAM or name.startswith("libcudart"):
                yield _missing(item, name, own)
        elif own and (binary := read_if_binary(resolved[0])):
            path, route = resolved
            if (
                os.path.realpath(path) == own.path
                or Item(path, binary, own.build).content == own.content
            ):
                continue
            message = f"through {route} it loads {shown(path)}, not {shown(own.path)}"
            fix = (
                f"remove {shown(path)}, or put {shown(os.path.dirname(own.path))} first in {route}"
            )
            yield Finding("wrong-library", ERROR, item.path, message, fix)


def check(judge: Judge) -> Iterator[Finding]:
    for item in judge.listed:
        is_on_disk = item.path == item.binary.path
        if item.is_linked and item.in_use and is_on_disk and item.is_for_this_machine:
            with judge.survey.reading(item.path):
                yield from _needs(judge, item)
