"""Keeps what a build came from, so that two builds can be compared later."""

from __future__ import annotations

import os

from buildkit.observe.facts import Facts, named
from buildkit.project.layout import Layout, is_in_project
from buildkit.store.projects import Project

_LARGEST_KEPT_SOURCE = 4 << 20


def keep_sources(project: Project, layout: Layout, sources: Facts) -> None:
    """The text of a build's inputs, committed or not."""
    for name, digest in named(sources, "file").items():
        wanted = is_in_project(name) and not name.startswith(".git/") and len(digest) == 64
        if not wanted or os.access(project.store.blob_path(digest), os.F_OK):
            continue
        path = layout.path(name)
        if os.path.isfile(path) and os.path.getsize(path) <= _LARGEST_KEPT_SOURCE:
            project.store.put_file(path, digest)


def head_commit(root: str) -> str:
    """An edited comment waits for this, and importing `subprocess` takes longer than git does."""
    ours, theirs = os.pipe()
    streams = [
        (os.POSIX_SPAWN_DUP2, theirs, 1),
        (os.POSIX_SPAWN_OPEN, 2, os.devnull, os.O_WRONLY, 0),
    ]
    with open(ours, "rb") as answer:
        try:
            command = ["git", "-C", root, "rev-parse", "HEAD"]
            git = os.posix_spawnp("git", command, os.environ, file_actions=streams)
        except OSError:
            return ""
        finally:
            os.close(theirs)
        commit = answer.read().decode().strip()
    return commit if os.waitpid(git, 0)[1] == 0 else ""
