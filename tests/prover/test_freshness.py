"""The import assertion, on copies of this checkout."""

import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest

import prover
from tests.prover.support import CHAIN, ROOT, cli, refusal, require, run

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
        for name in ("pyproject.toml", "README.md", "LICENSE"):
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


@pytest.fixture
def copy(tmp_path):
    if not prover.info()["cuda_compiled"]:
        pytest.skip("no CUDA was compiled, so no .cuh is an input")
    copy = Checkout(tmp_path)
    copy.python("-m", "buildkit", "build", *DEFINES)
    return copy


def test_one_byte_of_a_cuh(copy, tmp_path):
    fingerprint = copy.python("-c", SHOW).stdout.strip()
    assert len(fingerprint) == 64
    copy.python("-m", "buildkit", "doctor")

    flip_one_byte(tmp_path / "csrc/field/carry.cuh")
    error = copy.import_error()
    assert "carry.cuh" in error and "buildkit build" in error
    assert "carry.cuh" in copy.python("-m", "buildkit", "doctor", status=1).stdout
    assert "Usage" in copy.python("-m", "prover", "--help").stdout
    assert "carry.cuh" in copy.python("-m", "prover", *PROVE, status=1).stderr
    assert not (tmp_path / "proof.json").exists()
    pinned = copy.python("-c", SHOW, env={"BUILDKIT_PIN": fingerprint})
    assert pinned.stdout.strip() == fingerprint

    flip_one_byte(tmp_path / "csrc/field/carry.cuh")
    assert copy.python("-c", SHOW).stdout.strip() == fingerprint
    copy.python("-m", "buildkit", "doctor")


def test_doctor_tells_when_the_daemon_is_older_than_the_tree(copy, tmp_path):
    pytest.importorskip("grpc_health")
    serve = [
        sys.executable,
        "-m",
        "prover",
        "serve",
        "--keys",
        ".",
        "--listen",
        "127.0.0.1:0",
    ]
    environment = {**os.environ, **copy.environment(tmp_path)}
    with subprocess.Popen(serve, cwd=tmp_path, env=environment, stdout=subprocess.PIPE) as daemon:
        try:
            assert daemon.stdout.readline().startswith(b"listening")
            doctor = "-m", "buildkit", "doctor", "--pid", daemon.pid
            copy.python(*doctor)
            flip_one_byte(tmp_path / "csrc/field/carry.cuh")
            assert "carry.cuh" in copy.python(*doctor, status=1).stdout
        finally:
            daemon.kill()


def test_import_and_help_never_compile(tmp_path):
    copy, empty = Checkout(tmp_path), {"BUILDKIT_STORE": str(tmp_path / "store")}
    copy.python("-c", "from prover import *", env=empty)
    commands = copy.python("-m", "prover", "--help", env=empty).stdout.partition("Commands:\n")[2]
    for line in commands.splitlines():
        assert "Example" in copy.python("-m", "prover", line.split()[0], "-h", env=empty).stdout
    assert commands and not (tmp_path / ".buildkit").exists()


def test_an_expected_fingerprint():
    code = "try: import prover\nexcept ImportError as error: print(error)"
    right, wrong = ({"PROVER_EXPECT_FINGERPRINT": f} for f in (prover.fingerprint(), "0" * 64))
    assert run(sys.executable, "-c", code, env=right).stdout == ""
    error = run(sys.executable, "-c", code, env=wrong).stdout
    assert prover.fingerprint() in error and "0" * 64 in error
    assert "0" * 64 in refusal("info", status=1, env=wrong)
    cli("--help", env=wrong)


def test_running_inside_another_checkout_warns(tmp_path):
    Checkout(tmp_path)
    assert (
        "not those in the current folder" in run(sys.executable, "-Pc", SHOW, cwd=tmp_path).stderr
    )


