"""What is about to be committed. Names are relative to the top of the checkout."""

from __future__ import annotations

import os

from buildkit.workflows.git import Git

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable

_REGULAR, _LINK, _SUBMODULE = "100", "120", "160"  # How each one's mode starts.
_RAW = ("--raw", "-z", "--no-renames", "--no-abbrev", "--diff-filter=AMDT")


class Change:
    def __init__(self, name: str, fields: str) -> None:
        self.name = name
        old_mode, self.mode, self.old_blob, self.blob, status = fields.split()
        self.was_link, self.is_link = old_mode[1:4] == _LINK, self.mode.startswith(_LINK)
        self.was_submodule = old_mode[1:4] == _SUBMODULE
        self.added, self.deleted = status == "A", status == "D"


class Index:
    """git names the index in the environment, so `commit -a` and `commit PATH` are seen rightly."""

    def __init__(self) -> None:
        self.top = os.path.realpath(Git(os.getcwd()).line("rev-parse", "--show-toplevel"))
        self.git = Git(self.top)
        self.changes: dict[str, Change] = {}  # Of files, those in submodules too.
        self.links: dict[str, Change] = {}
        self.unreadable: list[str] = []  # Submodules that lack the staged commit.
        self._blobs: dict[str, str] | None = None
        self._submodules: dict[str, tuple[Git, dict[str, str]]] = {}
        self._digests: dict[str, str] = {}
        self._as_in_work_tree: dict[str, bool] = {}
        self._take("", self.git.fields("diff", "--cached", "--ignore-submodules=none", *_RAW))

    def _take(self, prefix: str, fields: list[str]) -> None:
        for change in map(Change, (prefix + name for name in fields[1::2]), fields[::2]):
            if change.is_link or change.was_link:
                self.links[change.name] = change
            if change.mode.startswith(_SUBMODULE):
                self._enter(change)
            elif change.deleted or change.mode.startswith(_REGULAR):
                self.changes[change.name] = change

    def _enter(self, submodule: Change) -> None:
        """Its files count as staged, as they are in the commit that it is moved to."""
        git = Git(folder := f"{self.top}/{submodule.name}", is_apart=True)
        is_here = os.path.exists(f"{folder}/.git")
        if not is_here or git.attempt("cat-file", "-e", submodule.blob) is None:
            self.unreadable.append(submodule.name)
            return
        entries = (each.split("\t", 1) for each in git.fields("ls-tree", "-rz", submodule.blob))
        prefix = submodule.name + "/"
        blobs = {prefix + name: at.split()[2] for at, name in entries if at.startswith(_REGULAR)}
        self._submodules[prefix] = git, blobs
        has_old = (
            submodule.was_submodule and git.attempt("cat-file", "-e", submodule.old_blob) == b""
        )
        old = submodule.old_blob if has_old else git.line("hash-object", "-t", "tree", os.devnull)
        self._take(prefix, git.fields("diff-tree", "-r", *_RAW, old, submodule.blob))

    @property
    def blobs(self) -> dict[str, str]:
        if self._blobs is None:
            entries = (each.split("\t", 1) for each in self.git.fields("ls-files", "--stage", "-z"))
            self._blobs = {name: at.split()[1] for at, name in entries if at.startswith(_REGULAR)}
            for _, blobs in self._submodules.values():
                self._blobs.update(blobs)
        return self._blobs

    def git_of(self, name: str) -> Git:
        holders = [prefix for prefix in self._submodules if name.startswith(prefix)]
        return self._submodules[max(holders, key=len)][0] if holders else self.git

    def read(self, names: Iterable[str]) -> None:
        """Hashes these files' staged content, in one go for each repository."""
        wanted: dict[Git, set[str]] = {}
        for name in names:
            if name in self.blobs and self.blobs[name] not in self._digests:
                wanted.setdefault(self.git_of(name), set()).add(self.blobs[name])
        for git, ids in wanted.items():
            self._digests.update(git.digests(ids))

    def link_target(self, link: Change) -> str | None:
        """What is staged for it, if that is a link."""
        blobs = self.git_of(link.name).blobs([link.blob]) if link.is_link else {}
        return os.fsdecode(blobs[link.blob]) if link.blob in blobs else None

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
