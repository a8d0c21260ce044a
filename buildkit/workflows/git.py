"""Asks git about the index and about commits. Names are taken literally, whatever is in them."""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.base.errors import UsageError

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping

_OF_HOOK = ("GIT_DIR", "GIT_INDEX_FILE", "GIT_WORK_TREE", "GIT_COMMON_DIR", "GIT_OBJECT_DIRECTORY")


def _run(argv: list[str], given: bytes, environment: Mapping[str, str]) -> tuple[int, bytes, bytes]:
    """Importing subprocess would take a third of the hook's time."""
    with (
        documents.nameless_file() as stdin,
        documents.nameless_file() as stdout,
        documents.nameless_file() as stderr,
    ):
        stdin.write(given)
        stdin.seek(0)
        streams = enumerate((stdin, stdout, stderr))
        actions = [(os.POSIX_SPAWN_DUP2, stream.fileno(), number) for number, stream in streams]
        child = os.posix_spawnp(argv[0], argv, environment, file_actions=actions)
        status = os.waitpid(child, 0)[1]
        stdout.seek(0), stderr.seek(0)
        return status, stdout.read(), stderr.read()


class Git:
    def __init__(self, folder: str, is_apart: bool = False) -> None:
        """`is_apart`: it is not the repository that a hook's variables name."""
        self.folder = folder
        self._environment = {
            n: v for n, v in os.environ.items() if not is_apart or n not in _OF_HOOK
        }

    def attempt(self, *arguments: str, given: bytes = b"") -> bytes | None:
        try:
            return self.output(*arguments, given=given)
        except UsageError:
            return None

    def output(self, *arguments: str, given: bytes = b"") -> bytes:
        argv = ["git", "-C", self.folder, "--literal-pathspecs", *arguments]
        subject = f"cannot ask git about {self.folder}"
        try:
            status, stdout, stderr = _run(argv, given, self._environment)
        except OSError as error:
            raise UsageError(subject, f"git: {error.strerror}", "install git") from None
        if status != 0:
            cause = os.fsdecode(stderr).strip().removeprefix("fatal: ")
            raise UsageError(subject, cause, "run this in a git checkout")
        return stdout

    def line(self, *arguments: str) -> str:
        return os.fsdecode(self.output(*arguments)).removesuffix("\n")

    def fields(self, *arguments: str) -> list[str]:
        """For a command with -z."""
        return os.fsdecode(self.output(*arguments)).split("\0")[:-1]

    def blobs(self, ids: Iterable[str]) -> dict[str, bytes]:
        wanted = "".join(f"{each}\n" for each in set(ids)).encode()
        data = self.output("cat-file", "--batch", given=wanted) if wanted else b""
        found, at = {}, 0
        while at < len(data):
            start = data.index(b"\n", at) + 1
            header, at = data[at:start].split(), start
            if len(header) == 3:
                found[header[0].decode()] = data[start : start + int(header[2])]
                at += int(header[2]) + 1
        return found

    def digests(self, ids: Iterable[str]) -> dict[str, str]:
        """Our digest of each blob."""
        return {each: documents.digest_bytes(data) for each, data in self.blobs(ids).items()}

    def untracked(self, names: Iterable[str]) -> set[str]:
        """Those of `names` that exist, and are neither in the index nor ignored."""
        wanted = set(names)
        options = ("ls-files", "-z", "--others", "--exclude-standard", "--")
        folders = sorted({os.path.dirname(name) or name for name in wanted})
        return wanted.intersection(self.fields(*options, *folders)) if wanted else set()
