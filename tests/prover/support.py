"""Where the fixtures are, and how tests run our commands."""

import json
import os
import shutil
import subprocess
import sys
import time
from dataclasses import dataclass
from pathlib import Path

import pytest

import prover

ROOT = Path(__file__).resolve().parents[2]
FIXTURES = ROOT / "tests" / "fixtures"
EXTRA = Path(os.environ.get("PROVER_TEST_FIXTURES", FIXTURES)).resolve()
NODE = Path(__file__).parent / "node"
NATIVE = Path(__file__).parent / "native"

MULTIPLY = FIXTURES / "bn254-multiply"
CHAIN = FIXTURES / "bn254-chain"
BLS_CHAIN = FIXTURES / "bls12381-chain"
CUBECHAIN = FIXTURES / "bellman-cubechain"
PATIENCE = 60  # Seconds after which a wait is a deadlock.
BLINDING = (0x1234567 << 200 | 89, 0x7654321 << 210 | 97)


@dataclass(frozen=True)
class Case:
    name: str
    key: Path
    witness: Path

    def beside(self, name):
        return self.witness.with_name(name)

    def load(self, **options):
        r1cs = self.beside("circuit.r1cs") if self.key.suffix == ".params" else None
        return prover.ProvingKey.load(self.key, r1cs=r1cs, **options)


def _cases(key_name, published):
    folders = {key.parent.name: key for at in (EXTRA, FIXTURES) for key in at.glob(f"*/{key_name}")}
    cases = [Case(name, key, key.with_name("witness.wtns")) for name, key in folders.items()]
    for key, witness in published:
        key = EXTRA / "public" / key
        if key.exists():
            cases.append(Case(f"{key.parent.name}-{key.stem}", key, key.parent / witness))
    return sorted(cases, key=lambda case: case.name)


ZKEYS = _cases(
    "circuit.zkey",
    [
        ("circom-compat/test.zkey", "derived/witness.wtns"),
        ("mopro/multiplier2_final.zkey", "derived/multiplier2.wtns"),
        ("mopro/multiplier2_bls_final.zkey", "derived/multiplier2_bls.wtns"),
        ("rapidsnark/circuit_final.zkey", "witness.wtns"),
        ("snarkjs/groth16/circuit.zkey", "witness.wtns"),
    ],
)
BELLMAN_KEYS = _cases(
    "circuit.params", [("wagyu-zcash-parameters/sapling-output.params", "derived/witness.wtns")]
)


def for_each(cases):
    return pytest.mark.parametrize("case", cases, ids=lambda case: case.name)


def only_with_extra(path):
    """Other people's files are not ours to ship: without them the test does not exist."""
    return lambda test: test if (EXTRA / path).exists() else None


def product(n):
    """A witness of the `multiply` circuits."""
    return [1, 7 * n, 7, n]


def read_json(path):
    return json.loads(Path(path).read_bytes())


def require(program):
    return shutil.which(program) or pytest.skip(f"{program} is not installed")


def run(*command, status=0, env=None, **options):
    """Runs a command and asserts its exit status (None: any), and that it shows no traceback."""
    path = os.pathsep.join(filter(None, [str(ROOT), os.environ.get("PYTHONPATH")]))
    done = subprocess.run(
        [str(part) for part in command],
        env={**os.environ, "PYTHONPATH": path, **(env or {})},
        capture_output=True,
        text=True,
        errors="replace",
        **options,
    )
    assert status in (None, done.returncode), f"exit {done.returncode}\n{done.stdout}{done.stderr}"
    assert "Traceback" not in done.stderr, done.stderr
    return done


def cli(*arguments, **options):
    return run(sys.executable, "-m", "prover", *arguments, **options)


def buildkit_cli(*arguments, **options):
    return run(sys.executable, "-m", "buildkit", *arguments, cwd=ROOT, **options)


def cli_json(*arguments, **options):
    return json.loads(cli(*arguments, "--json", **options).stdout)


def refusal(*arguments, status=2, **options):
    """The text of a command's error, which must have all three parts."""
    text = cli(*arguments, status=status, **options).stderr
    assert all(part in text for part in ("error: ", "\n  cause: ", "\n  fix:   ")), text
    return text


def wait_until(condition):
    deadline = time.monotonic() + PATIENCE
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def resident_bytes(pid="self"):
    return int(Path(f"/proc/{pid}/statm").read_text().split()[1]) * os.sysconf("SC_PAGE_SIZE")
