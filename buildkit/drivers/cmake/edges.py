"""Decides whether one edge of the graph is up to date, and runs it if not."""

from __future__ import annotations

import os
import re
from collections.abc import Callable, Set

from buildkit.base import documents
from buildkit.binary.contents import read_if_binary
from buildkit.compile import command as commands
from buildkit.compile import linking
from buildkit.compile.cache import Step
from buildkit.compile.events import StepEvent
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake import nested
from buildkit.drivers.cmake.scripts import run_script
from buildkit.drivers.cmake.tree import Receipt, WorkTree
from buildkit.freshness.configured import ELSEWHERE
from buildkit.observe.facts import Facts, Inputs, Reason, Snapshot, merge, named, without_generated
from buildkit.project.foreign_files import looks_native
from buildkit.project.layout import is_generated, is_in_project
from buildkit.tools.ninja_graph import Edge

_WORD = r"""(?:[^\s'"\\;&|<>()`$*?#~]|\\.|'[^']*'|"(?:[^"\\`$]|\\.)*")+"""
_PLAIN_COMMAND = re.compile(rf"(?:^|&& )((?>{_WORD} *)++)(?=&& |$)")
_QUOTING = re.compile(r"""\\(.)|'([^']*)'|"((?:[^"\\]|\\.)*)\"""")
_ASSIGNMENT = re.compile(r"\w+=")
_ARCHIVER = re.compile(r'(?<=&& )(?:"[^"]*|\S*)[/-](?:ar"? (?:qc|q|cr)(?= )|(ranlib"?)(?= ))')
_TOOL_RULE = re.compile(r"(C|CXX|CUDA|ASM)_(COMPILER|\w*?(STATIC_LIBRARY_)?LINKER)__")


def _unquote(found: re.Match[str]) -> str:
    return found[1] or found[2] or re.sub(r'\\([$`"\\])', r"\1", found[3] or "")


def kind_of(edge: Edge) -> str:
    rule = edge["rule"].partition("__")[0]
    if rule.endswith("_COMPILER"):
        return commands.COMPILE
    if rule.endswith("_DEVICE_LINKER"):
        return commands.DEVICE_LINK
    if rule.endswith("_LINKER"):
        return "archive" if "STATIC_LIBRARY" in rule else commands.LINK
    return "command"


def split(edge: Edge, tree: str) -> tuple[str, commands.Command | None, str]:
    """A compile or link in the edge's command, with the shell text before and after it."""
    text, rule = edge["command"], _TOOL_RULE.match(edge["rule"])
    if rule and kind_of(edge) != "archive":
        family = commands.NVCC if rule[1] == "CUDA" else commands.GCC
        output = os.path.join(tree, edge["outputs"][0])
        for found in _PLAIN_COMMAND.finditer(text):
            words = re.findall(_WORD, found[1])
            if _QUOTING.search(found[1]):
                words = [_QUOTING.sub(_unquote, word) for word in words]
            is_plain = "-o" in words and not _ASSIGNMENT.match(found[1])
            command = commands.parse(words, tree, family) if is_plain else None
            if command and os.path.normpath(command.output) == output:
                before, after = text[: found.start()], text[found.end() :].removeprefix("&&")
                return before.strip(": "), command, "" if after.strip() == ":" else after.strip()
    return text, None, ""


def _without_dates(archiving: str) -> str:
    """Some builds of ar and ranlib, such as conda's, write the time unless they are told not to."""
    return _ARCHIVER.sub(lambda found: found[0] + (" -D" if found[1] else "D"), archiving)


def identity(edge: Edge) -> str:
    return edge["command"] + "".join("\n" + part for part in edge["rspfile"])


def _with_linked_sources(runner: Runner, sources: Facts) -> Facts:
    """A result that the first release stored names such a file by its link alone."""
    now = runner.cache.sources_now()
    found = ((now.way_out(name), value) for name, value in named(sources, "file").items())
    return {f"file:{runner.layout.name(path)}": value for path, value in found if path} | sources


def make_receipt(runner: Runner, step: Step, command: str) -> Receipt:
    event = step.event
    return {
        "kind": event.kind,
        "source": event.source,
        "output": event.output,
        "command": command,
        "sources": _with_linked_sources(runner, step.inputs.sources),
        "system": runner.project.store.put_table(step.inputs.system),
        "outputs": step.outputs,
        "stamp": step.stamp,
        "entry": step.entry,
        "stdout": event.stdout,
        "stderr": event.stderr,
    }


def reasons_to_run(
    runner: Runner, now: Snapshot, receipt: Receipt, remade: Set[str] = frozenset()
) -> list[Reason]:
    """`remade` has the facts about files that were just made again. If one of those is a reason,
    a link's thousands of other objects need no look."""
    sources = receipt["sources"]
    reasons = (
        list(now.reasons({fact: sources[fact] for fact in sorted(sources.keys() & remade)}))
        if remade
        else []
    )
    reasons += now.reasons(without_generated(sources) if reasons else sources)
    if not runner.cache.system_holds(receipt["system"]):
        system = runner.project.store.get_table(receipt["system"])
        lost = Reason("unknown", receipt["output"], "the store no longer has its inputs")
        reasons += list(now.reasons(system or {})) or [lost]
    for name, digest in receipt["outputs"].items():
        if not reasons and runner.output_digest(name) != digest:
            reasons.append(Reason("changed", name, f"its output {name} changed"))
    return reasons


