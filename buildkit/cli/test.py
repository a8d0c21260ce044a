from __future__ import annotations

import click

from buildkit.cli._common import build_options, current_project, echo_json, jobs_option, json_option
from buildkit.cli._reporting import failure_as_json
from buildkit.cli._trailing import WithTrailingCommand
from buildkit.drivers.reporter import Progress
from buildkit.project.settings import Options
from buildkit.workflows import work_tree


class _WithArguments(WithTrailingCommand):
    usage = "[-- CTEST ARGUMENTS]"


@click.command("test", cls=_WithArguments)
@build_options
@jobs_option
@json_option
def command(options: Options, jobs: int | None, as_json: bool, argv: list[str]) -> int:
    """Build, then run ctest on the code in the tree.

    The exit status is ctest's.

    \b
    Example:
      buildkit test --preset ci -- -R kernels --output-on-failure
    """
    progress = Progress()
    with failure_as_json(as_json, progress, {"artifacts": [], "compiled": [], "tests": []}):
        outcome, tested = work_tree.test(current_project(), options, jobs, progress, argv, as_json)
    if as_json:
        echo_json({**outcome.document(), "diagnostics": progress.diagnostics(), **vars(tested)})
    return tested.status
