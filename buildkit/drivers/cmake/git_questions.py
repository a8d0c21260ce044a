"""Runs a step's git queries for it, so that it depends on the answers and not on .git."""

from __future__ import annotations

import os
import subprocess

from buildkit.base import documents
from buildkit.base.processes import Finished
from buildkit.compile.runner import Runner
from buildkit.drivers.cmake.go_between import Asker
from buildkit.observe import answers
from buildkit.observe.facts import Facts, absorb
from buildkit.project.layout import is_within


class GitQuestions:
    def __init__(self, runner: Runner) -> None:
        self._runner, self._layout = runner, runner.layout
        self.facts: Facts = {}

    def _is_about_a_download(self, asker: Asker) -> bool:
        """A clone in the work tree comes and goes with it, so it could not be asked again."""
        tree = self._layout.tree or "\0"
        words = (word.rpartition("=")[2] for word in asker.argv[1:])
        for folder in (os.path.normpath(os.path.join(asker.cwd, word)) for word in (".", *words)):
            while is_within(folder, tree):
                if os.path.lexists(f"{folder}/.git") or os.path.exists(f"{folder}/HEAD"):
                    return True
                folder = os.path.dirname(folder)
        return False

    def answer(self, asker: Asker) -> Finished | None:
        if not answers.is_question(asker.argv) or self._is_about_a_download(asker):
            return None
        done = subprocess.run(
            [asker.path, *asker.argv[1:]],
            cwd=asker.cwd,
            env=asker.environment,
            stdin=subprocess.DEVNULL,
            capture_output=True,
        )
        if asker.argv[1:] != ["--version"]:  # The program is an input already.
            fact = answers.fact_for(asker.argv, asker.cwd, self._layout.root)
            value = self._runner.cache.sources_now().value(fact)
            if value != documents.digest_bytes(b"%d %b" % (done.returncode, done.stdout)):
                return None  # The step's own variables bear on it, so it has to be observed.
            absorb(self.facts, {fact: value})
        return Finished(done.returncode, os.fsdecode(done.stdout), os.fsdecode(done.stderr))
