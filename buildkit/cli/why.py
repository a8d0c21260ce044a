from __future__ import annotations

import dataclasses
import os

import click

from buildkit.base.errors import UsageError, printable
from buildkit.cli._common import build_options, echo_json, json_option, project_with_history
from buildkit.cli._reporting import wrapped
from buildkit.observe.facts import describe
from buildkit.project.settings import Options
from buildkit.workflows.reach import Reach, reach
from buildkit.workflows.why import Forecast, forecast, or_last


def _row(head: str, text: str) -> str:
    return "\n".join(wrapped(f"  {head:<12}", text, 14))


def _forecast_text(result: Forecast) -> str:
    if result.stored:
        return f"`{result.command}` would run nothing: build {result.stored[:8]} matches"
    if not result.steps:
        return f"no file that `{result.command}` read has changed"
    rows = [_row(step.kind, f"{step.name}: {describe(step.reasons, 4)}") for step in result.steps]
    return "\n".join([f"`{result.command}` would:", *rows])


def _reach_text(result: Reach) -> str:
    if result.is_input:
        state = ", and has changed since it was built" if result.changed else ""
        lists = {"units": result.units, "read by": result.steps, "artifacts": result.artifacts}
        rows = [_row(head, ", ".join(names)) for head, names in lists.items() if names]
        return "\n".join([f"{result.file} is an input{state}", *rows])
    if not result.copies:
        return f"{result.file} is not an input: no build here reads it"
    other = "this other copy is" if len(result.copies) == 1 else "these other copies are"
    return "\n  ".join([f"{result.file} is not an input; {other}:", *result.copies])


@click.command("why")
@build_options
@json_option
def command(options: Options, as_json: bool) -> None:
    """Say what would rebuild and why, or what a file reaches.

    In place of TARGETS, give a FILE to see the units and artifacts that it reaches. With no
    options, those of the last build apply.

    \b
    Example:
      buildkit why
      buildkit why src/field.cuh
    """
    project = project_with_history()
    last = project.latest_record()
    files = [
        word
        for word in options.targets
        if not (last and last.manifest(word))
        and (os.path.isfile(word) or "/" in word or "." in word)
    ]
    if files and len(options.targets) > 1:
        raise UsageError(f"cannot explain {files[0]}", "more was given with it", "give one file")
    if files:
        reached = reach(project, files[0])
        if not reached.is_input and not os.path.isfile(files[0]):
            like = f"did you mean {reached.copies[0]}?" if reached.copies else "check the path"
            raise UsageError(f"cannot explain {files[0]}", "there is no such file", like)
        document, text = dataclasses.asdict(reached), _reach_text(reached)
    else:
        result = forecast(project, or_last(project, options))
        steps = [
            {
                "kind": step.kind,
                "name": step.name,
                "reasons": [
                    {"kind": each.kind, "subject": each.subject, "text": each.text}
                    for each in step.reasons
                ],
            }
            for step in result.steps
        ]
        document = {"command": result.command, "build": result.stored, "steps": steps}
        text = _forecast_text(result)
    if as_json:
        echo_json(document)
    else:
        click.echo(printable(text))
