"""A step's inputs, as facts about the machine that can be checked again later.

A fact is "kind:subject" with a value. A step that is run while all its facts hold does the same.

    file:NAME     digest of the content       absent:FOLDER  names not in it, joined by "/"
    kind:NAME     "file" or "folder"          list:FOLDER    digest of the names in it
    link:NAME     name of what it leads to    which:PROGRAM  digest of what PATH finds, or ""
    env:VARIABLE  digest of the value, or ""  host:WHAT      cpu, gpu, python, folder, environment
    shape:NAME    "empty", "runs", both or "" answer:COMMAND digest of what git prints for it
    spelling:NAME  digest of a link's own text, or ""
    match:FOLDER//PATTERNS  the names in it, joined by "/"; only those that match may not change
    blind:WHY     never holds: the step did something that cannot be observed
"""

from __future__ import annotations

import os

from buildkit.base import documents
from buildkit.project import environment as variables
from buildkit.project import host
from buildkit.project.layout import BUILD, tidy

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Container, Iterable, Iterator, Mapping

    from buildkit.base.digests import Digests
    from buildkit.project.layout import Layout

Facts = dict[str, str]

CHANGING = "changing"  # The value of a fact that changed while its step ran. It never holds.
_NEVER_LISTED = frozenset((".git", ".buildkit", "__pycache__"))
_MOST_LINKS = 40
_BYTES_PER_PROBE = 128  # Listing this much of a folder costs about as much as asking for one name.


class Inputs:
    """`sources` are facts about the project and its work tree; `system`, about all else."""

    __slots__ = ("sources", "system")

    def __init__(self, sources: Facts | None = None, system: Facts | None = None) -> None:
        self.sources = {} if sources is None else sources
        self.system = {} if system is None else system

    @property
    def doubts(self) -> list[str]:
        """Why these facts cannot vouch for the step's output; empty if they can."""
        found = [fact[6:] for fact in self.sources if fact.startswith("blind:")]
        for facts in (self.sources, self.system):
            found += [
                f"{fact.partition(':')[2]} changed while it was being read"
                for fact, value in facts.items()
                if value == CHANGING and not fact.startswith("absent:")
            ]
        return sorted(found)


def merge(tables: Iterable[Facts]) -> Facts:
    """The facts of several steps. Where two saw different values, the fact can never hold."""
    merged: Facts = {}
    absent: dict[str, set[str]] = {}
    for fact, value in {pair for table in tables for pair in table.items()}:
        if fact.startswith("absent:"):
            absent.setdefault(fact, set()).update(value.split("/"))
        else:
            merged[fact] = CHANGING if fact in merged else value
    merged.update((fact, "/".join(sorted(names))) for fact, names in absent.items())
    return merged


def without_implied(facts: Facts) -> Facts:
    """Leaves out that something is a file, where another fact gives its content."""
    return {
        fact: value
        for fact, value in facts.items()
        if value != "file" or not (fact.startswith("kind:") and facts.get("file:" + fact[5:]))
    }


def absorb(facts: Facts, more: Facts) -> None:
    """Merges `more` into `facts`."""
    both = {fact: facts[fact] for fact in facts.keys() & more.keys() if facts[fact] != more[fact]}
    facts.update(more)
    if both:
        facts.update(merge([both, {fact: more[fact] for fact in both}]))


def without_generated(facts: Facts) -> Facts:
    return {
        fact: value
        for fact, value in facts.items()
        if not fact.startswith(BUILD, fact.find(":") + 1)
    }


def named(facts: Facts, kind: str) -> Facts:
    """The facts of one kind, by subject."""
    prefix = kind + ":"
    return {f[len(prefix) :]: value for f, value in facts.items() if f.startswith(prefix)}


class Reason:
    """Why something is not fresh.

    `kind` is changed, removed, added, environment, program, host, settings or unknown. Every kind
    but the last is evidence of a difference; "unknown" is a lack of evidence.
    """

    __slots__ = ("kind", "subject", "text")

    def __init__(self, kind: str, subject: str, text: str | None = None) -> None:
        self.kind, self.subject = kind, subject
        usual = {"removed": "was removed", "added": "was added"}.get(kind, "changed")
        self.text = text or f"{subject} {usual}"

    def __str__(self) -> str:
        return self.text

    def __repr__(self) -> str:
        return f"Reason({self.kind!r}, {self.subject!r}, {self.text!r})"


