"""Finds out what CMake read for a tree that was configured without buildkit.

CMake is run again under the recorder, in a scratch tree with the same cache. If that gives the
same rules and headers as the real tree has, its facts are the real tree's too.
"""

from __future__ import annotations

import os
import re
import subprocess
import tempfile
import time
from collections.abc import Iterator

from buildkit.base import documents
from buildkit.freshness.configured import NOT_OBSERVED, REHEARSAL, WHOLE
from buildkit.observe.facts import Facts, Snapshot, without_generated
from buildkit.observe.observer import CONFIGURE, Observer
from buildkit.observe.recorder import Recording, recorder_library
from buildkit.project.layout import BUILD, Layout, hide_home, is_in_project
from buildkit.project.suffixes import C_FAMILY
from buildkit.store.locks import locked
from buildkit.store.projects import Project

_RULES = ("build.ninja", "rules.ninja", "build.make", "flags.make", "link.txt", ".rsp")
# A first configure loads more of CMake's modules than a later one, and names Windows's debug files.
_INCIDENTAL = re.compile(
    rb"(?m)^(?:build .*(?:: RERUN_CMAKE .*|CMakeCache\.txt.*: phony)|  TARGET_\w*PDB = .*)\n"
)
_COMPILER_NOTES = re.compile(r"\d+\.\d+.*")  # A folder of CMakeFiles, named by CMake's version.


def facts_of_tree(project: Project, tree: str, source: str) -> Facts:
    """For a link's note. Facts about the tree's own files give the headers that CMake wrote."""
    if tree == source or "/CMakeFiles/" in tree:
        return NOT_OBSERVED
    now = Snapshot(Layout(project.root, tree), project.digests)
    with locked(project.store, saved := f"{tree}/{REHEARSAL}"):
        known = documents.read_cache(saved)
        if not known or not now.holds(known["while"]):
            known = _rehearse(project, tree, source, now)
            documents.write_cache(saved, known)
    return dict(known["facts"])


def _rehearse(project: Project, tree: str, source: str, now: Snapshot) -> documents.Document:
    cache = os.fsdecode(documents.read_bytes(f"{tree}/CMakeCache.txt"))
    cmake = cache.partition("\nCMAKE_COMMAND:INTERNAL=")[2].partition("\n")[0]
    # Below the real tree, its path is quoted in the same way.
    with tempfile.TemporaryDirectory(prefix="buildkit-", dir=f"{tree}/CMakeFiles") as scratch:
        _seed(tree, scratch)
        options = ["-DFETCHCONTENT_FULLY_DISCONNECTED=ON"] * os.path.isdir(f"{tree}/_deps")
        given, started = {**os.environ, "BUILDKIT_REHEARSAL": "1"}, time.time_ns()
        with Recording(recorder_library(project.store.path("tools")), given) as recording:
            argv = [cmake, "-S", source, "-B", scratch, *options]
            done = subprocess.run(argv, cwd=scratch, env=recording.environment, capture_output=True)
            observer = Observer(Layout(project.root, scratch), project.digests)
            read = without_generated(observer.observe(recording, CONFIGURE, started).inputs.sources)
        made = {
            name: _replaced(f"{scratch}/{name}", scratch[len(tree) :], "")
            for name in _rules_and_headers(scratch)
        }
    names = (f"file:{BUILD}/{name}" for name in (*made, "CMakeCache.txt"))
    real = {fact: now.value(fact) for fact in names}
    is_same = all(_is_alike(f"{tree}/{name}", data) for name, data in made.items())
    rules = b"".join(data for name, data in made.items() if name.endswith(_RULES))
    headers = {fact: digest for fact, digest in real.items() if fact.endswith(C_FAMILY)}
    is_whole = done.returncode == 0 and is_same and not _runs_unseen(rules, tree, source)
    facts = {**dict(_lasting(read)), **headers, **WHOLE} if is_whole else NOT_OBSERVED
    return {"while": {**real, **read}, "facts": facts}


def _seed(tree: str, scratch: str) -> None:
    """With the cache and what CMake knows of the compilers, so that no probe runs again."""
    notes = filter(_COMPILER_NOTES.fullmatch, os.listdir(f"{tree}/CMakeFiles"))
    names = [
        f"CMakeFiles/{n}/{leaf}" for n in notes for leaf in os.listdir(f"{tree}/CMakeFiles/{n}")
    ]
    for name in ("CMakeCache.txt", *(each for each in names if each.endswith(".cmake"))):
        documents.write_bytes(f"{scratch}/{name}", _replaced(f"{tree}/{name}", tree, scratch))
    for name in os.listdir(f"{tree}/_deps") if os.path.isdir(f"{tree}/_deps") else ():
        if name.endswith("-src"):
            os.makedirs(f"{scratch}/_deps", exist_ok=True)
            os.symlink(f"{tree}/_deps/{name}", f"{scratch}/_deps/{name}")


def _replaced(path: str, old: str, new: str) -> bytes:
    return documents.read_bytes(path).replace(os.fsencode(old), os.fsencode(new))


def _is_alike(path: str, data: bytes) -> bool:
    if not os.path.isfile(path):
        return False
    return _INCIDENTAL.sub(b"", documents.read_bytes(path)) == _INCIDENTAL.sub(b"", data)


def _rules_and_headers(scratch: str) -> Iterator[str]:
    for folder, folders, names in os.walk(scratch):
        folders[:] = (name for name in folders if not _COMPILER_NOTES.fullmatch(name))
        wanted = (name for name in names if name.endswith((*_RULES, *C_FAMILY)))
        yield from (os.path.relpath(f"{folder}/{name}", scratch) for name in wanted)


def _runs_unseen(rules: bytes, tree: str, source: str) -> bool:
    """Whether a custom command writes among the sources, or takes one after a link."""
    own = re.escape(os.fsencode(source)) + b"/"
    forms = [
        rb"(?m)^(?:build )?%b[^\n:]*: (?!phony)" % own,
        rb"(?m)^  POST_BUILD = .*%b" % own,
        rb"cmake_link_script .*\n(?:\t.*\n)*?\t.*%b" % own,
    ]
    rules = re.sub(rb"[$\\](?=[ :$])", b"", rules).replace(os.fsencode(tree), b"")
    return any(re.search(form, rules) for form in forms)


def _lasting(read: Facts) -> Iterator[tuple[str, str]]:
    """Less those on pip's temporary folders, which would give each install a new fingerprint."""
    for fact, value in read.items():
        kind, _, name = fact.partition(":")
        is_temporary = name.startswith(tempfile.gettempdir() + "/pip-")
        if kind == "blind" or is_in_project(name) or (kind == "file" and not is_temporary):
            yield f"{kind}:{hide_home(name)}", value
