"""Runs a project's tests or its install rules, on a work tree that holds the code in the tree."""

from __future__ import annotations

import os
import re
import subprocess
import sys
import tempfile
from collections.abc import Callable
from contextlib import suppress
from dataclasses import dataclass, field
from xml.etree import ElementTree

from buildkit.base import documents
from buildkit.base.errors import BuildFailed, printable
from buildkit.drivers.cmake import driver, presets
from buildkit.drivers.cmake.configure import source_folder
from buildkit.drivers.outcome import Outcome
from buildkit.drivers.reporter import Reporter
from buildkit.project.settings import Options
from buildkit.project.toolchain import packaged_program
from buildkit.store.projects import Project

_STATES = {"run": "passed", "fail": "failed"}


@dataclass
class Tested:
    status: int = 0  # ctest's.
    tests: list[dict[str, str]] = field(default_factory=list)


def _after_building(
    project: Project,
    options: Options,
    jobs: int | None,
    reporter: Reporter,
    action: Callable[[driver.Build], None],
) -> Outcome:
    if not options.targets and project.request(options).targets:
        # Tests and install rules may need more than the settings' usual targets.
        options = Options(["all"], options.profile, options.archs, options.defines)

    def then(build: driver.Build, outcome: Outcome) -> None:
        reporter.close()
        print(printable(outcome.summary()), file=sys.stderr, flush=True)
        action(build)

    return driver.build(project, options, jobs, True, reporter, then)


def _call(command: list[str], quiet: bool, environment: dict[str, str], cwd: str | None) -> int:
    """`quiet` keeps standard output for our own JSON."""
    status = subprocess.call(command, env=environment, cwd=cwd, stdout=2 if quiet else None)
    return 128 - status if status < 0 else status


def _can_follow(ctest: str, source: str, preset: str, reporter: Reporter) -> bool:
    """Whether there is a test preset of this name, which ctest will run in the folder we give."""
    if preset not in presets.names(ctest, source, os.environ):
        return False
    said = subprocess.run([ctest, "--version"], capture_output=True, text=True).stdout
    is_recent = [*map(int, re.findall(r"\d+", said)[:2])] >= [3, 30]
    if not is_recent:
        reporter.remark(f"warning: the test preset {preset} is not used: that needs CMake 3.30")
    return is_recent


def test(
    project: Project,
    options: Options,
    jobs: int | None,
    reporter: Reporter,
    arguments: list[str],
    listed: bool = False,
) -> tuple[Outcome, Tested]:
    """With `listed`, each test's result is returned, and ctest's text goes to standard error."""
    tested = Tested()

    def run_ctest(build: driver.Build) -> None:
        environment = dict(build.runner.environment)
        ctest, source = (
            packaged_program("ctest", os.environ),
            source_folder(project.root, build.request),
        )
        command, preset = [ctest, "--test-dir", build.tree.path], build.request.preset
        if preset and "--preset" not in arguments and _can_follow(ctest, source, preset, reporter):
            command += ["--preset", preset]
        with tempfile.TemporaryDirectory(prefix="buildkit-") as folder:
            report = f"{folder}/tests.xml"
            command += ["--output-junit", report] * listed + arguments
            if "--output-junit" in arguments[:-1]:  # The last one given is the one that is written.
                report = os.path.join(
                    build.tree.path, arguments[arguments.index("--output-junit") + 1]
                )
            tested.status = _call(command, listed, environment, source if preset else None)
            with suppress(OSError, ElementTree.ParseError):
                for case in ElementTree.parse(report).iter("testcase") if listed else ():
                    state = _STATES.get(case.get("status", ""), "not run")
                    tested.tests.append({"name": case.get("name", ""), "state": state})

    return _after_building(project, options, jobs, reporter, run_ctest), tested


def install(
    project: Project,
    options: Options,
    jobs: int | None,
    reporter: Reporter,
    prefix: str | None,
    arguments: list[str],
    quiet: bool = False,
) -> tuple[Outcome, list[str]]:
    """Also returns the paths that were installed."""
    installed: list[str] = []
    # It is for the rules alone: a nested build would put its own installs under it too.
    staging = os.environ.pop("DESTDIR", "")

    def run_rules(build: driver.Build) -> None:
        tree = build.tree.path

        def manifests() -> list[str]:
            return [f"{tree}/{n}" for n in os.listdir(tree) if n.startswith("install_manifest")]

        for path in manifests():
            documents.discard(path)
        command = [packaged_program("cmake", os.environ), "--install", tree, *arguments]
        command += ["--prefix", os.path.abspath(os.path.expanduser(prefix))] if prefix else []
        # Otherwise CMake keeps any installed file whose date is within a second of the new one's.
        environment = {**build.runner.environment, "CMAKE_INSTALL_ALWAYS": "1"}
        environment |= {"DESTDIR": staging} if staging else {}
        if status := _call(command, quiet, environment, None):
            raise BuildFailed(
                f"cannot install into {prefix or 'the configured prefix'}",
                f"the install rules stopped with status {status}, for the reason above",
                "correct that, or give --prefix a folder that you can write to",
            )
        for path in manifests():
            names = os.fsdecode(documents.read_bytes(path)).splitlines()
            installed.extend(environment.get("DESTDIR", "") + name for name in names)

    return _after_building(project, options, jobs, reporter, run_rules), installed
