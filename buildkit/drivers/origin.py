"""Keeps what a build came from, so that two builds can be compared later."""

from __future__ import annotations

import os
import subprocess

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
    try:
        done = subprocess.run(["git", "-C", root, "rev-parse", "HEAD"], capture_output=True)
    except OSError:
        return ""
    return done.stdout.decode().strip() if done.returncode == 0 else ""
