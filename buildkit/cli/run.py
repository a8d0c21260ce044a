from __future__ import annotations

import dataclasses
import os

import click

from buildkit import documents
from buildkit.cli._common import echo_json, json_option
from buildkit.doctor.findings import ERROR
from buildkit.doctor.model import shown
from buildkit.doctor.output import finding_text
from buildkit.drivers.reporter import default_reporter, event_from_json
from buildkit.errors import printable
from buildkit.workflows.run import Result, Run


def _summary(result: Result) -> str:
    why = f" ({'; '.join(result.reasons[:3])})" if result.reasons else ""
    lines = [f"buildkit: {len(result.compiled)} compiled, {len(result.cached)} from the store{why}"]
    for each in result.programs:
        lines.append(f"{each.state:<8}{(each.fingerprint or '')[:12]:<14}{shown(each.path)}")
    return "\n".join([printable("\n".join(lines)), *map(finding_text, result.findings)])


def _first_error(run: Run) -> str:
    """cargo and pip bury it under their own output."""
    log = f"{run.project.folder}/run.log"
    texts = (event["stdout"] + event["stderr"] for event in run.failures)
    documents.write_bytes(log, os.fsencode("".join(texts)))
    error = default_reporter().failure([event_from_json(each) for each in run.failures], log)
    return printable(f"error: {error}")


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
    run = Run(list(words), require_cuda)
    result = run.run(quiet_stdout=as_json)
    if result.status == 0:
        click.echo(_summary(result), err=True)
    elif run.failures:
        click.echo(_first_error(run), err=True)
    if as_json:
        echo_json(dataclasses.asdict(result))
    return result.status or int(any(each.severity == ERROR for each in result.findings))
