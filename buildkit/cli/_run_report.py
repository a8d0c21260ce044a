"""Prints the result of `buildkit run`."""

from __future__ import annotations

import dataclasses
import os
from typing import Any

import click

from buildkit.base import documents
from buildkit.base.errors import printable
from buildkit.cli._common import echo_json
from buildkit.doctor.findings import ERROR
from buildkit.doctor.output import finding_text
from buildkit.doctor.text import one_line, shown
from buildkit.drivers.run.driver import Attempt
from buildkit.drivers.run.launches import is_held_back, is_trial
from buildkit.workflows.run import Run
from buildkit.workflows.run_result import Result, result_of


def _summary(result: Result) -> str:
    why = f" ({'; '.join(result.reasons[:3])})" if result.reasons else ""
    away = f", {result.remote_passes} passes ran remotely" if result.remote_passes else ""
    done = f"{len(result.compiled)} compiled, {len(result.cached)} from the store{away}"
    lines = [f"buildkit: {done}{why}"]
    for each in result.programs:
        lines.append(f"{each.state:<8}{(each.fingerprint or '')[:12]:<14}{shown(each.path)}")
    return "\n".join([*map(one_line, lines), *map(finding_text, result.findings)])


def _diagnose(run: Run, status: int) -> list[dict[str, Any]]:
    """Prints what cargo was not shown, then the first error, which every tool buries."""
    from buildkit.drivers.reporter import Progress, event_from_json  # Slow to load.

    reporter, failures = Progress(), []
    for line in run.events:
        event = event_from_json(line)
        if is_trial(line) or (status == 0 and not event.succeeded):
            continue
        failures += [] if event.succeeded else [event]
        if is_held_back(event.kind, event.source, line["in_script"]):
            reporter.events.append(event)
            reporter.replayed(event)
    if failures:
        log = f"{run.project.folder}/run.log"
        documents.write_bytes(log, os.fsencode("".join(e.stdout + e.stderr for e in failures)))
        click.echo(printable(f"error: {reporter.failure(failures, log)}"), err=True)
    return reporter.diagnostics()


def report(run: Run, attempt: Attempt, require_cuda: bool, as_json: bool) -> int:
    result = result_of(attempt, run.events, require_cuda)
    diagnostics = _diagnose(run, result.status) if run.events else []
    if result.status == 0:
        click.echo(_summary(result), err=True)
    if as_json:
        echo_json({**dataclasses.asdict(result), "diagnostics": diagnostics})
    return result.status or int(any(each.severity == ERROR for each in result.findings))
