from __future__ import annotations

import dataclasses
import re
import statistics
import sys
from typing import Any

import click

from buildkit.base.errors import UsageError, printable
from buildkit.cli import _completion
from buildkit.cli._common import echo_json, json_option, project_with_history
from buildkit.cli._trailing import WithTrailingCommand
from buildkit.workflows import history, ratios
from buildkit.workflows.compare import Comparison, Contender


def _result(contender: Contender, base: Contender) -> dict[str, Any]:
    result = {
        "name": contender.name,
        "build": contender.record.id,
        "loaded": sorted(contender.loaded),
        "values": contender.values,
        "median": statistics.median(contender.values),
    }
    if contender is base:
        return result
    ratio = ratios.ratio(base.values, contender.values)
    same = contender.loaded == base.loaded
    return {**result, **dataclasses.asdict(ratio), "noise": ratio.is_noise or same, "same": same}


def _text(results: list[dict[str, Any]], timed: bool) -> str:
    rows = [["build", "median", "ratio", f"{ratios.CONFIDENCE:.0%} interval", ""]]
    for each in results:
        median = f"{each['median']:.4g}" + (" s" if timed else "")
        rows.append([printable(each["name"]), median, "1", "", ""])
        if "ratio" in each:
            words = ("faster", "slower") if timed else ("lower", "higher")
            change = f"{abs(each['ratio'] - 1):.1%} {words[each['ratio'] > 1]}"
            verdict = "the same code" if each["same"] else "noise" if each["noise"] else change
            spread = f"{each['low']:.3f} to {each['high']:.3f}"
            rows[-1][2:] = f"{each['ratio']:.3f}", spread, verdict
    widths = [max(map(len, column)) for column in zip(*rows, strict=True)]
    return "\n".join("  ".join(map(str.ljust, row, widths)).rstrip() for row in rows)


@click.command("compare", cls=WithTrailingCommand)
@click.argument("builds", nargs=-1, metavar="A B...", shell_complete=_completion.builds)
@click.option(
    "--runs",
    type=click.IntRange(3),
    default=15,
    metavar="N",
    show_default=True,
    help="Runs of each build.",
)
@click.option(
    "--warmup",
    type=click.IntRange(0),
    default=1,
    metavar="N",
    show_default=True,
    help="Runs before those.",
)
@click.option("--metric", metavar="REGEX", help="Compare a number in the output, not the time.")
@json_option
def command(
    builds: list[str], argv: list[str], runs: int, warmup: int, metric: str | None, as_json: bool
) -> None:
    """Time a command against stored builds, in turns.

    The first build is the baseline. In COMMAND, a target's name as the first word, or {TARGET}
    anywhere, is that build's file. Imports follow BUILDKIT_PIN. Nothing is rebuilt.

    \b
    Example:
      buildkit compare HEAD~1 last -- app --size 20
    """
    if len(builds) < 2 or not argv:
        raise click.UsageError("give two builds or more, then --, then the command")
    try:
        pattern = None if metric is None else re.compile(metric)
    except re.error as error:
        raise UsageError("--metric is no regular expression", str(error), "correct it") from None
    project = project_with_history()
    contenders = [Contender(name, history.find(project, name)) for name in builds]

    def show(text: str) -> None:
        if sys.stderr.isatty():
            click.echo(f"\r{text:<24}\r", err=True, nl=False)

    try:
        Comparison(project, contenders, argv, pattern).run(
            runs, warmup, lambda done: show(f"round {done + 1} of {runs}" if done >= 0 else "")
        )
    finally:
        show("")
    results = [_result(each, contenders[0]) for each in contenders]
    if as_json:
        echo_json({"confidence": ratios.CONFIDENCE, "metric": metric, "builds": results})
    else:
        click.echo(_text(results, pattern is None))
        click.echo(f"{runs} runs each, in turns; every run was seen to load its own build")
