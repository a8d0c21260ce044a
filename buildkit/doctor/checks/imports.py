"""Extension modules that Python would import in place of the latest build."""

from __future__ import annotations

import os
import re
import sys
from collections.abc import Iterator

from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, SHARED, WARNING, Finding
from buildkit.doctor.model import Item, shell
from buildkit.doctor.text import shown
from buildkit.freshness.verdict import FRESH, STALE

_MODULE = re.compile(r"(\w+)\.(?:cpython-(\d+t?)-[\w-]+\.|(abi3)\.)?so")


def _precedence(item: Item, version: str) -> int | None:
    """Python tries its own tag, then abi3, then a bare .so. None if it would not try this file."""
    found = _MODULE.fullmatch(item.name)
    if found is None or found[2] not in (None, version):
        return None
    return 0 if found[2] else 1 if found[3] else 2


def _is_behind(examination: Examination, loaded: Item, other: Item) -> bool:
    states = examination.state(loaded), examination.state(other)
    if loaded.content == other.content or states[0] == FRESH:
        return False
    return loaded.date < other.date or (states[0] == STALE and states[1] != STALE)


def _finding(examination: Examination, winner: Item, loser: Item, fix: str) -> Finding:
    how = "stale" if examination.state(winner) == STALE else "older"
    message = f"Python imports this file, which is {how}, and not {shown(loser.path)}"
    return Finding("wrong-module", ERROR, winner.path, message, fix)


def _side_by_side(examination: Examination, modules: list[Item], version: str) -> Iterator[Finding]:
    ranks = {item: rank for item in modules if (rank := _precedence(item, version)) is not None}
    if len(ranks) > 1:
        winner, *losers = sorted(ranks, key=lambda item: ranks[item])
        if newer := [loser for loser in losers if _is_behind(examination, winner, loser)]:
            yield _finding(examination, winner, newer[0], shell("rm", shown(winner.path)))
        elif any(loser.content != winner.content for loser in losers):
            message = f"Python never imports it: {winner.name} comes first"
            fix = shell("rm", shown(losers[0].path))
            yield Finding("wrong-module", WARNING, losers[0].path, message, fix)


def _ahead_of(installed: Item, packages: str, version: str) -> Iterator[str]:
    """Files of the same module in the folders that PYTHONPATH puts before the environment."""
    inner = os.path.dirname(os.path.relpath(installed.path, packages))
    for entry in filter(None, os.environ.get("PYTHONPATH", "").split(":")):
        folder, stem = os.path.realpath(os.path.join(entry, inner)), installed.name.split(".")[0]
        tag = f"cpython-{version}-{os.uname().machine}-linux-gnu."
        paths = (f"{folder}/{stem}.{middle}so" for middle in (tag, "abi3.", ""))
        yield from (path for path in paths if os.path.isfile(path))


def check(examination: Examination) -> Iterator[Finding]:
    environments = examination.survey.environments
    home = {item: environment for environment in environments for item in environment.installed}
    usual = environments[0].version if environments else "{}{}".format(*sys.version_info)
    modules: dict[str, list[Item]] = {}
    for item in examination.items:
        found = _MODULE.fullmatch(item.name) if item.kind == SHARED else None
        with examination.survey.reading(item.path):
            if found and (found[2] or found[3] or f"PyInit_{found[1]}" in item.symbols[0].defined):
                modules.setdefault(found[1], []).append(item)
    for copies in modules.values():
        for folder in dict.fromkeys(os.path.dirname(item.path) for item in copies):
            beside = [item for item in copies if os.path.dirname(item.path) == folder]
            yield from _side_by_side(
                examination, beside, home[beside[0]].version if beside[0] in home else usual
            )
        for item in (item for item in copies if item in home and item.in_use):
            packages, version = home[item].packages, home[item].version
            built = [c for c in copies if c not in home and _precedence(c, version) is not None]
            first = next(_ahead_of(item, packages, version), item.path)
            if first != item.path and (ahead := examination.survey.add(first, item.build)):
                if _is_behind(examination, ahead, item):
                    yield _finding(
                        examination, ahead, item, "remove it, or take its folder off PYTHONPATH"
                    )
            elif newer := [each for each in built if _is_behind(examination, item, each)]:
                yield _finding(examination, item, newer[0], examination.fix(item))
