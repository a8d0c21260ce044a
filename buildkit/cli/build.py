from __future__ import annotations

import click

from buildkit.cli import _building
from buildkit.cli._common import build_options, current_project, jobs_option, json_option
from buildkit.project.settings import Options


@click.command("build")
@build_options
@jobs_option
@click.option("--tree", is_flag=True, help="Also update .buildkit/PROFILE, for ctest.")
@click.option("--label", metavar="NAME", help="A name for this build, for diff and compare.")
@click.option(
    "--trace", "timeline", type=click.Path(), help="Write a timeline that Perfetto opens."
)
@json_option
def command(
    options: Options,
    jobs: int | None,
    tree: bool,
    label: str | None,
    timeline: str | None,
    as_json: bool,
) -> None:
    """Build TARGETS, or all of them, as a build from nothing would.

    \b
    Example:
      buildkit build app --arch 80,90 -D FAST_MATH=ON
    """
    _building.build(current_project(), options, jobs, as_json, tree, label, timeline)
