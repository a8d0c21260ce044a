"""Each way of installing ends in a proof."""

import shutil
import sys
import zipfile

import pytest

from tests.install.environment import PROVE
from tests.prover.checkout import DEFINES, SHOW, Checkout, flip_one_byte
from tests.prover.support import ROOT, run

pytestmark = pytest.mark.slow


@pytest.fixture
def sdist(source, tmp_path):
    code = "import sys, scikit_build_core.build as backend; backend.build_sdist(sys.argv[1])"
    run(sys.executable, "-c", code, tmp_path, cwd=source)
    (made,) = tmp_path.glob("*.tar.gz")
    return made


@pytest.fixture
def git_url(source):
    return f"git+{source.as_uri()}"


@pytest.mark.parametrize("way", ["wheel", "sdist", "git_url"])
def test_it_installs_with_no_compile_and_builds_on_first_use(way, empty, request):
    empty.pip("install", request.getfixturevalue(way))
    assert not list(empty.package.rglob("*.so"))
    assert "release: compiled" in empty.prove()
    assert "compiled" not in empty.prove().replace("no CUDA was compiled", "")


def test_what_the_wheel_holds(wheel):
    names = zipfile.ZipFile(wheel).namelist()
    (metadata,) = {name.partition("/")[0] for name in names} - {"buildkit", "prover"}
    assert {"buildkit/py.typed", "prover/py.typed", f"{metadata}/licenses/LICENSE"} < set(names)
    assert "License-Expression: MIT" in zipfile.Path(wheel, f"{metadata}/METADATA").read_text()
    assert not [name for name in names if "__pycache__" in name or "/target/" in name]


def test_with_no_nvcc_it_says_so_and_an_upgrade_builds_again(empty, wheel, source, tmp_path):
    empty.pip("install", wheel)
    assert "no CUDA" in empty.prove()
    assert "no CUDA was compiled" in empty.run("prover", "info").stdout
    info = empty.info()
    assert (info["backends"], info["archs"]) == (["cpu"], [])
    assert "CUDA" in empty.run(*PROVE, "--backend", "cuda", status=1).stderr

    newer = shutil.copytree(source, tmp_path / "newer")
    flip_one_byte(newer / "csrc/api/library.cpp")
    empty.pip("install", "--force-reinstall", "--no-deps", newer)
    assert empty.run("python", "-c", SHOW).stdout.strip() not in ("", info["fingerprint"])
    built = empty.run("buildkit", "build", cwd=empty.package / "csrc")
    assert "no CUDA" in built.stdout.splitlines()[-1]


def test_the_readmes_quickstart_with_only_a_host_compiler_and_the_cuda_extra(tmp_path, machine):
    script = "docs/examples/quickstart.sh"
    assert f"\n{script} " in (ROOT / "README.md").read_text()
    clone = Checkout(tmp_path / "a café").root
    for folder in ("docs", "tests/fixtures"):
        shutil.copytree(ROOT / folder, clone / folder)
    said = run(script, cwd=clone, env=machine | {"PYTHON": sys.executable}).stdout
    assert "\narchs        sm_" in said and said.endswith("\nvalid\n")
    assert list(clone.glob(".venv/lib/*/site-packages/nvidia/cu13/bin/nvcc"))


def test_a_prebuilt_wheel_needs_no_compiler_and_refuses_another_library(empty, source, tmp_path):
    # With the tests' own toolchain and store, it finds every unit compiled.
    run(
        *(
            sys.executable,
            "-m",
            "pip",
            "wheel",
            "--no-deps",
            shutil.copytree(source, tmp_path / "s"),
        ),
        f"-Ccmake.define.BUILDKIT_ARGS={' '.join(DEFINES)}",
        cwd=tmp_path,
        env={"PROVER_PREBUILT": "1", "PYTHONPATH": ""},
    )
    (prebuilt,) = tmp_path.glob("*-py3-none-linux_*.whl")
    empty.pip("install", prebuilt)
    empty.variables |= {"PATH": "", "BUILDKIT_STORE": str(tmp_path / "store")}
    empty.prove()
    assert not (tmp_path / "store").exists()

    (empty.folder / "proof.json").unlink()
    library = empty.package / "prebuilt/libgroth16.so"
    library.write_bytes(library.read_bytes() + b"\0")  # It would load, and report the same build.
    assert "not the library" in empty.run(*PROVE, status=1).stderr
    assert not (empty.folder / "proof.json").exists()
    code = "try: import prover\nexcept ImportError as error: print(error)"
    assert "not the library" in empty.run("python", "-c", code).stdout
