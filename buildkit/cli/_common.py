"""Options and output that several commands share."""

from __future__ import annotations

import functools
import json
from collections.abc import Callable
from typing import Any

import click

from buildkit.cli import _completion
from buildkit.project.option_values import parse_archs, parse_defines
from buildkit.project.root import find_root
from buildkit.project.settings import Options, profile_for
from buildkit.store.projects import Project

json_option = click.option("--json", "as_json", is_flag=True, help="Print the result as JSON.")
jobs_option = click.option(
    "-j",
    "--jobs",
    metavar="N",
    type=click.IntRange(1),
    help="Steps to run at once. [default: the cores]",
)


def build_options(function: Callable[..., Any]) -> Callable[..., Any]:
    """Adds TARGETS, --profile, --preset, --arch and -D, and passes them on as `options`."""

    @click.argument("targets", nargs=-1, shell_complete=_completion.targets)
    @click.option(
        "--profile",
        metavar="NAME",
        shell_complete=_completion.profiles,
        help="release, debug, or one from the settings.",
    )
    @click.option("--preset", metavar="NAME", help="A configure preset of CMakePresets.json.")
    @click.option("--arch", metavar="LIST", multiple=True, help="GPU architectures, as in 80,90.")
    @click.option("-D", "defines", metavar="NAME=VALUE", multiple=True, help="A CMake variable.")
    @functools.wraps(function)
    def with_options(
        targets: list[str],
        profile: str | None,
        preset: str | None,
        arch: list[str],
        defines: list[str],
        **rest: Any,
    ) -> Any:
        options = Options(
            list(targets),
            profile_for(profile, preset),
            parse_archs(" ".join(arch)),
            parse_defines(defines),
        )
        return function(options=options, **rest)

    return with_options


def current_project() -> Project:
    return Project(find_root(of_cmake=True))


def project_with_history() -> Project:
    """The CMake project around here, unless only `buildkit run` has built anything."""
    of_cmake, whole = current_project(), Project(find_root())
    return whole if not any(of_cmake.records()) and any(whole.records()) else of_cmake


def echo_json(document: object) -> None:
    click.echo(json.dumps(document, indent=2))
