"""A project's stored builds, and the names that they go by: label, id, fingerprint or commit.

A build is usually made just before its commit, so HEAD at the time is the wrong answer. A build
belongs to the commit whose files it read.
"""

from __future__ import annotations

import os

from buildkit.base.errors import UsageError, suggestion
from buildkit.freshness import names
from buildkit.freshness.pins import records_named
from buildkit.observe.facts import named
from buildkit.project.layout import is_in_project
from buildkit.store.projects import Project, Record
from buildkit.workflows.git import Git

_RECENT_COMMITS = "-n300"


def newest_first(project: Project) -> list[Record]:
    return sorted(project.records(), key=lambda record: record.document["time"], reverse=True)


def setup_of(record: Record) -> str:
    """The profile, with whatever else sets a build apart."""
    if record.command:
        return record.command
    request = record.document["request"]
    archs = ["--arch " + ",".join(request["archs"])] if request["archs"] else []
    defines = [f"-D{name}={value}" for name, value in request["defines"].items()]
    return " ".join([request["profile"], *archs, *defines])


class Commits:
    def __init__(self, project: Project) -> None:
        self.root, self.git = project.root, Git(project.root)
        self._trees: dict[str, dict[str, str]] = {}
        self._digests: dict[str, str] = {}
        self._children: dict[str, list[str]] | None = None
        self._not_ignored: set[str] | None = None

    def resolve(self, name: str) -> str | None:
        asked = ("rev-parse", "--verify", "--quiet", "--end-of-options", name + "^{commit}")
        return (self.git.attempt(*asked) or b"").decode().strip() or None

    def _listing(self, *arguments: str) -> list[str]:
        return os.fsdecode(self.git.attempt(*arguments) or b"").split("\0")[:-1]

    def has_sources_of(self, commit: str, record: Record) -> bool:
        if commit not in self._trees:
            entries = (each.split("\t", 1) for each in self._listing("ls-tree", "-rz", commit))
            self._trees[commit] = {name: at.split()[2] for at, name in entries if at[:3] == "100"}
        if self._not_ignored is None:
            self._not_ignored = set(self._listing("ls-files", "-zco", "--exclude-standard"))
        tree = self._trees[commit]
        read = {n: d for n, d in named(record.sources, "file").items() if is_in_project(n)}
        # Ignored files, links and submodules are not in the tree, and so cannot disagree with it.
        for name in read.keys() - tree.keys():
            path = f"{self.root}/{name}"
            if not os.path.islink(path) and (name in self._not_ignored or not os.path.exists(path)):
                return False
        both = read.keys() & tree.keys()
        self._digests.update(self.git.digests({tree[n] for n in both} - self._digests.keys()))
        return bool(both) and all(self._digests.get(tree[name]) == read[name] for name in both)

    def of(self, record: Record) -> tuple[str, bool]:
        """The record's commit, and whether it was built with changes on top of that."""
        head = record.document["commit"]
        if self._children is None:
            self._children = {}
            listed = self.git.attempt("rev-list", "--all", "--parents", _RECENT_COMMITS) or b""
            for commit, *parents in map(str.split, listed.decode().splitlines()):
                self._children.setdefault("".join(parents[:1]), []).append(commit)
        for commit in filter(None, [head, *self._children.get(head, [])]):
            if self.has_sources_of(commit, record):
                return commit, False
        return head, bool(head)


def find(project: Project, name: str) -> Record:
    subject, listed = f"there is no build {name}", "`buildkit log` lists the builds"
    last, labels = project.latest_record(), names.labels(project)
    found = [last] if name == names.LAST and last else records_named(project, name)
    if not found and name in labels:
        raise UsageError(subject, "the build with that label is gone from the store", listed)
    commits = Commits(project)
    if not found and (commit := commits.resolve(name.removesuffix("+"))):
        records = newest_first(project)
        on_top = [r for r in records if r.document["commit"] == commit and commits.of(r)[1]]
        exact = (record for record in records if commits.has_sources_of(commit, record))
        found = on_top if name.endswith("+") else list(exact)
        if not found:
            cause = "no stored build was made from just the files of that commit"
            other = f", or say {name}+ for one with changes on top" if on_top else ""
            raise UsageError(subject, cause, f"check it out and run `buildkit build`{other}")
        as_last = [r for r in found if last and r.document["request"] == last.document["request"]]
        found = as_last or found
    if not found:
        close = suggestion(name, list(labels)) if labels else ""
        fix = close if close.startswith("did you") else listed
        raise UsageError(subject, "it is no label, id, fingerprint or commit of a build here", fix)
    # Builds that made the same files are as good as one another.
    made = {m["target"]: m["fingerprint"] for record in found for m in record.manifests}
    pairs = ((m["target"], m["fingerprint"]) for record in found for m in record.manifests)
    by_fingerprint = any(fingerprint.startswith(name) for fingerprint in made.values())
    if not by_fingerprint and any(made[target] != fingerprint for target, fingerprint in pairs):
        choices = ", ".join(record.id[:8] for record in found[:6])
        raise UsageError(f"{name} names several builds", f"they are {choices}", "give one's id")
    return max(found, key=lambda record: len(record.manifests))
