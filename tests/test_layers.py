"""The import contracts in pyproject.toml, and what the paths that start often may load."""

import shutil
import subprocess
import sys
from pathlib import Path

import pytest

ROOT = Path(__file__).parents[1]
START_UP = (
    "buildkit.__main__",
    "buildkit.cli._known_build",
    "buildkit.api",
    "buildkit.compile.launcher",
    "buildkit.compile.execution",
    "buildkit.drivers.run.intercepted",
    "buildkit.drivers.run.rust_link",
    "buildkit.workflows.hook.verdict",
)


def python(folder, code):
    # An editable install's hook would serve the checkout in place of `folder`.
    code = (
        "import sys; sys.meta_path[:] = [f for f in sys.meta_path if 'skbc' not in f.__module__]\n"
        + code
    )
    return subprocess.run([sys.executable, "-Bc", code], cwd=folder, capture_output=True, text=True)


def contracts(folder):
    code = "from importlinter.cli import lint_imports; exit(lint_imports(no_cache=True))"
    return python(folder, code)


def third_party_at_start_up(folder):
    """These run in pip's isolated builds and in git hooks, where nothing else is installed."""
    code = f"import sys; before = set(sys.modules); import {', '.join(START_UP)}\n"
    done = python(folder, code + "print(*sys.modules.keys() - before)")
    assert done.returncode == 0, done.stderr
    loaded = {name.partition(".")[0] for name in done.stdout.split()}
    # Python 3.15 loads the second when an import fails, and does not list it.
    return loaded - sys.stdlib_module_names - {"buildkit", "_missing_stdlib_info"}


def test_the_contracts_hold():
    done = contracts(ROOT)
    assert done.returncode == 0 and "4 kept" in done.stdout, done.stdout + done.stderr


def test_start_up_needs_only_the_standard_library():
    assert third_party_at_start_up(ROOT) == set()


@pytest.fixture
def copy(tmp_path):
    for name in ("buildkit", "prover"):
        shutil.copytree(ROOT / name, tmp_path / name, ignore=shutil.ignore_patterns("__pycache__"))
    shutil.copy(ROOT / "pyproject.toml", tmp_path)
    return tmp_path


def append(path, text):
    path.write_text(path.read_text() + text + "\n")


def test_each_contract_can_fail(copy):
    append(copy / "buildkit/binary/ar.py", "def later():\n    from buildkit.store import units")
    append(copy / "prover/__main__.py", "from buildkit.base.errors import printable")
    append(copy / "buildkit/cli/gc.py", "import prover")
    append(copy / "buildkit/compile/context.py", "from buildkit.compile import runner")
    done = contracts(copy)
    assert done.returncode == 1 and "0 kept, 4 broken" in done.stdout, done.stdout + done.stderr
    assert "buildkit.binary.ar -> buildkit.store.units" in done.stdout


def test_click_at_start_up_is_seen(copy):
    append(copy / "buildkit/base/documents.py", "import click")
    assert "click" in third_party_at_start_up(copy)
