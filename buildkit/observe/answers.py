"""Repeats the git queries that a build made, to see whether their answers have changed.

git rewrites its own folder at every command, so what it reads there is no source. The fact is the
answer that it gave. Only questions are ever repeated: nothing that writes, or runs a program.
"""

from __future__ import annotations

import os
import re
import subprocess
from collections.abc import Mapping

from buildkit.base import documents

_QUESTIONS = re.compile(
    r"describe|rev-parse|rev-list|log|show|status|diff(?:-index|-files)?|ls-files|ls-tree|version"
    r"|--version|name-rev|show-ref|for-each-ref|cat-file|merge-base|shortlog|check-ignore"
)
_OTHER_QUESTIONS = re.compile(
    r"symbolic-ref(?: -q| --quiet| --short)* HEAD|branch(?: --show-current)?|submodule status"
    r"|tag(?: -l| --list| --points-at \S+| --sort=\S+)*|config --get \S+|remote get-url \S+"
)
_PLACES = ("-C", "--git-dir", "--work-tree")
_DOES_MORE = (
    "--output",
    "--ext-diff",
    "--textconv",
    "--filters",
    "--show-sig",
    "--stdin",
    "--batch",
)


def is_question(argv: list[str]) -> bool:
    words = argv[1:]
    while words and words[0].startswith((*_PLACES, "--no-pager", "--no-optional-locks")):
        words = words[1 + (words[0] in _PLACES) :]
    if not words or any(word.startswith(_DOES_MORE) or "\n" in word for word in argv):
        return False
    return bool(_QUESTIONS.fullmatch(words[0]) or _OTHER_QUESTIONS.fullmatch(" ".join(words)))


def fact_for(argv: list[str], folder: str, root: str) -> str:
    words = [word.replace(root, "<root>") for word in (folder, "git", *argv[1:])]
    return "answer:" + "\n".join(words)


def ask(subject: str, root: str, environment: Mapping[str, str]) -> str:
    folder, *argv = subject.replace("<root>", root).split("\n")
    if not is_question(argv):
        return ""
    # In a hook these name the commit under way, which the build was not asked about.
    plain = {name: value for name, value in environment.items() if not name.startswith("GIT_")}
    try:
        done = subprocess.run(
            ["git", "--no-optional-locks", "-c", "core.fsmonitor=false", *argv[1:]],
            cwd=folder if os.path.isdir(folder) else root,
            env=plain,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
    except OSError:
        return ""
    return documents.digest_bytes(b"%d %b" % (done.returncode, done.stdout))
