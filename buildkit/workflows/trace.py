"""Writes a build's steps in the Trace Event format, which Perfetto opens."""

from __future__ import annotations

import json
from typing import Any

from buildkit.base.errors import UsageError, printable
from buildkit.compile.events import StepEvent
from buildkit.observe.facts import describe

_STEPS, _PASSES = 1, 2  # Perfetto shows each as a process, with a thread for each lane.


def _slices(events: list[StepEvent]) -> list[tuple[float, float, int, dict[str, Any]]]:
    slices: list[tuple[float, float, int, dict[str, Any]]] = []
    for event in events:
        label = printable(event.label)
        details = {
            "outcome": event.outcome,
            "why": printable(describe(event.reasons)),
            "peak_memory": event.peak_memory,
            "remote_passes": len(event.remote),
        }
        step = {"name": f"{event.kind} {label}", "cat": event.kind, "args": details}
        slices.append((event.started, event.ended, _STEPS, step))
        for name, started, ended, stored in event.passes:
            where = "store" if stored else "remote" if name in event.remote else "local"
            details = {"unit": label, "from_store": stored, "where": where}
            slices.append((started, ended, _PASSES, {"name": name, "cat": "pass", "args": details}))
    return sorted(slices, key=lambda each: each[:2])


def timeline(events: list[StepEvent]) -> dict[str, Any]:
    entries: list[dict[str, Any]] = [
        {"ph": "M", "name": "process_name", "pid": group, "args": {"name": name}}
        for group, name in ((_STEPS, "steps"), (_PASSES, "nvcc passes"))
    ]
    slices = _slices(events)
    free_from: dict[int, list[int]] = {_STEPS: [], _PASSES: []}
    for started, ended, group, fields in slices:
        start, end = (round((time - slices[0][0]) * 1e6) for time in (started, ended))
        # Slices that overlap without nesting cannot share a lane.
        lanes = free_from[group]
        lane = next((index for index, free in enumerate(lanes) if free <= start), len(lanes))
        lanes[lane : lane + 1] = [end]
        place = {"pid": group, "tid": group * 1000 + lane, "ts": start, "dur": end - start}
        entries.append({"ph": "X", **place, **fields})
    return {"traceEvents": entries, "displayTimeUnit": "ms"}


def write(path: str, events: list[StepEvent]) -> None:
    try:
        with open(path, "w") as file:
            json.dump(timeline(events), file)
    except OSError as error:
        fix = "give --trace a file in a folder that you can write to"
        raise UsageError(f"cannot write the trace {path}", error.strerror or "", fix) from None
