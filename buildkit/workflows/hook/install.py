"""Puts the hook where git will run it, and takes it out again. A hook that was there is kept."""

from __future__ import annotations

import os
import re
import shlex
import sys

import buildkit
from buildkit.base import documents
from buildkit.base.errors import BuildkitError
from buildkit.store.store import Store
from buildkit.workflows.git import Git

_MARK = "# Written by `buildkit hook install`; `buildkit hook uninstall` undoes it."
_KEPT = ".before-buildkit"
_START = (
    "import sys; sys.path.append(sys.argv[1]); "
    "from buildkit.workflows.hook.verdict import main; sys.exit(main())"
)
_SCRIPT = """#!/bin/sh
{mark}
kept="$(dirname "$0")/pre-commit{suffix}"
if [ -x "$kept" ]; then {run_kept} || exit; fi
{store}python={python}
home={home}
if [ -x "$python" ] && [ -d "$home/buildkit" ]; then
  exec "$python" -IS -c {start} "$home"
elif command -v buildkit >/dev/null; then
  exec buildkit hook run
fi
echo "error: buildkit is gone: install it again, or remove $0" >&2
exit 1
"""
_SHELL = re.compile(rb"#! *(?:\S*/env +)?(\S*\b(?:ba|da|z)?sh)\r?\n")
_ASKS_ITS_NAME = re.compile(rb'basename[ "-]*\$\{?0|\$\{0##')


def hook_path() -> str:
    """git works out core.hooksPath, and the folder that worktrees share."""
    git = Git(Git(os.getcwd()).line("rev-parse", "--show-toplevel"))
    return os.path.join(git.folder, git.line("rev-parse", "--git-path", "hooks"), "pre-commit")


def _text_of(path: str) -> bytes:
    return documents.read_bytes(path) if os.path.isfile(path) else b""


def _how_to_run(kept: bytes) -> str:
    """Hook managers such as husky act on the script's name, so such a script keeps its $0."""
    shell = _SHELL.match(kept)
    asks = _ASKS_ITS_NAME.search(kept) or b'$(dirname "$0")/h"' in kept
    if shell and asks:
        return f"""{shlex.quote(os.fsdecode(shell[1]))} -c 'k=$1; shift; . "$k"' "$0" "$kept\""""
    return '"$kept"'


def install(path: str) -> str | None:
    """Returns where the earlier hook now is, if there is one."""
    kept = path + _KEPT
    if os.path.exists(folder := os.path.dirname(path)) and not os.path.isdir(folder):
        cause = f"core.hooksPath is {folder}, which is not a folder"
        raise BuildkitError("cannot install the hook", cause, "unset it, or name a folder")
    if os.path.lexists(path) and _MARK.encode() not in _text_of(path):
        if os.path.lexists(kept):
            raise BuildkitError(
                f"cannot keep {path}",
                f"{kept} already holds an earlier hook",
                "merge the two, or remove one",
            )
        os.rename(path, kept)
    # An editor that commits may not have the shell's variables.
    usual = f"BUILDKIT_STORE={shlex.quote(Store().folder)}"
    store = f'[ -n "$BUILDKIT_STORE" ] || export {usual}\n' if os.getenv("BUILDKIT_STORE") else ""
    script = _SCRIPT.format(
        store=store,
        mark=_MARK,
        suffix=_KEPT,
        run_kept=_how_to_run(_text_of(kept)),
        python=shlex.quote(sys.executable),
        home=shlex.quote(os.path.dirname(os.path.dirname(os.path.abspath(buildkit.__file__)))),
        start=shlex.quote(_START),
    )
    documents.write_bytes(path, os.fsencode(script), 0o777)
    return kept if os.path.lexists(kept) else None


def uninstall(path: str) -> bool:
    """False if the hook there is not ours, and so is left alone."""
    if _MARK.encode() not in _text_of(path):
        return False
    if os.path.lexists(path + _KEPT):
        os.replace(path + _KEPT, path)
    else:
        os.unlink(path)
    return True