def run_edge(
    runner: Runner,
    work_tree: WorkTree,
    edge: Edge,
    previous: Receipt | None,
    expected_peak: int,
    on_start: Callable[[str, str], None],
    is_declared: Callable[[str], bool],
) -> Step:
    """`is_declared` tells the names of the files that configure or any edge is known to make."""
    layout, tree = runner.layout, work_tree.path
    declared = [layout.name(os.path.join(tree, output)) for output in edge["outputs"]]

    def is_others(name: str) -> bool:
        return name not in declared and is_declared(name)

    # A tool that finds its old output may keep it, or add to it.
    earlier = {*declared, *(previous["outputs"] if previous else ())}
    elsewhere = [layout.path(n) for n in earlier if not is_generated(n) and not is_others(n)]
    for name in earlier:
        if is_generated(name) and not is_others(name) and not _is_folder(layout.path(name)):
            documents.discard(layout.path(name))
    for name in declared:
        os.makedirs(os.path.dirname(layout.path(name)), exist_ok=True)
    if edge["rspfile"]:
        path, text = edge["rspfile"]
        documents.write_bytes(os.path.join(tree, path), os.fsencode(text))

    def script(text: str) -> Step:
        def run(outdated: list[str]) -> Step:
            event = StepEvent(kind_of(edge), "", declared[0], ["/bin/sh", "-c", text], tree)
            with nested.backdated(outdated):
                return run_script(runner, work_tree, event, edge["rule"] == nested.EXTERNAL)[0]

        first = run(elsewhere)
        doubted = nested.left_alone(
            first, layout, previous["sources"] if previous else {}, is_declared
        )
        return _joined([first, run(doubted)], first) if doubted and first.event.succeeded else first

    before, command, after = split(edge, tree)
    before = _without_dates(before) if kind_of(edge) == "archive" else before
    sources = [layout.name(path) for path in command.sources] if command else []
    on_start(kind_of(edge), sources[0] if sources else declared[0].removeprefix("<build>/"))
    parts = [script(before)] if before else []
    main = parts[0] if command is None else None
    if command and all(part.event.succeeded for part in parts):
        parts.append(main := runner.run(command, expected_peak, ELSEWHERE))
        if after and main.event.succeeded:
            parts.append(script(after))
            _cover_later_changes(runner, main)
    step = _joined(parts, main or parts[0])
    if len(parts) > 1 or command is None:
        known = {d for part in parts for d in named(part.inputs.sources, "file").values()}
        known.update(digest for name, digest in step.outputs.items() if is_generated(name))
        step.outputs = {
            name: runner.output_digest(name)
            for name in {*step.outputs, *declared}
            # Far from the project, only copies and binaries count: the rest are logs and caches.
            if is_generated(name)
            or is_in_project(name)
            or name in declared
            or step.outputs[name] in known
            or looks_native(layout.path(name))
        }
    return step


def _is_folder(path: str) -> bool:
    return os.path.isdir(path) and not os.path.islink(path)


def _cover_later_changes(runner: Runner, link: Step) -> None:
    """A POST_BUILD command may have changed the binary, whose fingerprint must then change too."""
    name = link.event.output
    digest = runner.output_digest(name)
    binary = read_if_binary(runner.layout.path(name)) if digest != link.outputs.get(name) else None
    if binary and binary.link_stamp:
        linking.fill(binary, binary.link_stamp.document, digest)


def _joined(parts: list[Step], main: Step) -> Step:
    if len(parts) == 1:
        return main
    step = Step(main.event)
    step.stamp, step.entry = main.stamp, main.entry
    step.outputs = {name: digest for part in parts for name, digest in part.outputs.items()}
    read = merge(part.inputs.sources for part in parts)
    # A later part may have added to a folder that an earlier one listed.
    read.update((f, v) for f, v in parts[-1].inputs.sources.items() if f.startswith("list:"))
    own = {f"{kind}:{name}" for name in step.outputs for kind in ("file", "kind", "shape")}
    for name in step.outputs:
        folder, _, leaf = name.rpartition("/")
        if names := read.pop(fact := f"absent:{folder or '.'}", ""):
            rest = [other for other in names.split("/") if other != leaf]
            read.update({fact: "/".join(rest)} if rest else {})
    step.inputs = Inputs(
        {fact: value for fact, value in read.items() if fact not in own},
        merge(part.inputs.system for part in parts),
    )
    event, last = step.event, parts[-1].event
    event.stdout = "".join(part.event.stdout for part in parts)
    event.stderr = "".join(part.event.stderr for part in parts)
    event.started, event.ended = parts[0].event.started, last.ended
    if not last.succeeded:
        event.outcome, event.status = last.outcome, last.status
    return step
