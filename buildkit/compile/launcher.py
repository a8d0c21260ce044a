"""The launcher by itself: `buildkit-launcher COMPILER ARGUMENT...`, for builds that we don't drive.

It is set up by the environment:

    BUILDKIT_ROOT    the project root; by default, found from the source file or the current folder
    BUILDKIT_TREE    the build folder, which stays out of keys; by default the enclosing CMake tree
    BUILDKIT_EVENTS  a file that gets one line of JSON for each step

Whatever is not one compile or one link, an archive included, is run as it is.
"""

from __future__ import annotations

import os
import sys

from buildkit.base import documents
from buildkit.base.errors import UsageError, exit_status, printable
from buildkit.compile import command as commands
from buildkit.compile.cache import Step
from buildkit.compile.executing import executing
from buildkit.compile.location import cmake_tree, layout_for
from buildkit.compile.runner import Runner, sharing
from buildkit.observe.facts import Facts, Snapshot
from buildkit.observe.recorder import INSIDE
from buildkit.project.environment import which
from buildkit.project.layout import Layout
from buildkit.project.toolchain import resolve_compiler
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project


def _configure_inputs(command: commands.Command, now: Snapshot) -> Facts:
    found = cmake_tree(command.cwd) if command.kind == commands.LINK else None
    if found is None:
        return {}
    from buildkit.observe import cmake_inputs

    return cmake_inputs.of_link(found[0], now)


def _log_event(path: str, step: Step, layout: Layout) -> None:
    line = {
        **vars(step.event),
        "reasons": [str(reason) for reason in step.event.reasons],
        "root": layout.root,
        "tree": layout.tree,
        "sources": step.inputs.sources,
        "system": step.inputs.system,
        "outputs": step.outputs,
        "stamp": step.stamp,
    }
    descriptor = os.open(path, os.O_WRONLY | os.O_APPEND | os.O_CREAT, 0o666)
    try:
        os.write(descriptor, documents.encode(line) + b"\n")
    finally:
        os.close(descriptor)


def _remark(text: str) -> None:
    print(f"buildkit: {printable(text)}", file=sys.stderr)


def launch(argv: list[str]) -> int:
    if not argv:
        raise UsageError("no compiler was given", "the launcher runs one", "pass a command")
    program = which(commands.without_caches(argv)[0], os.environ)
    command = None
    if program and not os.environ.get(INSIDE):
        resolved = [resolve_compiler(program), *commands.without_caches(argv)[1:]]
        command = commands.parse(resolved, os.getcwd())
    if command is None:
        os.execvp(argv[0], argv)
    layout = layout_for(command)
    project = Project(layout.root)
    project.store.create()
    with (
        locked(project.store, IN_USE, shared=True),
        sharing(project, _remark, launcher=True) as shared,
        executing(project, _remark, launcher=True) as executor,
    ):
        runner = Runner(project, layout, dict(os.environ), shared=shared, executor=executor)
        step = runner.run(command, configure=_configure_inputs(command, runner.cache.sources_now()))
        project.digests.save()
    if project.store.bytes_added:
        from buildkit.freshness.retention import after_adding

        after_adding(project.store)
    sys.stdout.buffer.write(os.fsencode(step.event.stdout))
    sys.stderr.buffer.write(os.fsencode(step.event.stderr))
    for path in project.store.damage:
        _remark(f"{path} was damaged, and has been made again")
    if events := os.environ.get("BUILDKIT_EVENTS"):
        _log_event(events, step, layout)
    return step.event.status


def main() -> int:
    return exit_status(lambda: launch(sys.argv[1:]), "buildkit: ")
