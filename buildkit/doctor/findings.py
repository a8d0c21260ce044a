"""What doctor reports."""

from __future__ import annotations

import re
from dataclasses import dataclass, field

from buildkit.observe import steps

ERROR, WARNING, NOTE = "error", "warning", "note"
PROGRAM, SHARED, ARCHIVE, OBJECT = "program", "shared library", "archive", "object"
GPU_CODE, WHEEL, FILE = "GPU code", "wheel", "file"

# Codes are part of the interface: add to them, and never rename one.
CODES = {
    "stale": "A library, object or program does not match its sources",
    "unknown": "There is no evidence that a binary matches its sources",
    "unlinked-copy": "A copy of a library is in no program",
    "copies": "Programs hold different copies of one library",
    "duplicate-symbol": "Two archives of a link define one symbol",
    "repeated-member": "An archive holds two members of one name",
    "unwatched-input": "The build tool does not watch a file that is compiled",
    "unused-copy": "A copy of the sources is not the one that is compiled",
    "wrong-library": "The loader picks another file than the project's library",
    "missing-library": "The loader cannot find a library",
    "undefined-symbol": "Nothing in the process defines a symbol that a binary needs",
    "missing-version": "A library lacks a symbol version that a binary needs",
    "inline-clash": "Two libraries export one inline function with different bodies",
    "stub-driver": "The toolkit's stub is loaded in place of the driver",
    "two-runtimes": "One process gets two releases of the CUDA runtime",
    "wrong-module": "Python imports another file than the latest build",
    "replaced-binary": "A process runs a binary that has since been replaced",
    "no-cuda": "The project has CUDA sources and the program has none of them",
    "no-kernel-image": "A binary has no code that the GPU can run",
    "needs-jit": "The driver must compile PTX before the kernels run",
    "old-driver": "The driver is older than the toolkit needs",
    "unsupported-compiler": "nvcc does not accept the host compiler",
    "abandoned-lock": "A killed build left a lock that torch would wait for",
    "unreadable": "A file was skipped",
}


def kind_of(path: str, observed: str) -> str:
    """The word for a kind of output that the journal names."""
    if observed == steps.LINKED:
        return SHARED if re.search(r"\.so(?:\.[^/]*)?$", path) else PROGRAM
    words = {steps.ARCHIVE: ARCHIVE, steps.OBJECT: OBJECT, steps.DEVICE_CODE: GPU_CODE}
    return WHEEL if observed == steps.PACKAGE else words.get(observed, FILE)


@dataclass(frozen=True)
class Finding:
    code: str
    severity: str
    path: str
    message: str
    fix: str
    evidence: list[str] = field(default_factory=list)  # Details, one to a line.


@dataclass(frozen=True)
class Library:
    """Any binary that was judged, a program included."""

    path: str
    state: str  # fresh, stale or unknown.
    linked_into: list[str]
    kind: str
    fingerprint: str | None


@dataclass
class Report:
    findings: list[Finding] = field(default_factory=list)
    libraries: list[Library] = field(default_factory=list)

    @property
    def errors(self) -> list[Finding]:
        return [finding for finding in self.findings if finding.severity == ERROR]
