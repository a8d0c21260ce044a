"""Binaries in use that do not match their sources, or cannot be shown to."""

from __future__ import annotations

from collections.abc import Iterator

from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import ERROR, NOTE, WARNING, Finding
from buildkit.doctor.model import Item
from buildkit.freshness.verdict import FRESH, STALE, differences
from buildkit.observe.facts import describe


def _units(examination: Examination, item: Item) -> list[str]:
    """Unit by unit, if old and new ones are mixed."""
    units = [(unit.source, examination.unit_verdict(item, unit)) for unit in item.binary.units]
    stale = [
        f"{source}: {STALE} ({describe(differences(each.reasons), 3)})"
        for source, each in units
        if each.state == STALE
    ]
    rest = [f"{source}: {each.state}" for source, each in units if each.state != STALE]
    return stale + rest if stale and len(units) > 1 else []


def check(examination: Examination) -> Iterator[Finding]:
    for item in examination.listed:
        state, reasons = examination.state(item), examination.reasons(item)
        if state == FRESH or not (item.in_use or item.is_named):
            continue
        if state == STALE:
            message = describe(differences(reasons))
            yield Finding(
                STALE, ERROR, item.path, message, examination.fix(item), _units(examination, item)
            )
        elif item.is_named or not examination.links.programs_with(item):
            holds_rust = not item.is_linked and (item.crates or item.name.endswith(".rlib"))
            severity = WARNING if item.binary.all_stamps and not holds_rust else NOTE
            yield Finding(state, severity, item.path, describe(reasons, 3), examination.fix(item))
    for path, verdict in examination.others.items():
        fix = verdict.fix or examination.survey.others[path].fix
        if verdict.state == STALE:
            yield Finding(STALE, ERROR, path, describe(differences(verdict.reasons)), fix)
        elif verdict.state != FRESH:
            yield Finding(verdict.state, NOTE, path, describe(verdict.reasons, 3), fix)
