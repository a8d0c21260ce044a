"""Makes a build inside a custom command give what it would give from nothing, and run once.

Such a build trusts dates, and no rule names the files that it makes. In the work tree they are
deleted before it runs again. Elsewhere they only get an old date, since they may be the user's.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Callable, Iterable, Iterator
from contextlib import contextmanager, suppress

from buildkit.compile.cache import Step
from buildkit.observe.facts import Facts, named
from buildkit.project.foreign_files import looks_native
from buildkit.project.layout import Layout, is_in_project
from buildkit.tools.ninja_graph import Graph, closure

EXTERNAL = "EXTERNAL_PROJECT"  # The rule of the edge that stands for all of one's steps.

_COMPLETE = re.compile(r"(?:.*/)?CMakeFiles/([^/]+)-complete")
_TRUSTS_DATES = frozenset(("make", "gmake", "ninja", "samu"))
_LONG_AGO = 1_000_000_000  # One second after the epoch: Ninja takes zero to mean "missing".


def join_external_projects(graph: Graph) -> None:
    """Makes one edge of each ExternalProject's steps.

    They work on one another's files, so none can be run again, or vouched for, by itself.
    """
    edges = graph["edges"]
    for last, edge in enumerate(edges):
        found = _COMPLETE.fullmatch(edge["outputs"][0])
        done = [name for name in edge["outputs"] if found and name.endswith(f"/{found[1]}-done")]
        if not done:
            continue
        stamps = done[0].removesuffix("done")
        steps = [i for i in closure(graph, [last]) if edges[i]["outputs"][0].startswith(stamps)]
        members = {*steps, last}
        before = {other for index in members for other in edges[index]["after"]} - members
        if not steps or not members.isdisjoint(closure(graph, before)):
            continue  # Another project's steps come in between.
        commands = [edges[index]["command"] for index in (*steps, last)]
        edge["command"] = " && ".join(f"({command})" for command in commands if command)
        edge["rule"], edge["after"] = EXTERNAL, sorted(before)
        for step in (edges[index] for index in steps):
            # What it declared is now written by the one edge, which this one only waits for.
            edge["outputs"] += step["outputs"]
            step["outputs"] = [step["outputs"][0] + " (joined)"]
            step["command"], step["after"], step["pool"] = "", [last], ""


@contextmanager
def backdated(paths: Iterable[str]) -> Iterator[None]:
    """A file that is not written meanwhile gets its date back."""
    dates = {}
    for path in paths:
        with suppress(OSError):
            if not os.path.islink(path) and os.path.isfile(path):
                status = os.stat(path)
                os.utime(path, ns=(status.st_atime_ns, _LONG_AGO))
                dates[path] = status.st_atime_ns, status.st_mtime_ns
    try:
        yield
    finally:
        for path, date in reversed(dates.items()):
            with suppress(OSError):
                if os.stat(path).st_mtime_ns == _LONG_AGO:
                    os.utime(path, ns=date)


def left_alone(
    step: Step, layout: Layout, earlier: Facts, is_others: Callable[[str], bool]
) -> list[str]:
    """The paths of binaries among the sources that an inner make took to be up to date.

    They may be from a build that we never saw. `earlier` has the facts of the step's last run.
    """
    if _TRUSTS_DATES.isdisjoint(map(os.path.basename, step.programs)):
        return []
    sources = step.inputs.sources
    names = [
        name
        for kind in ("file", "kind")
        for name, value in named(sources, kind).items()
        if is_in_project(name) and name not in step.outputs and not is_others(name)
        if earlier.get(f"{kind}:{name}") != value and looks_native(layout.path(name))
        if os.path.isfile(layout.path(name))
    ]
    committed: list[str] = []
    with suppress(OSError):
        command = ["git", "--literal-pathspecs", "ls-files", "-z", "--", *names]
        listed = subprocess.run(command, cwd=layout.root, capture_output=True) if names else None
        committed = os.fsdecode(listed.stdout).split("\0") if listed else []
    return [layout.path(name) for name in names if name not in committed]
