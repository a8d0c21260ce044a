from __future__ import annotations

import dataclasses
import os

import click

from buildkit.base.errors import UsageError
from buildkit.cli._common import echo_json, json_option
from buildkit.doctor import examine, output, repair
from buildkit.doctor.examination import Examination
from buildkit.doctor.findings import Report
from buildkit.doctor.text import one_line, shown
from buildkit.project.option_values import parse_archs


def _gpus(given: tuple[str, ...]) -> list[str]:
    archs = [arch.partition("-")[0].rstrip("af") for arch in parse_archs(" ".join(given))]
    if not all(arch.isdecimal() for arch in archs):
        raise UsageError(
            "--gpu takes architectures", "this machine's are the default", "write --gpu 90"
        )
    return archs


def _fix(examination: Examination, report: Report, dry_run: bool) -> list[repair.Removal]:
    removals = repair.removals(examination)
    for removal in removals:
        verb = "would remove" if dry_run else "removing"
        click.echo(one_line(f"{verb} {shown(removal.path)} ({removal.reason})"), err=True)
    for removal in [] if dry_run else removals:
        os.unlink(removal.path)
    removed = {removal.path for removal in removals}
    builds = {each.fix for each in report.errors if each.code == "stale" and each.path in removed}
    for line in sorted(f"next: {fix}" for fix in builds) if removals else ["nothing to remove"]:
        click.echo(one_line(line), err=True)
    return removals


@click.command("doctor")
@click.argument("paths", nargs=-1)
@click.option(
    "--pid", "pids", type=int, metavar="N", multiple=True, help="Check a running process."
)
@click.option("--gpu", metavar="LIST", multiple=True, help="Check against these GPUs, as in 80,90.")
@click.option(
    "--fix", is_flag=True, help="Remove stale outputs, so that the next build makes them."
)
@click.option("--dry-run", is_flag=True, help="Only list what --fix would remove.")
@click.option("--sarif", is_flag=True, help="Print the findings as SARIF.")
@json_option
def command(
    paths: tuple[str, ...],
    pids: tuple[int, ...],
    gpu: tuple[str, ...],
    fix: bool,
    dry_run: bool,
    sarif: bool,
    as_json: bool,
) -> int:
    """Say which library is linked, and whether it is stale.

    PATHS are projects, build folders, Python environments, wheels or binaries; by default, the
    current folder. Nothing that is inspected is run or imported.

    \b
    Example:
      buildkit doctor target/release/daemon
    """
    if sarif and as_json:
        raise click.UsageError("give either --json or --sarif")
    with examine.surveying(_gpus(gpu)) as survey:
        examine.add_places(survey, paths, pids)
        examination = Examination(survey)
        report = examine.report_on(examination)
        removals = _fix(examination, report, dry_run) if fix or dry_run else []
    if removals and not dry_run:
        with examine.surveying(_gpus(gpu)) as survey:
            left = [path for path in paths if os.path.lexists(path)]
            if left or not paths:
                examine.add_places(survey, left, pids)
            report = examine.report_on(Examination(survey))
    if as_json:
        listed = {"removals": list(map(dataclasses.asdict, removals))} if fix or dry_run else {}
        echo_json({**dataclasses.asdict(report), **listed})
    elif sarif:
        echo_json(output.sarif(report))
    else:
        click.echo(output.text(report))
    named = {os.path.realpath(path) for path in paths}
    if any(each.code == "unreadable" and each.path in named for each in report.findings):
        return 2
    return int(bool(report.errors))
