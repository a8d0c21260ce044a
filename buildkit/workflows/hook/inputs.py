"""Compares one project's staged files with what its builds and checks have read.

A staged input passes if some successful build or check read that very content, and each step that
read it also read the staged content of its other files. So two unrelated edits can be committed
apart, while a source cannot go in without the header edit that it was built with.
"""

from __future__ import annotations

import os
from itertools import islice

from buildkit.freshness.seen import History, Seen
from buildkit.observe.facts import Snapshot, named
from buildkit.observe.listings import matters
from buildkit.project import settings
from buildkit.project.layout import Layout, is_within
from buildkit.project.suffixes import C_FAMILY, NATIVE, UNITS
from buildkit.store.projects import Project
from buildkit.workflows.hook.index import Index

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterator

    from buildkit.observe.facts import Facts

_MOST_CONSULTED = 100


class Objection:
    def __init__(self, file: str, problem: str, fix: str) -> None:
        self.file, self.problem, self.fix = file, problem, fix


class StagedInputs:
    def __init__(self, index: Index, project: Project) -> None:
        self.index, self.project = index, project
        self.history = History(project)
        self.layout = Layout(project.root)
        self.read_as_staged: set[str] = set()
        self._folders: dict[str, str] = {}
        self._names: dict[str, str] = {}
        self._untracked: dict[str, bool] = {}

    def objections(self) -> list[Objection]:
        current = self.history.current()
        if not current:
            return self._with_no_build()
        readers = {name: seen for seen in reversed(current) for name in self._files(seen.sources)}
        latest = next(self.history.newest_first())
        still_read = self._files(latest.sources)
        found, unread = [], []
        edited = {}
        for name, change in self.index.changes.items():
            if change.deleted and name in still_read and not self._is_ignored_now(name):
                problem = "is deleted, but the latest build read it"
                found.append(Objection(name, problem, self._run(latest)))
            elif not change.deleted and name in readers:
                edited[name] = readers[name]
            elif change.added and (problem := self._as_new_input(name, latest)):
                found.append(Objection(name, problem, self._run(latest)))
            elif not change.deleted and name.endswith((*C_FAMILY, ".rs")):
                unread.append(name)
        for folder in self.index.unreadable:
            if any(is_within(name, folder) for name in readers):
                problem = "is moved to a commit that is not checked out here"
                found.append(Objection(folder, problem, "run `git submodule update`, and build"))
        found += [*self._never_built(unread, current, readers), *self._links(current, latest)]
        return [*self._unseen(edited), *found, *self._new_settings()]

    def _never_built(
        self, names: list[str], current: list[Seen], read: Container[str]
    ) -> list[Objection]:
        if not names:
            return []
        from buildkit.workflows.hook.unbuilt import unbuilt_inputs

        top, found = self.index.top, []
        commands = unbuilt_inputs(self.project, current, lambda path: path[len(top) + 1 :] in read)
        wanted = {name: current[0] for name in names if f"{top}/{name}" in commands}
        for name in (each.file for each in self._unseen(wanted)):
            problem = "is a source of a target that has not been built with it"
            found.append(Objection(name, problem, self._in_folder(commands[f"{top}/{name}"])))
        return found

    def _links(self, current: list[Seen], latest: Seen) -> Iterator[Objection]:
        """A link passes if a build has followed it as it is staged."""
        now = Snapshot(self.layout, self.project.digests)
        for name, change in self.index.links.items():
            path = f"{self.index.top}/{name}"
            user = next((seen for seen in current if self._through(path, seen)), None)
            if user is None:
                if change.added and (problem := self._as_new_input(name, latest)):
                    yield Objection(name, problem, self._run(latest))
                continue
            on_disk = os.readlink(path) if os.path.islink(path) else None
            if change.deleted:
                passes = not self._through(path, latest)
            else:
                consulted = islice(self.history.newest_first(), _MOST_CONSULTED)
                followed = filter(None, (self._through(path, seen) for seen in consulted))
                passes = self.index.link_target(change) == on_disk and any(map(now.holds, followed))
            if not passes:
                yield Objection(
                    name, "is a link that no build has followed as it is staged", self._run(user)
                )

    def _through(self, link: str, seen: Seen) -> Facts:
        """What a build read at or below a path, and where that led."""
        facts = (each.partition(":") for each in seen.sources)
        about = (
            k + c + n
            for k, c, n in facts
            if k in ("file", "link") and is_within(self.layout.path(n), link)
        )
        return {fact: seen.sources[fact] for fact in about}

    def _run(self, seen: Seen | None) -> str:
        return self._in_folder(seen.command() if seen else "buildkit build")

    def _in_folder(self, command: str) -> str:
        folder = os.path.relpath(self.project.root, self.index.top)
        return f"run `{command}`" + ("" if folder == "." else f" in {folder}")

    def _in_checkout(self, name: str) -> str:
        """git's name for one of ours, with links followed; empty if it lies outside."""
        if name not in self._names:
            folder, leaf = os.path.split(self.layout.path(name))
            if folder not in self._folders:
                self._folders[folder] = os.path.realpath(folder)
            path = os.path.join(self._folders[folder], leaf)
            path = os.path.realpath(path) if os.path.islink(path) else path
            top = self.index.top.rstrip("/") + "/"
            inside = path.startswith(top) and not path.startswith(top + ".git/")
            self._names[name] = path[len(top) :] if inside else ""
        return self._names[name]

    def _files(self, facts: Facts) -> dict[str, str]:
        files = {self._in_checkout(name): digest for name, digest in named(facts, "file").items()}
        files.pop("", None)
        return files

    def _is_ignored_now(self, name: str) -> bool:
        """As after `git rm --cached` of a generated file."""
        exists = os.path.exists(f"{self.index.top}/{name}")
        return exists and not self.index.git.untracked([name])

    def _with_no_build(self) -> list[Objection]:
        """Nothing says what the inputs are, so any native file in the project may be one."""
        root = self.project.root
        source = os.path.normpath(f"{root}/{settings.load_settings(root).get('source', '.')}")
        if not os.path.isfile(f"{source}/CMakeLists.txt"):
            return []
        return [
            Objection(name, "is staged, but nothing has been built here", self._run(None))
            for name in self.index.changes
            if name.endswith(NATIVE) and is_within(f"{self.index.top}/{name}", source)
        ]

    def _as_new_input(self, name: str, latest: Seen) -> str:
        ours = os.path.relpath(f"{self.index.top}/{name}", self.project.root)
        folder, leaf = os.path.split(ours)
        listing = f"list:{folder or '.'}"
        parts = ours.split("/")
        for at, part in enumerate(parts):
            missed = latest.sources.get("absent:" + ("/".join(parts[:at]) or "."), "")
            if part in missed.split("/") and (part == leaf or name.endswith(NATIVE)):
                return "is new, where the latest build looked for it in vain"
        if name.endswith(UNITS) and listing in latest.sources:
            now = Snapshot(self.layout, self.project.digests)
            if not now.holds({listing: latest.sources[listing]}):
                return "is new, in a folder that the build lists"
        for subject, names in named(latest.sources, "match").items():
            listed, _, patterns = subject.partition("//")
            if listed == "." or is_within(ours, listed):
                new = ours.removeprefix(listed + "/").partition("/")[0]
                is_picked = matters(
                    self.layout.path(listed), new, patterns.split("/"), names.split("/")
                )
                if (
                    is_picked
                    and new not in names.split("/")
                    and (new == leaf or name.endswith(NATIVE))
                ):
                    return "is new, in a folder that the build lists"
        return ""

    def _unseen(self, edited: dict[str, Seen]) -> list[Objection]:
        self.index.read(edited)
        found = {
            name: Objection(name, "is staged as no build or check has seen it", self._run(seen))
            for name, seen in edited.items()
        }
        for count, seen in enumerate(self.history.newest_first()):
            if not found or count == _MOST_CONSULTED:
                break
            files = self._files(seen.sources)
            read = {name: files[name] for name in found if name in files}
            matching = read.keys() - self._differing(read)
            if not matching:
                continue
            left_out = self._left_out(seen.sources)
            others = self._differing(files) | left_out
            steps = seen.steps() if others else []
            beside: dict[str, str] = {}
            for _, facts in steps:
                own = self._files(facts).keys()
                if wrong := (own & others) | (self._required(facts) & left_out):
                    beside.update(dict.fromkeys(own & matching, min(wrong)))
            for name in matching:
                if name not in beside:
                    del found[name]
                elif name not in self.read_as_staged:
                    found[name] = self._apart_from(name, beside[name], seen)
            self.read_as_staged |= matching
        unseen = found.keys() - self.read_as_staged
        present = [name for name in unseen if os.path.isfile(f"{self.index.top}/{name}")]
        for name in unseen - self.index.stands_for_work_tree(present):
            found[name].problem += ", and differs from the work tree"
            found[name].fix += " and `git add` the files again"
        return list(found.values())

    def _apart_from(self, name: str, other: str, seen: Seen) -> Objection:
        if other not in self.index.blobs:
            problem = f"was built with {other}, which is not in this commit"
        else:
            problem = f"was built only with another {other} than this commit has"
        fix = f"stage that too, or `git stash --keep-index -u` and {self._run(seen)}"
        return Objection(name, problem, fix)

    def _differing(self, files: dict[str, str]) -> set[str]:
        """Those that the index holds with other content."""
        index = self.index
        index.read(files)
        differing = {n for n, d in files.items() if n in index.blobs and index.digest(n) != d}
        on_disk = self.project.digests.file
        converted = [name for name in differing if on_disk(f"{index.top}/{name}") == files[name]]
        return differing - index.stands_for_work_tree(converted)

    def _required(self, facts: Facts) -> set[str]:
        """Files that only had to exist, as a listed source does for CMake."""
        kinds = named(facts, "kind").items()
        return {self._in_checkout(n) for n, kind in kinds if kind == "file" and n.endswith(NATIVE)}

    def _left_out(self, facts: Facts) -> set[str]:
        """Those that the commit lacks. Ignored files and submodules do not count."""
        absent = (
            (self._files(facts).keys() | self._required(facts)) - self.index.blobs.keys() - {""}
        )
        if new := absent - self._untracked.keys():
            untracked = self.index.git.untracked(new)
            for name in new:
                gone = not os.path.lexists(f"{self.index.top}/{name}")
                self._untracked[name] = gone or name in untracked
        return {name for name in absent if self._untracked[name]}

    def _new_settings(self) -> list[Objection]:
        names = [self._in_checkout(leaf) for leaf in ("buildkit.toml", "pyproject.toml")]
        staged = [c for n in names if (c := self.index.changes.get(n)) and not c.deleted]
        in_use = settings.settings_file(self.project.root) if staged else None
        change = next((c for c in staged if in_use and in_use[0].endswith(c.name)), None)
        if change is None or in_use is None:
            return []
        from buildkit.project.settings_file import parse

        data = self.index.git.blobs([change.blob])[change.blob]
        options = self.project.last_options() or settings.Options()
        if settings.Request(parse(in_use[0], data), options).key in self.history.lines:
            return []
        problem = "has settings that no build or check has used"
        return [Objection(change.name, problem, f"run `{options.command()}`")]
