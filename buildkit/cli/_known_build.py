"""Answers `buildkit build` from a record when nothing has changed.

Importing click takes longer than the whole check, so the usual options are read by hand. Anything
else, and any build with something to do or to say, is left to the real command.
"""

from __future__ import annotations

import os
import sys

from buildkit import documents
from buildkit.drivers.outcome import Outcome
from buildkit.freshness.records import known_build
from buildkit.inputs import settings
from buildkit.store.projects import Project


def _read_options(arguments: list[str]) -> settings.Options | None:
    values: dict[str, list[str]] = {"--profile": [], "--arch": [], "-D": [], "-j": []}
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
    profile = values["--profile"][-1] if values["--profile"] else None
    archs = settings.parse_archs(" ".join(values["--arch"]))
    return settings.Options(targets, profile, archs, settings.parse_defines(values["-D"]))


def _is_count(text: str) -> bool:
    return text.isdecimal() and int(text) > 0


def answer(arguments: list[str]) -> bool:
    options = _read_options(arguments)
    if options is None:
        return False
    project = Project(settings.find_cmake_root())
    request = project.request(options)
    record = known_build(project, request)
    project.digests.save()
    for path in project.store.damage:
        if path.endswith(".json"):  # It is gone now, so the real command cannot report it.
            print(f"warning: {path} was damaged, and was not used", file=sys.stderr)
    if record is None or record.document["warnings"]:
        return False
    if os.environ.get("BUILDKIT_REMOTE"):
        from buildkit.store.remote.sent import is_unsent

        if is_unsent(project, record):
            return False
    project.set_last(request, record)
    outcome = Outcome(record, [])
    if "--json" in arguments:
        print(outcome.summary(), file=sys.stderr)
        print(documents.encode(outcome.document()).decode())
    else:
        print(outcome.text())
    return True
