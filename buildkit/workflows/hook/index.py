"""What is about to be committed. Names are relative to the top of the checkout."""

from __future__ import annotations

import os

from buildkit.workflows.git import Git

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_REGULAR = "100"  # How the mode of a file starts, unlike a link's or a submodule's.


class Change:
    def __init__(self, name: str, fields: str) -> None:
        self.name = name
        _, self.mode, self.old_blob, self.blob, status = fields.split()
        self.added, self.deleted = status == "A", status == "D"


class Index:
    """git names the index in the environment, so `commit -a` and `commit PATH` are seen rightly."""

    def __init__(self) -> None:
        self.top = os.path.realpath(Git(os.getcwd()).line("rev-parse", "--show-toplevel"))
        self.git = Git(self.top)
        options = ("--cached", "--raw", "-z", "--no-renames", "--no-abbrev", "--diff-filter=AMDT")
        fields = self.git.fields("diff", *options)
        changes = map(Change, fields[1::2], fields[::2])
        self.changes = {c.name: c for c in changes if c.deleted or c.mode.startswith(_REGULAR)}
        self._blobs: dict[str, str] | None = None
        self._digests: dict[str, str] = {}
        self._as_in_work_tree: dict[str, bool] = {}

    @property
    def blobs(self) -> dict[str, str]:
        if self._blobs is None:
            entries = (each.split("\t", 1) for each in self.git.fields("ls-files", "--stage", "-z"))
            self._blobs = {name: at.split()[1] for at, name in entries if at.startswith(_REGULAR)}
        return self._blobs

    def read(self, names: Iterable[str]) -> None:
        """Hashes these files' staged content, all in one go."""
        wanted = {self.blobs[name] for name in names if name in self.blobs}
        self._digests.update(self.git.digests(wanted - self._digests.keys()))

    def digest(self, name: str) -> str:
        self.read([name])
        return self._digests.get(self.blobs[name], "")

    def stands_for_work_tree(self, names: Iterable[str]) -> set[str]:
        """Those whose work-tree file git would store as the staged blob.

        Line-ending conversion and filters make the two differ in bytes.
        """
        names = list(names)
        new = [name for name in names if name not in self._as_in_work_tree]
        if new:
            ids = (self.git.attempt("hash-object", "--", *new) or b"").decode().split()
            self._as_in_work_tree.update(dict.fromkeys(new, False))
            self._as_in_work_tree.update(
                (name, self.blobs[name] == blob) for name, blob in zip(new, ids, strict=False)
            )
        return {name for name in names if self._as_in_work_tree[name]}
