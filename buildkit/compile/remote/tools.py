"""Finds the files that a tool needs on a machine that has nothing installed.

Its libraries and the loader go too: a compiler folds constants with libm, so a worker's own could
change the code.
"""

from __future__ import annotations

import functools
import os
import re
import subprocess

from buildkit.binary import elf
from buildkit.compile.remote.job import WORKER_FOLDER, Call, StaysHere

_ENV = "/usr/bin/env"
_LIBRARY = re.compile(r"\t(?:(\S+) => )?(/.*) \(0x[0-9a-f]+\)")


def is_program(path: str) -> bool:
    """Whether it is dynamically linked, and so no script that might do anything."""
    try:
        return any(kind == elf.PT_INTERP for kind, *_ in elf.Elf(elf.load(path)).segments())
    except (OSError, elf.FormatError):
        return False


@functools.cache
def _loaded_with(path: str, digest: str | None, search_path: str) -> tuple[str, dict[str, str]]:
    """The loader's path, and each library's by its name."""
    if not is_program(path):
        raise StaysHere
    asking = {"LD_TRACE_LOADED_OBJECTS": "1", "LD_LIBRARY_PATH": search_path}
    listed = os.fsdecode(subprocess.run([path], env=asking, cwd="/", capture_output=True).stdout)
    found = [each for line in listed.splitlines() if (each := _LIBRARY.fullmatch(line))]
    loaders = [each[2] for each in found if not each[1] or "/" in each[1]]
    if len(loaders) != 1 or "not found" in listed:
        raise StaysHere
    return loaders[0], {each[1]: each[2] for each in found if each[2] != loaders[0]}


def _packed(call: Call, path: str, folder: str) -> tuple[list[str], dict[str, str]]:
    digest = call.context.project.digests.file(path)
    loader, libraries = _loaded_with(path, digest, call.environment.get("LD_LIBRARY_PATH", ""))
    program = f"{folder}/{os.path.basename(path)}"
    files = {f"{folder}/{name}": each for name, each in libraries.items()}
    files |= {f"{folder}/ld.so": loader, program: path}
    return [f"{folder}/ld.so", "--library-path", folder, program], files


def package(call: Call, path: str) -> tuple[list[str], dict[str, str]]:
    """The words that start the tool in a job, and the job's `tools`."""
    start, files = _packed(call, path, "tools")
    if not is_program(_ENV):
        return start, files
    # A sandbox may set PWD over the job's own, and debug information would then name its folder.
    setting, more = _packed(call, _ENV, "env")
    return [*setting, f"PWD={WORKER_FOLDER}", *start], files | more
