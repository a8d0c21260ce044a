"""`buildkit run`: runs a build command under observation, twice if it missed a withdrawn file."""

from __future__ import annotations

from collections.abc import Callable

from buildkit.base.documents import Document
from buildkit.doctor.text import shown
from buildkit.drivers.run import invocation
from buildkit.drivers.run.driver import Attempt
from buildkit.store.projects import Project


class Run:
    def __init__(self, words: list[str], say: Callable[[str], None]) -> None:
        self.words, self.say = words, say
        self.project = Project(invocation.project_root(words))
        self.events: list[Document] = []  # The launcher's.

    def run(self, quiet_stdout: bool, meanwhile: Callable[[], object]) -> Attempt:
        """`meanwhile` is called once the command has started."""
        self.project.store.create()
        (attempt := Attempt(self.project, self.words)).run(quiet_stdout, meanwhile)
        if attempt.missed:
            from buildkit.compile.events import HIT, RAN  # Loaded by now, and slow before.

            self.say(f"the command needs {shown(attempt.missed[0])} as it was; running it again")
            self.events = [each for each in attempt.events if each["outcome"] in (HIT, RAN)]
            attempt = Attempt(self.project, self.words, attempt.missed)
            attempt.run(quiet_stdout, meanwhile)
        for remark in attempt.remarks:
            self.say(remark)
        self.events += attempt.events
        return attempt
