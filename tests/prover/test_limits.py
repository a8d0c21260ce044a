"""The limits in docs/reference/prover-files.md, under caps on memory and processor time."""

import os
import resource
import struct
import subprocess

import pytest

from tests.prover import circuits
from tests.prover.circuits import edited
from tests.prover.reference import BLS12_381, BN254
from tests.prover.support import BLS_CHAIN, FIXTURES, MULTIPLY, cli, refusal

KEY, WITNESS, R1CS = (MULTIPLY / name for name in ("circuit.zkey", "witness.wtns", "circuit.r1cs"))
VK, PROOF, PUBLIC = (MULTIPLY / f"{name}.json" for name in ("verification_key", "proof", "public"))
ON_CPU = ("--backend", "cpu", "--threads", 2)
HUGE = 2**27


def capped(mebibytes=256, seconds=5):
    """Options for a command. Processor time, unlike the clock's, is the same on a busy machine."""

    def cap():
        resource.setrlimit(resource.RLIMIT_DATA, (mebibytes << 20,) * 2)
        resource.setrlimit(resource.RLIMIT_CPU, (seconds,) * 2)

    return {"preexec_fn": cap}


def padded(path, size):
    os.truncate(path, size)
    return path


@pytest.mark.parametrize(("section", "at"), [(2, 72), (2, 76), (2, 80), (4, 0), (4, 8), (4, 12)])
def test_a_huge_count_in_a_zkey_allocates_nothing(section, at, file, outputs):
    key = file(edited(KEY, section, at, struct.pack("<I", HUGE)))
    refusal("prove", key, WITNESS, *outputs, *ON_CPU, **capped())


def test_a_huge_count_in_another_file_allocates_nothing(file, outputs):
    def refused(*arguments):
        assert "cut short" in refusal("prove", *arguments, *outputs, *ON_CPU, **capped())

    refused(KEY, file(edited(WITNESS, 1, 36, struct.pack("<I", HUGE))))
    for section, at in [(1, 36), (1, 60), (2, 0)]:  # Wires, constraints and terms.
        r1cs = file(edited(R1CS, section, at, struct.pack("<I", HUGE)))
        refused(KEY, WITNESS, "--r1cs", r1cs)
    params = (FIXTURES / "bellman-multiply" / "circuit.params").read_bytes()
    for at in (864, 1060):  # The lists ic and h.
        refused(file(params[:at] + struct.pack(">I", HUGE - 1) + params[at + 4 :]), WITNESS)


def test_the_wrong_witness_is_refused_before_the_key_is_loaded(file, outputs):
    key = file(edited(KEY, 9, 0, b"\1" * 64), "unloadable.zkey")
    assert "not on the curve" in refusal("prove", key, WITNESS, *outputs, *ON_CPU)
    for witness, cause in [
        (circuits.wtns(BN254, [1, 2, 3]), "has 3 values"),
        (circuits.wtns(BLS12_381, [1, 2, 3, 4]), "bls12-381"),
        (circuits.wtns(BN254, [1, 2, BN254.r, 4]), "value 2 is not below"),
        (["1", "2", "3"], "has 3 values"),
        (["1", "2", "3", str(BN254.r)], "value 3 is not below"),
        (WITNESS.read_bytes()[:-1], "cut short"),
        (b"version https://git-lfs.github.com/spec/v1\n", "LFS"),
    ]:
        assert cause in refusal("prove", key, file(witness), *outputs, *ON_CPU)


def test_the_limits_on_rows_sections_and_digits(file, outputs):
    def cause(key, witness):
        return refusal("prove", file(key, "key"), file(witness), *outputs, *ON_CPU, **capped())

    key, witness = KEY.read_bytes(), WITNESS.read_bytes()
    assert "domain" in cause(edited(KEY, 2, 80, struct.pack("<I", 2**29)), witness)
    many = circuits.sections(witness) | dict.fromkeys(range(3, 1026), b"")
    assert "1025 sections" in cause(key, circuits.container(b"wtns", many))
    assert "value 3" in cause(key, ["1", "2", "3", "0" * 257])


def test_json_past_the_limit_is_refused_unread(file):
    public = padded(file(b"[1, "), 2**30 + 1)
    assert "over 1 GiB" in refusal("verify", VK, public, PROOF, **capped())


@pytest.mark.slow
def test_an_endless_pipe_is_read_only_up_to_the_limit(outputs):
    with subprocess.Popen(["yes", "[1,"], stdout=subprocess.PIPE) as endless:
        options = {"stdin": endless.stdout, **capped(mebibytes=1280, seconds=30)}
        assert "over 1 GiB" in refusal("prove", KEY, "/dev/stdin", *outputs, *ON_CPU, **options)


@pytest.mark.parametrize("endless", ["/dev/zero", "/dev/stdin"])
def test_an_endless_stream_is_refused_at_its_first_bytes(endless, outputs, script):
    for arguments in [
        ("prove", KEY, endless, *outputs, *ON_CPU),
        ("prove", KEY, endless, *outputs, *ON_CPU, "--generator", script("exit 1")),
        ("prove", KEY, MULTIPLY / "input.json", *outputs, *ON_CPU, "--generator", endless),
        ("verify", endless, PUBLIC, PROOF),
        ("verify", VK, endless, PROOF),
        ("verify", VK, PUBLIC, endless),
    ]:
        with subprocess.Popen(["yes"], stdout=subprocess.PIPE) as lines:
            assert "does not begin as" in refusal(*arguments, stdin=lines.stdout, **capped())


def test_a_large_json_witness_in_another_place_is_refused_unread(file, outputs):
    witness = padded(file(b'[\n "1",\n' + b' "0",\n' * 1000), 2**30)
    for arguments in [
        ("prove", witness, WITNESS, *outputs),
        ("verify", witness, PUBLIC, PROOF),
        ("verify", VK, PUBLIC, witness),
    ]:
        assert "a list of values" in refusal(*arguments, **capped())


@pytest.mark.slow
def test_a_json_witness_of_a_million_wires_fits_in_half_a_gibibyte(file, outputs):
    witness = file([str(2**250 + wire) for wire in range(2**20)])
    error = refusal("prove", KEY, witness, *outputs, *ON_CPU, **capped(mebibytes=512, seconds=20))
    assert f"has {2**20} values" in error


def test_json_that_outgrows_the_memory_is_a_clear_error(file):
    public = file(b"[" + b"[]," * 2**21 + b"[]]")
    assert "memory" in refusal("verify", VK, public, PROOF, status=1, **capped(64, seconds=20))


def past_4_gib(source, target):
    """The same file with 5 GiB more, as a hole, in a section that is never read."""
    data = source.read_bytes()
    parts = circuits.sections(data)
    parts.pop(10, None)
    with target.open("wb") as sparse:
        sparse.write(data[:8] + struct.pack("<IIQ", len(parts) + 1, 10, 5 * 2**30 + 1))
        sparse.seek(5 * 2**30 + 1, 1)
        sparse.write(circuits.container(b"", parts)[12:])
    return target


def test_sections_past_4_gib_are_read_in_bounded_memory(tmp_path, outputs):
    key, witness, r1cs = (
        past_4_gib(BLS_CHAIN / each.name, tmp_path / each.name) for each in (KEY, WITNESS, R1CS)
    )
    cli("prove", key, witness, *outputs, "--r1cs", r1cs, *ON_CPU, **capped())
    cli("verify", BLS_CHAIN / VK.name, outputs[1], outputs[0])


def test_too_little_host_memory_is_a_clear_error():
    assert "memory" in refusal("bench", "ntt", "--size", 24, *ON_CPU, status=1, **capped())
