"""The import assertion, on copies of this checkout."""

import os
import re
import subprocess
import sys

import pytest

import prover
from tests.prover.checkout import DEFINES, PROVE, SHOW, Checkout, flip_one_byte
from tests.prover.support import cli, refusal, run


@pytest.fixture
def copy(tmp_path):
    if not prover.info()["cuda_compiled"]:
        pytest.skip("no CUDA was compiled, so no .cuh is an input")
    copy = Checkout(tmp_path)
    copy.python("-m", "buildkit", "build", *DEFINES)
    return copy


REPORT = """…
error[stale]: …/libgroth16.so
  csrc/field/carry.cuh changed
    csrc/groth16/quotient_kernels.cu: stale (csrc/field/carry.cuh changed)
    csrc/msm/sort.cu: stale (csrc/field/carry.cuh changed)
    …
  fix: buildkit build
…"""


def test_one_byte_of_a_cuh(copy, tmp_path):
    fingerprint = copy.python("-c", SHOW).stdout.strip()
    assert len(fingerprint) == 64
    copy.python("-m", "buildkit", "doctor")

    flip_one_byte(tmp_path / "csrc/field/carry.cuh")
    error = copy.import_error()
    assert "carry.cuh" in error and "buildkit build" in error
    report = copy.python("-m", "buildkit", "doctor", status=1).stdout
    pattern = "(?s)" + ".*".join(map(re.escape, REPORT.split("…")))
    assert re.fullmatch(pattern, report.replace(" -DGROTH16_WERROR=ON", "")), report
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
    serve = [sys.executable, "-m", "prover", "serve", "--keys", ".", "--listen", "127.0.0.1:0"]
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
