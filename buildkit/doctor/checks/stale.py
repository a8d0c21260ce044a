"""Binaries in use that do not match their sources, or cannot be shown to."""

from __future__ import annotations

from collections.abc import Iterator

from buildkit.doctor.findings import ERROR, NOTE, WARNING, Finding
from buildkit.doctor.judge import Judge, evidence
from buildkit.doctor.model import Item
from buildkit.freshness.stamps import FRESH, STALE, state_of
from buildkit.observe.facts import describe


def _units(judge: Judge, item: Item) -> list[str]:
    """Unit by unit, if old and new ones are mixed."""
    units = [(unit.source, judge.unit_reasons(item, unit)) for unit in item.binary.units]
    lines = [
        f"{source}: {state_of(why)}" + (f" ({describe(evidence(why), 3)})" if evidence(why) else "")
        for source, why in sorted(units, key=lambda unit: state_of(unit[1]) != STALE)
    ]
    return lines if len(units) > 1 and any(evidence(why) for _, why in units) else []


def check(judge: Judge) -> Iterator[Finding]:
    for item in judge.listed:
        state, reasons = judge.state(item), judge.reasons(item)
        if state == FRESH or not (item.in_use or item.is_named):
            continue
        if state == STALE:
            message = describe(evidence(reasons))
            yield Finding(STALE, ERROR, item.path, message, item.build.fix, _units(judge, item))
        elif item.is_named or not judge.links.programs_with(item):
            holds_rust = not item.is_linked and (item.crates or item.name.endswith(".rlib"))
            severity = WARNING if item.binary.all_stamps and not holds_rust else NOTE
            yield Finding(state, severity, item.path, describe(reasons, 3), item.build.fix)
