from __future__ import annotations

import dataclasses
import os

import click

from buildkit.binary.contents import read_if_binary
from buildkit.cli._common import current_project, echo_json, json_option
from buildkit.doctor.findings import Report
from buildkit.doctor.stored import check_artifacts, check_binary
from buildkit.errors import UsageError, printable
from buildkit.inputs.settings import find_cmake_root
from buildkit.store.projects import Project


@click.command("doctor")
@click.argument("paths", nargs=-1, type=click.Path(exists=True))
@json_option
def command(paths: tuple[str, ...], as_json: bool) -> int:
    """Say whether this project's artifacts, or the files at PATHS, match the sources.

    \b
    Example:
      buildkit doctor
    """
    report = Report()
    if not paths:
        check_artifacts(current_project(), report)
    for path in paths:
        if os.path.isdir(path):
            check_artifacts(Project(find_cmake_root(path)), report)
        elif binary := read_if_binary(os.path.abspath(path)):
            check_binary(binary, path, report)
        else:
            raise UsageError(f"cannot check {path}", "it is not a binary", "give a library")
    if as_json:
        echo_json(dataclasses.asdict(report))
    else:
        for library in report.libraries:
            click.echo(printable(f"{library.state:<8}{library.path}"))
        for each in report.findings:
            click.echo(
                printable(f"{each.severity}: {each.path}\n  {each.message}\n  fix: {each.fix}")
            )
    return int(any(finding.severity == "error" for finding in report.findings))
