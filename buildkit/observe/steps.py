"""The steps of an observed build, and the files that they left. Paths are absolute."""

from __future__ import annotations

from typing import TypedDict

from buildkit.base import documents
from buildkit.observe.facts import Facts

COMPILE, LINK, CONFIGURE, COMMAND = "compile", "link", "configure", "command"
# What an output is.
LINKED, ARCHIVE, OBJECT, DEVICE_CODE = "linked", "archive", "object", "device"
PACKAGE, OTHER = "package", ""
ANSWER = "answer"  # What a cargo build script prints. Its path is the script's folder.
STAMP_FILE = documents.digest_bytes(b"")  # The digest of a file that holds only its date.
BINARIES = (LINKED, ARCHIVE, OBJECT, DEVICE_CODE)


class Step(TypedDict, total=False):
    """What one process had learnt by some moment. An empty field is left out."""

    command: str  # The user's command that it ran under.
    kind: str
    label: str  # Its source, or its program.
    argv: list[str]  # Of a compile or link.
    cwd: str
    tree: str  # The folder that a compile's stamp calls <build>.
    stamp: str
    sources: Facts
    system: str  # The key of a shared table of facts.
    doubts: list[str]  # What doing it again would not settle.
    prebuilt: list[str]  # Binaries that it read, and that no observed step made.
    after: str  # The step before it in its process, or the one that started that process.
    is_tracked: bool  # `after` is a tool that itself redoes a step whose command has changed.
    planner: list[str]  # The program that decides when it runs, its folder, its variables' table.
    needs: list[str]  # Steps whose temporary files, output or status it took.
    made_from: dict[str, list[str]]  # Built files that it read: path to digest and step.
    script: str  # For a build script: the step that made its program.


class Output(TypedDict, total=False):
    step: str
    digest: str
    kind: str
    fingerprint: str
    members: list[str]  # The digests of the binaries in a wheel.
    folder: str  # The one that was made with it, and has to go if it is to be made again.
    is_used: bool  # A step read it, or a planner looked for it. A log is neither.
    is_copy: bool  # Of a file with the same name, so it holds no results of the user's.
    is_rules: bool  # A planner read it.
    is_edited: bool  # The build read what was there, as a formatter does. It may be a source.
    is_left_over: bool  # Its command has since run without asking for it.


class Command(TypedDict, total=False):
    key: str  # The same for one command line in one folder, whatever its number of jobs.
    words: list[str]
    cwd: str
    variables: str  # The key of a table of their digests.
    settings: dict[str, str]  # The values of the compiler variables among them, for a fix line.
    products: list[str]
    kept: list[str]  # Files that it was seen to need and not to make.
    time: float


def inputs_of(step: Step) -> list[str]:
    """The steps whose work it took, apart from the one before it."""
    return [*step.get("needs", ()), *(maker for _, maker in step.get("made_from", {}).values())]