def without_nvcc(folder):
    """An environment with the same programs, less NVIDIA's."""
    folder.mkdir()
    for directory in reversed(os.environ["PATH"].split(os.pathsep)):
        for program in Path(directory).glob("*"):
            if not program.name.startswith("nv"):
                (folder / program.name).unlink(missing_ok=True)
                (folder / program.name).symlink_to(program)
    return {"PATH": str(folder), "CUDA_HOME": "", "CUDACXX": "", "PYTHONPATH": ""}


@pytest.mark.slow
def test_an_installed_wheel_with_no_nvcc_builds_for_the_cpu_on_first_use(tmp_path):
    require("g++")
    source, venv = Checkout(tmp_path / "source").root, tmp_path / "vénv x"
    options = {"env": without_nvcc(tmp_path / "bin"), "cwd": tmp_path}
    run(sys.executable, "-m", "venv", venv, **options)

    def installed(program, *arguments, **more):
        return run(venv / "bin" / program, *arguments, **options, **more)

    installed("pip", "install", source)
    assert "no CUDA" in installed("prover", *PROVE).stderr
    installed("prover", "verify", CHAIN / "verification_key.json", "public.json", "proof.json")
    assert "no CUDA was compiled" in installed("prover", "info").stdout
    info = json.loads(installed("prover", "info", "--json").stdout)
    assert (info["backends"], info["archs"]) == (["cpu"], [])
    assert "CUDA" in installed("prover", *PROVE, "--backend", "cuda", status=1).stderr

    # An upgrade builds again.
    flip_one_byte(source / "csrc/api/library.cpp")
    installed("pip", "install", "--force-reinstall", "--no-deps", source)
    assert installed("python", "-c", SHOW).stdout.strip() not in ("", info["fingerprint"])
    (options["cwd"],) = venv.glob("lib/*/site-packages/prover/csrc")
    assert "no CUDA" in installed("buildkit", "build").stdout.splitlines()[-1]


@pytest.mark.slow
def test_a_prebuilt_wheel_needs_no_compiler_and_refuses_another_library(tmp_path):
    source, site = Checkout(tmp_path / "source").root, tmp_path / "site"
    pip = [sys.executable, "-m", "pip"]
    # With no isolation it sees this environment's nvcc, and so finds every unit in the store.
    options = ["--no-build-isolation", f"-Ccmake.define.BUILDKIT_ARGS={' '.join(DEFINES)}"]
    environment = {"PROVER_PREBUILT": "1", "PYTHONPATH": "", "CXX": os.environ.get("CXX", "c++")}
    run(*pip, "wheel", "--no-deps", *options, source, cwd=tmp_path, env=environment)
    (wheel,) = tmp_path.glob("*-py3-none-linux_*.whl")
    run(*pip, "install", "--no-deps", "--target", site, wheel)

    bare = Checkout.environment(site) | {"PATH": "", "BUILDKIT_STORE": str(tmp_path / "store")}
    command = [sys.executable, "-m", "prover"]
    result = json.loads(run(*command, *PROVE, "--json", cwd=tmp_path, env=bare).stdout)
    assert len(result["fingerprint"]) == 64 and not (tmp_path / "store").exists()
    library = site / "prover/prebuilt/libgroth16.so"
    library.write_bytes(library.read_bytes() + b"\0")
    assert "not the library" in run(*command, "info", cwd=tmp_path, env=bare, status=1).stderr


@pytest.mark.gpu
@pytest.mark.slow
def test_a_build_with_no_image_for_this_gpu_names_both_architectures(tmp_path):
    present = prover.info()["devices"][0]["arch"]
    if present >= 120:
        pytest.skip("nvcc has no architecture too new for this GPU")
    copy = Checkout(tmp_path)
    copy.python("-m", "buildkit", "build", "groth16", "--arch", "120")
    error = copy.python("-m", "prover", *PROVE, "--backend", "cuda", status=1).stderr
    assert f"sm_{present}" in error and "sm_120" in error
    assert not (tmp_path / "proof.json").exists()