def describe(reasons: Iterable[Reason], most: int = 8) -> str:
    texts = list(dict.fromkeys(reason.text for reason in reasons))
    return "; ".join(texts[:most]) + (f"; and {len(texts) - most} more" if texts[most:] else "")


_HOST_TEXTS = {
    "cpu": "the CPU is another model",
    "gpu": "the GPUs are different",
    "python": "buildkit is another release, or in another Python environment",
    "folder": "it names the folder that it was built in",
    "environment": "the environment changed, and a script may read any of it",
}


def _exists(path: str) -> bool:
    try:
        return os.access(path, os.F_OK)  # A third of the cost of a stat.
    except ValueError:
        return False


class Snapshot:
    """Checks facts against the machine. Each is checked once, so make a new one after a change."""

    def __init__(
        self, layout: Layout, digests: Digests, environment: Mapping[str, str] | None = None
    ) -> None:
        self.layout, self.digests = layout, digests
        self.environment = os.environ if environment is None else environment
        self.built: Container[str] = ()  # Paths that builds made, which no listing counts.
        self._held: set[tuple[str, str]] = set()
        self._answers: dict[str, str] = {}
        self._listings: dict[str, frozenset[str]] = {}
        self._real_folders: dict[str, str] = {}
        self._probes: dict[str, int] = {}  # How many names have been sought in each folder.

    def value(self, fact: str) -> str:
        """The present value of any fact but an "absent" or a "blind" one."""
        kind, _, subject = fact.partition(":")
        if kind == "file":
            return self.digests.file(self.layout.path(subject)) or ""
        if kind == "env":
            return variables.digest_of(self.environment, subject)
        if kind == "which":
            program = variables.which(subject, self.environment)
            return (self.digests.file(program) or "") if program else ""
        if kind == "host":
            if subject == "folder":
                return documents.digest_value(self.layout.folders)
            return host.describe(subject, self.environment)
        if kind == "answer":
            from buildkit.observe import answers

            if subject not in self._answers:
                self._answers[subject] = answers.ask(subject, self.layout.root, self.environment)
            return self._answers[subject]
        if kind == "match":
            return "/".join(sorted(self.names_in(self.layout.path(subject.partition("//")[0]))))
        path = self.layout.path(subject)
        if kind == "shape":
            is_empty = _exists(path) and not os.path.getsize(path)
            return " ".join(["empty"] * is_empty + ["runs"] * os.access(path, os.X_OK))
        if kind == "kind":
            return "folder" if _exists(path + "/") else "file" if _exists(path) else ""
        if kind == "link":
            return self.layout.name(self.resolve(path))
        if kind == "spelling":
            return documents.digest_value(os.readlink(path)) if os.path.islink(path) else ""
        if kind == "list":
            names = self.digests.listing(path) or frozenset()
            return documents.digest_value(sorted(names - _NEVER_LISTED))
        return "a fact from a newer buildkit"

    def resolve(self, path: str) -> str:
        """As `os.path.realpath`. Hundreds of headers share a few folders."""
        folder, _, leaf = path.rpartition("/")
        if not folder or leaf in ("", ".", "..") or os.path.islink(path):
            return os.path.realpath(path)
        if folder not in self._real_folders:
            self._real_folders[folder] = self.resolve(folder).rstrip("/")
        return f"{self._real_folders[folder]}/{leaf}"

    def way_out(self, name: str) -> str | None:
        """The path outside the work tree that links lead a generated name to, if they do."""
        path, tree = self.layout.path(name), f"{self.layout.tree}/"
        if not name.startswith(BUILD) or f"{self.resolve(path)}/".startswith(tree):
            return None
        for _ in range(_MOST_LINKS):  # One at a time, so that the project's own stay in the path.
            if not path.startswith(tree):
                return path
            link = path
            for end in (at for at in range(len(path), len(tree), -1) if path[at : at + 1] == "/"):
                link = path[:end] if os.path.islink(path[:end]) else link
            if not os.path.islink(link):
                break
            path = tidy(os.path.join(os.path.dirname(link), os.readlink(link)) + path[len(link) :])
        return self.resolve(path)

    def reasons(self, facts: Facts) -> Iterator[Reason]:
        """One reason for each fact that does not hold. Lazy, so asking for the first is cheap."""
        for _, found in self._broken(facts):
            yield from found

    def holds(self, facts: Facts) -> bool:
        return not self.first_broken(facts)

    def first_broken(self, facts: Facts) -> Facts:
        """One fact that does not hold, or none."""
        return next(({fact: facts[fact]} for fact, _ in self._broken(facts)), {})

    def _broken(self, facts: Facts) -> Iterator[tuple[str, list[Reason]]]:
        held, digest, path = self._held, self.digests.file, self.layout.path
        for pair in facts.items():
            if pair not in held:
                fact, expected = pair
                is_same_file = fact[:5] == "file:" and digest(path(fact[5:])) == expected
                if is_same_file or not (found := self._check(fact, expected)):
                    held.add(pair)
                else:
                    yield fact, found

    def _check(self, fact: str, expected: str) -> list[Reason]:
        if fact.startswith("absent:"):
            return [Reason("added", name) for name in self._present(fact[7:], expected.split("/"))]
        if fact.startswith("blind:"):
            return [Reason("unknown", fact[6:], fact[6:])]
        if fact.startswith("match:"):
            return self._other_matches(fact[6:], expected)
        value = self.value(fact)
        if value == expected:
            return []
        kind, _, subject = fact.partition(":")
        if kind == "link" and self.layout.path(value) == self.layout.path(expected):
            return []  # A Python environment's files have two names.
        if kind == "env":
            return [Reason("environment", subject, f"the variable {subject} changed")]
        if kind == "which":
            return [Reason("program", subject, f"PATH leads to another {subject}")]
        if kind == "host":
            return [Reason("host", subject, _HOST_TEXTS.get(subject))]
        if kind == "answer":
            asked = " ".join(subject.split("\n")[1:])
            return [Reason("changed", asked, f"`{asked}` gives another answer")]
        if kind == "shape" and _exists(self.layout.path(subject)):
            return [Reason("changed", subject)]
        if kind == "list":
            return [Reason("changed", subject, f"files were added to or removed from {subject}/")]
        return [Reason("changed" if value else "removed", subject)]

    def names_in(self, path: str) -> set[str]:
        """Those in a folder that no build made."""
        names = (self.digests.listing(path) or frozenset()) - _NEVER_LISTED
        return {name for name in names if f"{path}/{name}" not in self.built}

    def _other_matches(self, subject: str, expected: str) -> list[Reason]:
        folder, _, patterns = subject.partition("//")
        path = self.layout.path(folder)
        before, now = set(filter(None, expected.split("/"))), self.names_in(path)
        if before == now:
            return []
        from buildkit.observe.listings import matters

        prefix = "" if folder == "." else folder + "/"
        return [
            Reason("added" if name in now else "removed", prefix + name)
            for name in sorted(before ^ now)
            if f"{path}/{name}" not in self.built and matters(path, name, patterns.split("/"), now)
        ]

    def _present(self, folder: str, names: list[str]) -> list[str]:
        path = self.layout.path(folder)
        listed = self._listings.get(folder)
        if listed is None:
            probes = self._probes[folder] = self._probes.get(folder, 0) + len(names)
            listed = self.digests.listing(path, probes * _BYTES_PER_PROBE) if probes > 3 else None
            if listed is not None:  # Some file systems ignore case.
                listed = self._listings[folder] = frozenset(map(str.casefold, listed))
        if listed is not None and listed.isdisjoint(map(str.casefold, names)) and ".." not in names:
            return []
        prefix = "" if folder == "." else folder.rstrip("/") + "/"
        return [prefix + name for name in names if _exists(f"{path}/{name}")]
