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
from buildkit.freshness.configured import NOT_OBSERVED, WHOLE
from buildkit.observe.facts import Facts
from buildkit.observe.recorder import INSIDE
from buildkit.project.environment import which
from buildkit.project.layout import Layout, is_within
from buildkit.project.root import find_root
from buildkit.project.system_folders import is_installed
from buildkit.project.toolchain import resolve_compiler
from buildkit.store.locks import IN_USE, locked
from buildkit.store.projects import Project

_BUILD_TOOLS = ("make", "gmake", "ninja", "cmake", "cargo", "meson", "scons")

Done = tuple[Step, Layout]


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


def understood(argv: list[str]) -> commands.Command | None:
    program = which((argv := commands.without_caches(argv))[0], os.environ)
    return commands.parse([resolve_compiler(program), *argv[1:]], os.getcwd()) if program else None


def perform(command: commands.Command, planners: Facts) -> Done:
    """`planners` goes in a link's note, to say that more than its stamps decided it."""
    layout = layout_for(command)
    project = Project(os.environ.get("BUILDKIT_ROOT") or layout.root)
    project.store.create()
    with (
        locked(project.store, IN_USE, shared=True),
        sharing(project, _remark, launcher=True) as shared,
        executing(project, _remark, launcher=True) as executor,
    ):
        runner = Runner(project, layout, dict(os.environ), shared=shared, executor=executor)
        step = runner.run(command, configure=planners)
        project.digests.save()
    if project.store.bytes_added:
        from buildkit.freshness.retention import after_adding

        after_adding(project.store)
    for path in project.store.damage:
        _remark(f"{path} was damaged, and has been made again")
    return step, layout


def show(step: Step) -> None:
    sys.stdout.buffer.write(os.fsencode(step.event.stdout))
    sys.stderr.buffer.write(os.fsencode(step.event.stderr))


def _has_planner(root: str) -> bool:
    """Whether a build tool, or a script of the project, is among the processes above this one."""
    pid = os.getppid()
    while pid > 1:
        try:
            words = os.fsdecode(documents.read_bytes(f"/proc/{pid}/cmdline")).split("\0")
            paths = [os.path.join(os.readlink(f"/proc/{pid}/cwd"), word) for word in words[:3]]
            pid = int(documents.read_bytes(f"/proc/{pid}/stat").rpartition(b")")[2].split()[1])
        except OSError:
            return False
        scripts = (p for p in paths if is_within(p, root) and not is_installed(p, root))
        if os.path.basename(words[0]) in _BUILD_TOOLS or any(map(os.path.isfile, scripts)):
            return True
    return False


def _planners_of(command: commands.Command) -> Facts:
    if command.kind != commands.LINK:
        return {}
    if found := cmake_tree(command.cwd):
        from buildkit.compile.rehearsal import facts_of_tree

        (project := Project(layout_for(command).root)).store.create()
        return facts_of_tree(project, *found)
    if _has_planner(find_root()):
        return NOT_OBSERVED
    return {} if any(path.endswith((".o", ".a")) for path in command.inputs) else WHOLE


def launch(argv: list[str]) -> int:
    if not argv:
        raise UsageError("no compiler was given", "the launcher runs one", "pass a command")
    if os.environ.get("BUILDKIT_ENTRY"):  # `buildkit run` catches the compiler itself.
        argv = commands.without_caches(argv)
    command = None if os.environ.get(INSIDE) or "BUILDKIT_ENTRY" in os.environ else understood(argv)
    if command is None:
        os.execvp(argv[0], argv)
    step, layout = perform(command, _planners_of(command))
    show(step)
    if events := os.environ.get("BUILDKIT_EVENTS"):
        _log_event(events, step, layout)
    return step.event.status


def main() -> int:
    return exit_status(lambda: launch(sys.argv[1:]), "buildkit: ")
