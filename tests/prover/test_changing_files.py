"""Files that change while they are mapped, and pipes that never end."""

import os
import resource
import shutil
import signal
import struct
import subprocess
import sys

import pytest

import prover
from tests.prover.support import BLS_CHAIN, CUBECHAIN, cli, refusal, run

KEY, WITNESS, R1CS = (BLS_CHAIN / name for name in ("circuit.zkey", "witness.wtns", "circuit.r1cs"))


@pytest.fixture
def live(tmp_path):
    return shutil.copyfile(KEY, tmp_path / "live.zkey")


@pytest.mark.parametrize("damage", ["truncate", "garbage"])
def test_a_key_written_to_gives_a_valid_proof_or_names_the_file(backend, live, damage):
    key, size = prover.ProvingKey.load(live, backend=backend), live.stat().st_size
    with live.open("r+b") as file:
        file.truncate(100) if damage == "truncate" else file.write(b"\xfe" * size)
    if backend == "cuda":  # All of it is on the device.
        assert key.verify(key.prove(WITNESS))
        return
    for _ in range(2):
        with pytest.raises(prover.BadInputError, match=r"live\.zkey\n.*overwritten"):
            key.prove(WITNESS)
    shutil.copyfile(KEY, live)
    assert key.verify(prover.ProvingKey.load(live, backend=backend).prove(WITNESS))


@pytest.mark.gpu
def test_a_streamed_key_that_is_truncated_names_the_file(live):
    budget = prover.ProvingKey.load(live, backend="cuda", expected_proofs=1).info()["device_bytes"]
    key = None
    while key is None or key.info()["resident_share"] > 0.9:
        budget = budget * 19 // 20
        key = prover.ProvingKey.load(live, backend="cuda", device_memory=budget)
    os.truncate(live, 0)
    with pytest.raises(prover.BadInputError, match=r"live\.zkey\n.*overwritten"):
        key.prove(WITNESS)


def test_a_key_renamed_over_and_an_r1cs_truncated_change_nothing(backend, live, tmp_path):
    r1cs = shutil.copyfile(R1CS, tmp_path / "live.r1cs")
    key = prover.ProvingKey.load(live, r1cs=r1cs, backend=backend)
    os.replace(shutil.copyfile(WITNESS, tmp_path / "next"), live)
    os.truncate(r1cs, 0)
    assert key.verify(key.prove(WITNESS))
    with pytest.raises(prover.RejectedError, match="breaks constraint"):
        key.prove(BLS_CHAIN / "bad_witness.wtns")


@pytest.mark.parametrize("flags", [(), ("-X", "faulthandler")])
def test_a_bus_error_of_the_programs_own_still_ends_it(live, flags):
    script = (
        "import mmap, os, resource, sys, prover\n"
        "resource.setrlimit(resource.RLIMIT_CORE, (0, 0))\n"
        f"key = prover.ProvingKey.load({str(KEY)!r}, backend='cpu')\n"
        "own = mmap.mmap(os.open(sys.argv[1], os.O_RDWR), 0)\n"
        "os.truncate(sys.argv[1], 0)\n"
        "own[5000]"
    )
    done = run(sys.executable, *flags, "-c", script, live, status=-signal.SIGBUS)
    assert ("Bus error" in done.stderr) == bool(flags)


def through_endless_pipe(command, head, *arguments):
    """Runs it with `head` and then zeros on its standard input, in little memory."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (256 << 20,) * 2)

    with subprocess.Popen(["cat", head, "/dev/zero"], stdout=subprocess.PIPE) as endless:
        options = {"stdin": endless.stdout, "preexec_fn": cap}
        return command("prove", *arguments, "--backend", "cpu", "--threads", 2, **options)


@pytest.mark.parametrize(
    ("head", "cause"),
    [
        (b"", "format that we do not know"),
        (b"zkey" + struct.pack("<II", 1, 10), "occurs twice"),
        (b"zkey" + struct.pack("<IIIQ", 1, 10, 1, 2**40), "over 4 GiB, the limit for pipes"),
        ((CUBECHAIN / "circuit.vk").read_bytes() + b"\xff" * 4, "over 4 GiB"),
    ],
    ids=["zeros", "magic", "huge section", "huge list"],
)
def test_an_endless_key_is_refused_at_its_first_wrong_bytes(head, cause, file, outputs):
    error = through_endless_pipe(refusal, file(head), "/dev/stdin", WITNESS, *outputs)
    assert cause in error


def test_a_pipe_is_read_only_as_far_as_its_file_goes(file, outputs):
    through_endless_pipe(cli, KEY, "/dev/stdin", WITNESS, *outputs)
    with_r1cs = (KEY, WITNESS, *outputs, "--r1cs", "/dev/stdin")
    through_endless_pipe(cli, R1CS, *with_r1cs)
    assert "not a circuit" in through_endless_pipe(refusal, file(b"y\n"), *with_r1cs)
