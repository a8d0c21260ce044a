from __future__ import annotations

from contextlib import suppress
from typing import Any

import click

from buildkit.base.errors import UsageError
from buildkit.binary.contents import Binary, read_if_binary
from buildkit.binary.elf import FormatError
from buildkit.binary.process import mapped_code
from buildkit.cli._common import echo_json, json_option
from buildkit.doctor.text import one_line
from buildkit.workflows.provenance import statement

_Report = dict[str, Any]


def _report(binary: Binary, path: str) -> _Report:
    stamps = binary.all_stamps
    return {
        "path": path,
        "fingerprint": binary.fingerprint,
        "link": None if binary.kind != "linked" else "recorded" if binary.link_stamp else "unknown",
        "units": [
            {
                "source": stamp.source,
                "inputs": sorted(stamp.files),
                "generated": sorted(stamp.generated),
                "stamp": stamp.digest,
            }
            for stamp in binary.units
        ],
        "archs": binary.archs,
        "toolchain": {
            "compilers": sorted({stamp.compiler for stamp in stamps if stamp.compiler}),
            "programs": {name: digest for stamp in stamps for name, digest in stamp.tools.items()},
        },
    }


def _of_file(path: str) -> _Report:
    try:
        return _report(Binary(path), path)
    except (OSError, FormatError) as error:
        cause = error.strerror if isinstance(error, OSError) else str(error)
        fix = "give an object, an archive, a shared library or a program"
        raise UsageError(f"cannot inspect {path}", cause or "", fix) from None


def _of_process(pid: int) -> _Report:
    """The first stamped module, or else the program, with every stamped one under `modules`."""
    reports = []
    for mapped in mapped_code(pid):
        if mapped.readable and (binary := read_if_binary(mapped.readable)):
            with suppress(FormatError):
                reports.append({**_report(binary, mapped.path), "replaced": mapped.replaced})
    if not reports:
        raise UsageError(
            f"cannot inspect process {pid}", "its code is unreadable", "run as its user"
        )
    stamped = [report for report in reports if report["fingerprint"]]
    return {**(stamped or reports)[0], "modules": stamped}


def _text(report: _Report) -> str:
    partial = " (units only: the link is unknown)" if report["link"] == "unknown" else ""
    fingerprint = (
        report["fingerprint"] + partial if report["fingerprint"] else "unknown (no stamps)"
    )
    lines = [
        report["path"] + (" (since replaced on disk)" if report.get("replaced") else ""),
        f"  fingerprint  {fingerprint}",
        f"  archs        {', '.join(report['archs']) or 'none'}",
        f"  toolchain    {', '.join(report['toolchain']['compilers']) or 'unknown'}",
    ]
    for unit in report["units"]:
        others = len(unit["inputs"]) + len(unit["generated"]) - 1
        lines.append(f"  unit         {unit['source']}" + (f" (+{others} read)" if others else ""))
    return "\n".join(map(one_line, lines))


@click.command("inspect")
@click.argument("file", required=False)
@click.option("--pid", type=int, metavar="N", help="Inspect a running process instead.")
@click.option("--provenance", is_flag=True, help="Print an in-toto statement (SLSA).")
@json_option
def command(file: str | None, pid: int | None, provenance: bool, as_json: bool) -> None:
    """Show what a binary was built from, going by its own stamps.

    \b
    Example:
      buildkit inspect "$(buildkit path app)"
    """
    if (file is None) == (pid is None):
        raise click.UsageError("give either FILE or --pid")
    if provenance and file is None:
        raise click.UsageError("--provenance takes a FILE")
    report = _of_file(file) if file is not None else _of_process(pid or 0)
    if provenance and file:
        echo_json(statement(Binary(file)))
    elif as_json:
        echo_json(report)
    else:
        click.echo("\n".join(map(_text, report.get("modules") or [report])))
