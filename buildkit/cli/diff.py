from __future__ import annotations

import os
import re
from typing import Any

import click

from buildkit.base.errors import printable
from buildkit.cli import _completion
from buildkit.cli._common import echo_json, json_option, project_with_history
from buildkit.cli._reporting import wrapped
from buildkit.freshness.names import LAST
from buildkit.workflows.diff import difference, side

_COLUMNS = {
    "registers": "registers",
    "spill_stores": "spill stores",
    "spill_loads": "spill loads",
    "shared": "shared",
    "code": "code",
}
_LONGEST_SIGNATURE = 66
_COLOURS = {"+": "green", "-": "red", "@": "cyan"}


def _kernel_lines(kernels: list[dict[str, Any]], every: bool) -> list[str]:
    shown = [each for each in kernels if every or each["a"] != each["b"]]
    rows = []
    for kernel in shown:
        values = ([(kernel[s] or {}).get(column, "none") for s in "ab"] for column in _COLUMNS)
        rows.append([str(old) if old == new else f"{old} -> {new}" for old, new in values])
    widths = [max(map(len, column)) for column in zip(_COLUMNS.values(), *rows, strict=True)]

    def line(cells: list[str]) -> str:
        return "    " + "  ".join(map(str.rjust, cells, widths))

    lines = [line(list(_COLUMNS.values()))] if rows else []
    for kernel, row in zip(shown, rows, strict=True):
        name = kernel["name"].removeprefix("void ")
        if len(name) > _LONGEST_SIGNATURE:
            name = re.sub(r"\([^()]*\)$", "(...)", name.replace("(anonymous namespace)::", ""))
        lines += [*wrapped("  ", f"{name} [{kernel['arch']}]", 6), line(row)]
    same = len(kernels) - len(shown)
    return lines + ([f"  {same} with the same figures"] if same else [])


def _source_lines(sources: list[dict[str, Any]]) -> list[str]:
    lines = []
    for each in sources:
        if each["diff"]:
            lines += each["diff"].split("\n")
        else:
            why = "the store has no text of it" if each["diff"] is None else "only in line endings"
            lines.append(f"  {each['path']} {each['state']} ({why})")
    return lines


def _text(found: dict[str, Any], every: bool) -> str:
    lines = [
        f"{key}: {each['name']}" + (f" (build {each['build'][:8]})" if each["build"] else "")
        for key, each in ((key, found[key]) for key in "ab")
    ]
    lines += ["their fingerprints are the same"] if found["identical"] else []
    sections = {
        "sources": _source_lines(found["sources"]),
        "flags": [line for text in found["flags"] for line in wrapped("  ", text, 4)],
        "toolchain": [line for text in found["toolchain"] for line in wrapped("  ", text, 4)],
        "kernels": _kernel_lines(found["kernels"], every),
    }
    for title, body in sections.items():
        empty = "none" if title == "kernels" else "unknown" if found["unknown"] else "the same"
        lines += [f"{title}:", *body] if body else [f"{title}: {empty}"]
    lines += [f"note: {text}" for text in found["unknown"]]
    colours = {} if os.environ.get("NO_COLOR") or os.environ.get("TERM") == "dumb" else _COLOURS
    return "\n".join(
        click.style(line, fg=colours[line[0]]) if line[:1] in colours else line
        for line in map(printable, lines)
    )


@click.command("diff")
@click.argument("a", shell_complete=_completion.builds)
@click.argument("b", default=LAST, shell_complete=_completion.builds)
@click.option("--all-kernels", is_flag=True, help="Also list the kernels with the same figures.")
@json_option
def command(a: str, b: str, all_kernels: bool, as_json: bool) -> None:
    """Show what differs between two builds or binaries.

    A and B are files, or names from `buildkit log`. B is by default the last build.

    \b
    Example:
      buildkit diff HEAD~1 last
    """
    project = project_with_history()
    found = difference(project, side(project, a), side(project, b))
    if as_json:
        echo_json(found)
    else:
        click.echo(_text(found, all_kernels))
