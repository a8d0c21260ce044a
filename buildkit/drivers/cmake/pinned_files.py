"""Keeps the files that a configure gets with `file(DOWNLOAD … EXPECTED_HASH SHA256=…)`.

CMake skips such a download if the file is there and has that hash, so it is put there beforehand.
It is known by its digest, which stands in one of the project's CMake files.
"""

from __future__ import annotations

import re

from buildkit.compile.cache import Step
from buildkit.compile.runner import Runner
from buildkit.observe.facts import named
from buildkit.project.foreign_files import text_of
from buildkit.project.layout import is_generated, is_in_project
from buildkit.project.suffixes import CMAKE
from buildkit.store import units
from buildkit.store.store import mark_used

_KEY = "f" * 64  # One key for all: a new clone cannot say which it will want.


def _digests_in(runner: Runner, name: str) -> set[str]:
    text = text_of(runner.layout.path(name))
    return set(re.findall(r"\b[0-9a-f]{64}\b", text.lower())) if "DOWNLOAD" in text else set()


def put_in_place(runner: Runner) -> list[str]:
    """Returns their names."""
    store, placed = runner.project.store, []
    for path, entry in units.candidates(store, _KEY, units.DOWNLOADS):
        ((name, output),) = entry["outputs"].items()
        is_wanted = name not in placed and output["digest"] in _digests_in(
            runner, entry["named_in"]
        )
        if is_wanted and store.get_file(output["digest"], runner.layout.path(name), 0o666):
            mark_used(path)
            placed.append(name)
    return placed


def keep(runner: Runner, configure: Step, downloads: list[str]) -> None:
    """`downloads` names what is kept in another way."""
    store, kept = runner.project.store, tuple(name + "/" for name in downloads)
    made = {
        digest: name
        for name, digest in configure.outputs.items()
        if is_generated(name) and not (name + "/").startswith(kept)
    }
    for script in named(configure.inputs.sources, "file"):
        if is_in_project(script) and script.endswith(CMAKE):
            for digest in _digests_in(runner, script) & made.keys():
                if store.put_file(runner.layout.path(made[digest]), digest):
                    outputs = {made[digest]: {"digest": digest}}
                    units.add(
                        store, _KEY, {"named_in": script, "outputs": outputs}, units.DOWNLOADS
                    )
