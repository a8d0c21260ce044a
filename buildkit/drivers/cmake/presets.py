"""Asks CMake about a project's presets. CMake alone reads their files."""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
from collections.abc import Mapping
from typing import NamedTuple

from buildkit.base import documents
from buildkit.base.errors import UsageError, suggestion
from buildkit.observe.facts import Facts, Snapshot

FILES = ("CMakePresets.json", "CMakeUserPresets.json")

_ASKED = ("CMAKE_CUDA_COMPILER", "CMAKE_CUDA_HOST_COMPILER", "CMAKE_CUDA_ARCHITECTURES")
FOR_MANY_TYPES = (  # Plain Ninja refuses these, or a project would take it for another generator.
    *("CMAKE_CONFIGURATION_TYPES", "CMAKE_DEFAULT_BUILD_TYPE"),
    *("CMAKE_DEFAULT_CONFIGS", "CMAKE_CROSS_CONFIGS"),
)
# CMake runs this once it has applied the preset, and before it looks at the project.
_TELL = f"""
foreach(name {" ".join(_ASKED)})
  if(DEFINED ${{name}})
    file(WRITE "${{CMAKE_CURRENT_LIST_DIR}}/${{name}}" "${{${{name}}}}")
  endif()
endforeach()
get_property(has_many GLOBAL PROPERTY GENERATOR_IS_MULTI_CONFIG)
if(has_many)
  set(types ${{CMAKE_DEFAULT_BUILD_TYPE}} ${{CMAKE_CONFIGURATION_TYPES}} Debug)
  file(WRITE "${{CMAKE_CURRENT_LIST_DIR}}/types" "${{types}}")
endif()
execute_process(COMMAND /usr/bin/env -0 OUTPUT_FILE "${{CMAKE_CURRENT_LIST_DIR}}/environment")
message(FATAL_ERROR "told")
"""


class Preset(NamedTuple):
    defines: dict[str, str]  # Those that bear on the toolchain.
    environment: dict[str, str]  # What it adds or changes.
    build_type: str = ""  # For a generator of several, the one that it builds by default.


def about_environment(facts: Facts, now: Snapshot) -> Facts:
    """The facts of a step whose environment was derived from that of `now`, as facts about that."""
    derived = ("env:", "which:", "host:environment")
    return {fact: now.value(fact) if fact.startswith(derived) else v for fact, v in facts.items()}


def _run(command: list[str], source: str, environment: Mapping[str, str]) -> tuple[str, str]:
    done = subprocess.run(
        command, cwd=source, env=environment, capture_output=True, stdin=subprocess.DEVNULL
    )
    return os.fsdecode(done.stdout), os.fsdecode(done.stderr)


def names(program: str, source: str, environment: Mapping[str, str]) -> list[str]:
    """The configure presets if `program` is cmake, and the test presets if it is ctest."""
    if not any(os.path.exists(f"{source}/{name}") for name in FILES):
        return []
    listed = _run([program, "--list-presets"], source, environment)[0]
    return re.findall(r'(?m)^  "(.+?)"(?: +- .*)?$', listed)


def resolve(cmake: str, source: str, name: str, environment: Mapping[str, str]) -> Preset:
    with tempfile.TemporaryDirectory(prefix="buildkit-") as folder:
        documents.write_bytes(script := f"{folder}/tell.cmake", _TELL.encode())
        command = [cmake, "--preset", name, "-S", source, "-B", f"{folder}/tree", "-C", script]
        said = _run(command, source, environment)[1]
        told = {
            leaf: os.fsdecode(documents.read_bytes(f"{folder}/{leaf}"))
            for leaf in (*_ASKED, "types", "environment")
            if os.path.exists(f"{folder}/{leaf}")
        }
    if "environment" not in told:
        known = names(cmake, source, environment)
        raise UsageError(
            f"cannot use the preset {name}",
            " ".join(said.replace("CMake Error:", "").partition("Available ")[0].split()),
            suggestion(name, known) if known else f"correct or add {source}/{FILES[0]}",
        )
    theirs = (each.partition("=")[::2] for each in told.pop("environment").split("\0")[:-1])
    added = {key: value for key, value in theirs if environment.get(key) != value}
    build_type = told.pop("types", "").partition(";")[0]
    return Preset(told, added, build_type)
