"""Builds the recorder on first use, and sets a step up to run under it."""

from __future__ import annotations

import os
import re
import shutil
import subprocess
import tempfile
from collections import Counter
from collections.abc import Iterable, Iterator, Mapping

from buildkit.base import documents
from buildkit.base.errors import BuildkitError, UsageError
from buildkit.project.environment import which

INSIDE = "BUILDKIT_INSIDE"  # Set for every step: a launcher below it has nothing left to do.
MOST_EVENTS = 2_000_000  # Distinct ones, in one step.
_LONGEST_EVENT = 4 << 20  # The kernel's limit on one argument is far lower.
_EVENT = re.compile(
    r"[rdtx]\d{1,20} \d{1,30} /|[aDfFwmls]/|[envoOcE]|u\d{1,20}(?: \d{1,30}){2}\Z", re.ASCII
)


def native_helper(folder: str, source: str, flags: list[str], headers: Iterable[str] = ()) -> str:
    """Compiles one of our small C files into `folder`, unless an intact copy is there."""
    stem = os.path.basename(source).removesuffix(".c")
    platform = [os.uname().machine, os.confstr("CS_GNU_LIBC_VERSION")]
    texts = [documents.digest_bytes(documents.read_bytes(path)) for path in (source, *headers)]
    recipe = documents.digest_value([texts, flags, platform])
    home = f"{folder}/{recipe[:16]}"
    os.makedirs(home, exist_ok=True)

    def place(contents: bytes) -> str:
        return f"{home}/{documents.digest_bytes(contents)[:16]}-{stem}"

    for name in os.listdir(home):
        path = f"{home}/{name}"
        if name.endswith(stem) and place(documents.read_bytes(path)) == path:
            return path

    # The system's own compiler comes first: PATH may lead to a shim or a cross compiler.
    plain = {"PATH": os.defpath + ":" + os.environ.get("PATH", ""), INSIDE: "1"}
    names = ("cc", "gcc", "clang", "c++", "g++", os.environ.get("CC", "cc"))
    compiler = next(filter(None, (which(name, plain) for name in names)), None)
    if compiler is None:
        raise BuildkitError(
            "no C or C++ compiler was found",
            "none of cc, gcc, clang, c++ and g++ is on PATH",
            "install g++",
        )
    with tempfile.TemporaryDirectory(prefix="buildkit-") as scratch:
        command = [compiler, "-x", "c", source, "-o", f"{scratch}/out", *flags]
        done = subprocess.run(command, capture_output=True, env={**plain, "TMPDIR": scratch})
        if done.returncode != 0:
            raise BuildkitError(
                f"cannot compile buildkit's {stem}",
                done.stderr.decode(errors="replace").strip(),
                f"check that {compiler} works and that the C library's headers are installed",
            )
        contents = documents.read_bytes(f"{scratch}/out")
    documents.write_bytes(place(contents), contents, 0o555)
    return place(contents)


def recorder_library(folder: str) -> str:
    here, flags = os.path.dirname(__file__), ["-O0", "-shared", "-fPIC", "-ldl"]
    headers = [f"{here}/recorder_{part}.h" for part in ("kernel", "log", "syscall")]
    return native_helper(folder, f"{here}/recorder.c", flags, headers)


class Log:
    """The events of the recorder or the tracer, which may still be adding to them."""

    def __init__(self, path: str) -> None:
        self._path, self._offset, self._rest = path, 0, b""

    def new_blocks(self) -> Iterator[list[str]]:
        """ValueError if an event has no end."""
        with open(self._path, "rb", buffering=0) as log:
            if self._offset:
                log.seek(self._offset)
            while block := log.read(1 << 20):
                self._offset += len(block)
                whole, end, self._rest = (self._rest + block).rpartition(b"\0")
                if len(self._rest) > _LONGEST_EVENT:
                    raise ValueError("an event has no end")
                yield os.fsdecode(whole).split("\0") if end else []


def _can_preload(path: str) -> bool:
    return not set(" :$") & set(path)  # LD_PRELOAD is split at the first two, and expands $LIB.


class Recording:
    """A private temporary folder and a log. Run the step with `environment`, inside `with`."""

    def __init__(
        self, library: str, environment: Mapping[str, str], parent: str | None = None
    ) -> None:
        self.library = library
        self.tools = os.path.dirname(os.path.dirname(library))  # Where our other helpers are too.
        self.original = environment
        self.scratch = os.path.realpath(tempfile.mkdtemp(prefix="buildkit-", dir=parent))
        self._log, self.trace_log = f"{self.scratch}/recorder.log", f"{self.scratch}/tracer.log"
        os.close(os.open(self._log, os.O_CREAT | os.O_WRONLY, 0o600))
        if not _can_preload(library):
            if not _can_preload(self.scratch):
                shutil.rmtree(self.scratch)
                raise UsageError(
                    f"cannot load {library}",
                    "its path and the temporary folder's both have a space, a colon or a $",
                    "set TMPDIR or BUILDKIT_STORE to a folder with none of those",
                )
            os.symlink(library, library := f"{self.scratch}/recorder.so")
        self.environment = {
            **environment,
            INSIDE: "1",
            "BUILDKIT_RECORD": self._log,
            "LD_PRELOAD": f"{library} {environment.get('LD_PRELOAD', '')}".strip(),
            "TMPDIR": self.scratch,
            "CCACHE_DISABLE": "1",  # A cache below us would hide the compiler's reads.
            "PYTHONDONTWRITEBYTECODE": "1",  # Python trusts a .pyc by date and size.
            "ASAN_OPTIONS": "verify_asan_link_order=0:" + environment.get("ASAN_OPTIONS", ""),
        }

    def events(self) -> Counter[str] | None:
        """Each distinct event, in order, and how often it came. None if the log was lost."""
        events: Counter[str] = Counter()
        try:
            for block in Log(self._log).new_blocks():
                events.update(block)
                if len(events) > MOST_EVENTS:
                    return None
        except (FileNotFoundError, ValueError):
            return None
        return events if all(map(_EVENT.match, events)) else None

    def __enter__(self) -> Recording:
        return self

    def __exit__(self, *_: object) -> None:
        shutil.rmtree(self.scratch, ignore_errors=True)
