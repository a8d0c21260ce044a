"""circom's native witness program. It needs GMP to build, so scripts say what it says."""

import resource
import sys

import pytest

import prover
from tests.prover.reference import BN254
from tests.prover.support import CHAIN, MULTIPLY, cli, cli_json, read_json, refusal

KEY, INPUT = MULTIPLY / "circuit.zkey", MULTIPLY / "input.json"
GOOD = f'cat "{MULTIPLY}/witness.wtns" >"$2"'
SECRET = "987654321987"
ABORT = "kill -ABRT $$"


def test_it_gets_plain_decimal_values(outputs, tmp_path):
    program = tmp_path / "my circuit"
    program.write_text(
        f"#!{sys.executable}\n"
        "import json, sys\n"
        "from tests.prover import circuits, reference\n"
        "a, b = (json.load(open(sys.argv[1]))[name][0] for name in 'ab')\n"
        "assert (a + b).isdigit()\n"
        "values = [1, int(a) * int(b) % reference.BN254.r, int(a), int(b)]\n"
        "open(sys.argv[2], 'wb').write(circuits.wtns(reference.BN254, values))\n"
    )
    (tmp_path / "in.json").write_text(f'\ufeff{{"a": "0x5", "b": "-{2**70}"}}')
    arguments = KEY, "in.json", *outputs, "--generator", program.name
    assert "cannot be run" in refusal("prove", *arguments, cwd=tmp_path)
    program.chmod(0o755)
    cli("prove", *arguments, cwd=tmp_path)
    assert read_json(outputs[1]) == [str(-5 * 2**70 % BN254.r)]


@pytest.mark.parametrize(
    ("body", "kind", "blamed", "words"),
    [
        (
            "echo 'Failed assert in template/function Check line 9. Followed trace of components:"
            f" main.check[2]'; {ABORT}",
            prover.RejectedError,
            "inputs",
            r"assertion failed in Check line 9, at main.check\[2\]",
        ),
        ("kill -FPE $$", prover.RejectedError, "inputs", "divided by zero"),
        (
            f"echo 'Not all inputs have been set. Only 1 out of 2' >&2; {ABORT}",
            prover.BadInputError,
            "inputs",
            "Only 1 out of 2",
        ),
        ("kill -ILL $$", prover.FaultError, "program", "SIGILL.*\n.*another CPU"),
        ("kill -SEGV $$", prover.FaultError, "program", "SIGSEGV"),
        ("sh -c 'kill -BUS $$'; exit $?", prover.FaultError, "program", "SIGBUS"),
        ("exit 3", prover.FaultError, "program", "exit status 3"),
        ("kill -KILL $$", prover.OutOfMemoryError, "program", "memory"),
        (f"echo std::bad_alloc >&2; {ABORT}", prover.OutOfMemoryError, "program", "memory"),
        (f"echo open: No such file >&2; {ABORT}", prover.BadInputError, "program", r"circuit\.dat"),
        (
            "echo 'x: error while loading shared libraries: libgmp.so.10: cannot open'; exit 127",
            prover.BadInputError,
            "program",
            "libgmp.so.10",
        ),
        ("yes | head -c 20000000", prover.BadInputError, "program", "wrote no witness"),
        ('printf wtns >"$2"', prover.BadInputError, "program", "cut short"),
        (f'cat "{CHAIN}/witness.wtns" >"$2"', prover.BadInputError, "program", "takes 4 wires"),
    ],
)
def test_a_failure_blames_the_right_thing_and_repeats_no_log(script, body, kind, blamed, words):
    program = script(f"echo logged {SECRET}; echo Invalid number: {SECRET} >&2; {body}")
    with pytest.raises(kind, match=words) as caught:
        prover.ProvingKey.load(KEY).prove(INPUT, generator=program)
    assert caught.value.subject == str(program if blamed == "program" else INPUT)
    assert SECRET not in str(caught.value)


@pytest.mark.parametrize(
    ("body", "words"),
    [("yes", "printed over 1 MiB"), ('yes >"$2"', r"wrote 10\d{5} bytes of witness")],
)
def test_endless_output_ends_at_the_limit(script, monkeypatch, body, words):
    monkeypatch.setattr("prover._circom.native_program._MAX_OUTPUT_BYTES", 1 << 20)
    program = script(body)
    with pytest.raises(prover.ProverError, match=words) as caught:
        prover.ProvingKey.load(KEY).prove(INPUT, generator=program)
    assert caught.value.subject == str(program)


def test_a_missing_input_is_named(circom, script, file):
    folder = circom(MULTIPLY / "circuit.circom", "--c").folder
    file((folder / "c_cpp" / "c.dat").read_bytes(), "c.dat")
    file((folder / "c.sym").read_bytes(), "c.sym")
    program = script(f"echo Not all inputs have been set >&2; {ABORT}", "c")
    for given, words in [({"a": 1}, "lacks b"), ({"a": [1, 2]}, "a takes 1 value, not 2")]:
        with pytest.raises(prover.BadInputError, match=words):
            prover.ProvingKey.load(KEY).prove(given, generator=program)
    file((folder / "c_cpp" / "c.dat").read_bytes()[:100], "c.dat")
    with pytest.raises(prover.BadInputError, match=r"c\.dat.*cut short"):
        prover.ProvingKey.load(KEY).prove(INPUT, generator=program)


def test_neither_it_nor_the_command_can_dump_core(script, outputs, tmp_path):
    ours = "grep core /proc/$PPID/limits"
    program = script(f'{{ ulimit -c; {ours}; }} >"{tmp_path}/limits"; {GOOD}')
    soft, hard = resource.getrlimit(resource.RLIMIT_CORE)
    resource.setrlimit(resource.RLIMIT_CORE, (hard, hard))
    try:
        prover.ProvingKey.load(KEY).prove(INPUT, generator=program)
        assert (tmp_path / "limits").read_text().startswith("0\n")
        assert resource.getrlimit(resource.RLIMIT_CORE) == (hard, hard)
        cli("prove", KEY, INPUT, *outputs, "--generator", program)
    finally:
        resource.setrlimit(resource.RLIMIT_CORE, (soft, hard))
    assert (tmp_path / "limits").read_text().split()[-3:] == ["0", "0", "bytes"]


def test_they_run_in_parallel_and_their_time_is_shown(script, outputs, tmp_path):
    (tmp_path / "started").mkdir()
    meet = "touch started/$$; until [ $(ls started | wc -l) = 3 ]; do sleep 0.05; done; sleep 0.2"
    arguments = (
        KEY,
        INPUT,
        *outputs,
        *["--also", INPUT] * 2,
        "--generator",
        script(f"{meet}; {GOOD}"),
    )
    result = cli_json("prove", *arguments, "--producers", 3, cwd=tmp_path, timeout=60)
    assert result["count"] == 3 and result["timings"]["witness"] >= 600
