"""Edits projects at random, and holds every answer of buildkit against a build from nothing.

python -m tests.buildkit.oracle.campaign --edits 40 --seeds 3 make cargo
python -m tests.buildkit.oracle.campaign --python ENV/bin/python   # the release installed there
"""

import argparse
import json
import os
import random
import shutil
import subprocess
import sys
import tempfile
from collections import Counter
from pathlib import Path

from tests.buildkit.oracle.editor import Editor
from tests.buildkit.oracle.projects import KINDS


class Fault(AssertionError):
    """`args` are its kind, and how it came about."""


class Trial:
    """One project, and one seeded run of edits."""

    def __init__(self, kind, seed, folder, python=sys.executable):
        self.python = python
        self.kind, self.folder = KINDS[kind], Path(folder).resolve()
        self.random, self.root = random.Random(f"{kind} {seed}"), self.folder / "ours/project"
        self.editor = Editor(self.root, self.kind.files, self.random)
        self.history, self.counts, self.product = [f"{kind}, seed {seed}"], Counter(), ""
        self._truths, self._last_build = {}, None
        self._env = {k: v for k, v in os.environ.items() if not k.startswith("BUILDKIT_")}
        self._env |= {"BUILDKIT_STORE": str(self.folder / "store")}
        self._env |= {"CC": "gcc", "CUDACXX": "OFF"}
        self._env.pop("PYTHONDONTWRITEBYTECODE", None)
        subprocess.run(["git", "init", "-q", self.root], check=True)

    def _environment(self, root):
        folders = [root.parent / "tools/earlier", root.parent / "tools/bin"]
        path = ":".join(map(str, [*folders, os.path.dirname(sys.executable), os.environ["PATH"]]))
        return self._env | self.editor.variables | {"PATH": path}

    def _call(self, words, root):
        environment = self._environment(root)
        return subprocess.run(words, cwd=root, env=environment, capture_output=True, text=True)

    def _buildkit(self, *words):
        return self._call([self.python, "-m", "buildkit", *words], self.root)

    def _printed(self, product, root):
        done = self._call(self.kind.starter(product), root)
        return sorted(done.stdout.splitlines()) or [done.stderr]

    def _plain_build(self, root):
        commands = filter(None, [self.kind.first, self.kind.command])
        return all(self._call(words, root).returncode == 0 for words in commands)

    def truth(self):
        """What the program prints when it is built from nothing, without us; None if that fails."""
        if (state := self.editor.state) not in self._truths:
            shutil.rmtree(self.folder / "truth", ignore_errors=True)
            self.editor.write_all(root := self.folder / "truth/project")
            made = self._plain_build(root) and next(root.glob(self.kind.product))
            self._truths[state] = self._printed(str(made), root) if made else None
        return self._truths[state]

    def _expect(self, holds, kind, *details):
        if not holds:
            raise Fault(kind, "\n".join(map(str, [*self.history, *details])))

    def ask(self):
        """The verdict on the program, once it has been checked."""
        if not os.path.exists(self.product):
            return "missing", ""
        print(json.dumps([self.product, self.editor.variables]), file=self._asker.stdin, flush=True)
        state, refusal, why = json.loads(self._asker.stdout.readline())
        self._expect(state != "crash", "crash", refusal)
        self.counts[state] += 1
        if state == "fresh" or not refusal:
            printed = self._printed(self.product, self.root)
            self._expect(printed == self.truth(), "false fresh", printed, self.truth())
        self._expect((state == "fresh") == (not refusal), "disagreement", state, refusal)
        # The sources may be back at those of an earlier build, which then needs no step.
        pending = why.get("steps") or why.get("build") not in (None, self._last_build)
        self._expect(state != "stale" or pending, "disagreement", "why sees nothing", refusal)
        return state, refusal

    def build(self):
        self.history.append("build")
        self.counts["builds"] += 1
        words = ["build", "--json"] if self.kind.is_driven else ["run", "--", *self.kind.command]
        done, truth = self._buildkit(*words), self.truth()
        said = done.stdout + done.stderr
        self._expect("buildkit/__main__" not in said, "crash", said)
        self._expect((done.returncode == 0) == bool(truth), "wrong status", said)
        if truth is None:
            return False
        if self.kind.is_driven:
            result = json.loads(done.stdout)
            made, self._last_build = result["artifacts"], result["build"]
            self.product = next(each["path"] for each in made if each["target"] == "app")
        else:
            self.product = str(next(self.root.glob(self.kind.product)))
        printed = self._printed(self.product, self.root)
        self._expect(printed == truth, "wrong program", printed, truth, said)
        return True

    def _start(self):
        """Some trees were built before buildkit came."""
        if not self.kind.is_driven and self.random.random() < 0.3:
            self._expect(self._plain_build(self.root), "broken project")
            self.history += ["plain build", self.editor.change_a_digit()]
        elif self.kind.first and not self.kind.is_driven:
            done = self._buildkit("run", "--", *self.kind.first)
            self._expect(done.returncode == 0, "wrong status", done.stderr)
        self._expect(self.build(), "broken project")

    def _edit(self, edit):
        self.history.append(edit())
        self.counts["edits"] += 1
        return self.ask()

    def run(self, edits):
        argv = [self.python, "-P", Path(__file__).with_name("asker.py")]
        options = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
        options |= {"cwd": self.root, "env": self._environment(self.root)}
        with subprocess.Popen(argv, **options) as self._asker:
            self._edit_and_build(edits)

    def _edit_and_build(self, edits):
        self._start()
        while self.counts["edits"] < edits:
            for _ in range(self.random.choice((1, 1, 2, 3))):
                self._edit(self.editor.edit_anything)
            if not self.kind.is_driven and self.random.random() < 0.1:
                self._call(self.kind.command, self.root)
                self.history.append("plain build")
                self.ask()
            if self.build():
                is_edited = self.random.random() < 0.4
                state, why = (
                    self._edit(self.editor.edit_what_is_unread) if is_edited else self.ask()
                )
                self._expect(state == "fresh", "not fresh", why)


def main():
    parser = argparse.ArgumentParser(description=__doc__.partition("\n")[0])
    parser.add_argument("kinds", nargs="*", default=list(KINDS), metavar="KIND")
    parser.add_argument("--edits", type=int, default=25, help="for each seed")
    parser.add_argument("--seeds", type=int, default=1)
    parser.add_argument("--first-seed", type=int, default=0)
    parser.add_argument("--python", default=sys.executable, help="that has the buildkit to judge")
    options = parser.parse_args()
    total, faults = Counter(), Counter()
    for seed in range(options.first_seed, options.first_seed + options.seeds):
        for kind in options.kinds:
            folder = tempfile.mkdtemp(prefix="oracle-")
            trial = Trial(kind, seed, folder, options.python)
            try:
                trial.run(options.edits)
                shutil.rmtree(folder)
            except Fault as fault:
                faults[fault.args[0]] += 1
                print(f"{fault.args[0].upper()} in {folder}: {fault.args[1]}")
            total += trial.counts
            print(f"{kind}, seed {seed}: {dict(trial.counts)}", flush=True)
    print(f"in all: {dict(total)}; faults: {dict(faults) or 'none'}")
    return bool(faults)


if __name__ == "__main__":
    sys.exit(main())
