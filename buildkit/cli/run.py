from __future__ import annotations

import dataclasses
import os
from typing import Any

import click

from buildkit.base import documents
from buildkit.base.errors import printable
from buildkit.cli._common import echo_json, json_option
from buildkit.doctor.findings import ERROR
from buildkit.doctor.output import finding_text
from buildkit.doctor.text import one_line, shown
from buildkit.drivers.run.launches import is_held_back, is_trial
from buildkit.workflows.run import Result, Run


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


@click.command("run", context_settings={"allow_interspersed_args": False})
@click.argument("words", metavar="-- COMMAND...", nargs=-1, required=True, type=click.UNPROCESSED)
@click.option("--require-cuda", is_flag=True, help="Fail if the result holds no CUDA code.")
@json_option
def command(words: tuple[str, ...], require_cuda: bool, as_json: bool) -> int:
    """Run cargo, make, CMake or pip: fresh, cached and stamped.

    Whatever is stale by content is rebuilt and relinked, and the programs are then checked against
    the sources. The exit status is the command's, or 1 if it succeeded and left a stale program.

    \b
    Example:
      buildkit run -- cargo build --release
    """
    run = Run(
        list(words), require_cuda, lambda text: click.echo(one_line(f"buildkit: {text}"), err=True)
    )
    result = run.run(quiet_stdout=as_json)
    diagnostics = _diagnose(run, result.status) if run.events else []
    if result.status == 0:
        click.echo(_summary(result), err=True)
    if as_json:
        echo_json({**dataclasses.asdict(result), "diagnostics": diagnostics})
    return result.status or int(any(each.severity == ERROR for each in result.findings))
