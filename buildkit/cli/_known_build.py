"""Starts `buildkit build` without click, and answers it from a record when nothing has changed.

Importing click takes longer than that whole check, so the usual options are read by hand.
"""

from __future__ import annotations

import os

from buildkit.drivers.outcome import Outcome
from buildkit.freshness.records import known_build, likely_change
from buildkit.project import option_values, settings
from buildkit.project.root import find_root
from buildkit.store.projects import Project, Record


def _read_options(arguments: list[str]) -> tuple[settings.Options, int | None] | None:
    """The options, and the number of jobs."""
    values: dict[str, list[str]] = {
        "--profile": [],
        "--preset": [],
        "--arch": [],
        "-D": [],
        "-j": [],
    }
    targets = []
    rest = iter(arguments)
    for word in rest:
        name, _, value = word.partition("=") if word[:2] == "--" else (word[:2], "", word[2:])
        if not word.startswith("-"):
            targets.append(word)
        elif name in values:
            values[name].append(next(rest, "") if word == name else value)
        elif word != "--json":
            return None
    given = [value for each in values.values() for value in each]
    if not all(v and v[0] != "-" for v in given) or not all(map(_is_count, values["-j"])):
        return None
    profile = settings.profile_for(*("".join(values[n][-1:]) for n in ("--profile", "--preset")))
    archs = option_values.parse_archs(" ".join(values["--arch"]))
    options = settings.Options(
        targets, profile or None, archs, option_values.parse_defines(values["-D"])
    )
    return options, int(values["-j"][-1]) if values["-j"] else None


def _is_count(text: str) -> bool:
    return text.isdecimal() and int(text) > 0


def _sendable(project: Project, record: Record) -> bool:
    if not os.environ.get("BUILDKIT_REMOTE"):
        return False
    from buildkit.store.remote.sent import is_unsent

    return is_unsent(project, record)


def answer(arguments: list[str]) -> bool:
    """False if the arguments are left to click."""
    read = _read_options(arguments)
    if read is None:
        return False
    (options, jobs), as_json = read, "--json" in arguments
    project = Project(find_root(of_cmake=True))
    request = project.request(options)
    record = known_build(project, request)
    if not record and (likely_change(project, request) or "").endswith("CMakeLists.txt"):
        from buildkit.drivers.cmake.same_commands import record_again

        record = record_again(project, request)
    if (
        not record
        or record.document["warnings"]
        or project.store.damage
        or _sendable(project, record)
    ):
        from buildkit.cli._building import build

        build(project, options, jobs, as_json)
    else:
        project.digests.save()
        project.set_last(request, record)
        Outcome.from_store(project, record).show(as_json, [])
    return True
