"""A copy of this checkout's sources, to edit or to install."""

import os
import shutil
import sys

from tests.prover.support import CHAIN, ROOT, run

SHOW = "import prover; print(prover.fingerprint())"
PROVE = ("prove", CHAIN / "circuit.zkey", CHAIN / "witness.wtns", "proof.json", "public.json")
# The same setting as tests/run.sh's, so that a copy finds every unit in the store.
DEFINES = ["-D", "GROTH16_WERROR=ON"] if os.environ.get("CI") == "true" else []


class Checkout:
    def __init__(self, root):
        self.root = root
        ignore = shutil.ignore_patterns("__pycache__", "target")
        for name in ("buildkit", "prover", "csrc", ".ci"):
            shutil.copytree(ROOT / name, root / name, ignore=ignore)
        for name in ("pyproject.toml", "README.md", "LICENSE", ".gitignore"):
            shutil.copy(ROOT / name, root)

    @staticmethod
    def environment(root):
        """Imports from `root`, where an editable install's hook would serve the original."""
        (root / "sitecustomize.py").write_text(
            "import sys\n"
            "sys.meta_path[:] = [each for each in sys.meta_path if 'skbc' not in each.__module__]\n"
        )
        return {"PYTHONPATH": str(root)}

    def python(self, *arguments, env=None, **options):
        env = {**self.environment(self.root), **(env or {})}
        return run(sys.executable, *arguments, cwd=self.root, env=env, **options)

    def import_error(self, **options):
        code = "import buildkit\ntry: import prover\nexcept buildkit.StaleBuildError as e: print(e)"
        return self.python("-c", code, **options).stdout


def flip_one_byte(path):
    """Changes a letter of the opening comment, keeping the size and the date. Undoes itself."""
    before, data = path.stat(), bytearray(path.read_bytes())
    assert data.startswith(b"// ") and chr(data[3]).isalpha()
    data[3] ^= 0x20
    path.write_bytes(data)
    os.utime(path, ns=(before.st_atime_ns, before.st_mtime_ns))
