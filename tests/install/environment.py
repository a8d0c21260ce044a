"""A new user's virtual environment."""

import json
import shutil
import sys

from tests.prover.support import CHAIN, run

AWKWARD = "Zoë's café 中"
_EXAMPLE = ("circuit.zkey", "witness.wtns", "verification_key.json")
PROVE = ("prover", "prove", "circuit.zkey", "witness.wtns", "proof.json", "public.json")


class Environment:
    """Its commands run in `folder`, which holds an example circuit."""

    def __init__(self, folder, variables, python=sys.executable):
        self.folder, self.variables, self.venv = folder, dict(variables), folder / "venv"
        run(python, "-m", "venv", "--without-pip", self.venv)
        for name in _EXAMPLE:
            shutil.copy(CHAIN / name, folder)

    def pip(self, *arguments):
        pip = [sys.executable, "-m", "pip", "--python", self.venv / "bin/python"]
        if (self.venv / "bin/pip3").exists():
            pip = [self.venv / "bin/python", "-m", "pip"]
        return run(*pip, *arguments, env=self.variables, cwd=self.folder)

    def run(self, program, *arguments, env=None, **options):
        options = {"cwd": self.folder, "env": self.variables | (env or {}), **options}
        return run(self.venv / "bin" / program, *arguments, **options)

    def prove(self, **options):
        """Proves and verifies the example, and returns what proving said."""
        said = self.run(*PROVE, **options).stderr
        verify = "verify", "verification_key.json", "public.json", "proof.json"
        assert self.run("prover", *verify, **options).stdout == "valid\n"
        return said

    def info(self):
        return json.loads(self.run("prover", "info", "--json").stdout)

    @property
    def package(self):
        (found,) = self.venv.glob("lib/*/site-packages/prover")
        return found
