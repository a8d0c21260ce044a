"""Points a user's command at one stored build."""

from __future__ import annotations

import os

from buildkit.store.projects import Record


def command_for(record: Record, argv: list[str]) -> list[str]:
    """`{TARGET}` anywhere, or a target's name as the first word, becomes that stored file."""
    paths = {each["target"]: os.fspath(record.artifact(each)) for each in record.manifests}
    words = [paths.get(argv[0], argv[0]), *argv[1:]]
    for target, path in paths.items():
        words = [word.replace("{" + target + "}", path) for word in words]
    return words


def environment_for(record: Record) -> dict[str, str]:
    """Puts the build's programs first on PATH, and its libraries first for the loader."""
    files = [os.fspath(record.artifact(each)) for each in record.manifests]
    libraries = [path for path in files if ".so" in os.path.basename(path)]
    programs = [path for path in files if path not in libraries and not path.endswith(".a")]
    environment = dict(os.environ)
    for name, paths in (("PATH", programs), ("LD_LIBRARY_PATH", libraries)):
        if paths:
            folders = [*map(os.path.dirname, paths), environment.get(name, "")]
            environment[name] = ":".join(filter(None, folders))
    return environment
