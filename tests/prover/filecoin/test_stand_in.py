"""Stock bellperson 0.26 and 0.27 prove through the stand-in for supraseal-c2."""

import json
import re
import shutil
import tomllib

import pytest

from tests.prover import circuits
from tests.prover.support import CUBECHAIN, ROOT, buildkit_cli, read_json, require, run

pytestmark = pytest.mark.slow

PARAMS = CUBECHAIN / "circuit.params"


@pytest.fixture(scope="module")
def caller(tmp_path_factory):
    target, env = tmp_path_factory.mktemp("target"), {}
    if not shutil.which("buildkit"):
        env["GROTH16_CUDA_LIB"] = buildkit_cli("path", "groth16_cuda").stdout.strip()
    cargo = [require("cargo"), "build", "--release", "--locked", "-p", "bellperson-caller"]
    where = ["--manifest-path", "csrc/filecoin/Cargo.toml", "--target-dir", target]
    buildkit_cli("run", "--", *cargo, *where, env=env)
    return target / "release" / "bellperson-caller"


def circuit(witness):
    inputs, rows = circuits.read_r1cs(CUBECHAIN / "circuit.r1cs")
    return {
        "inputs": inputs,
        "wires": list(map(str, witness)),
        "rows": [[[[w, str(k)] for w, k in terms.items()] for terms in row] for row in rows],
        **{name: read_json(CUBECHAIN / "proof_rs.json")[name] for name in "rs"},
    }


@pytest.mark.parametrize("version", ["0.26", "0.27"])
def test_bellperson_gets_its_own_bytes_or_a_panic_with_the_cause(caller, version, file, tmp_path):
    witness, out = circuits.wtns_values(CUBECHAIN / "witness.wtns"), tmp_path / "proofs"
    good = file(circuit(witness), "good.json")
    run(caller, version, PARAMS, good, out)
    proofs = [out.read_bytes()[at : at + 192] for at in range(0, 4 * 192, 192)]
    assert proofs[0] == (CUBECHAIN / "proof.bin").read_bytes()
    assert len(set(proofs)) == 4

    bad = file(circuit([*witness[:-1], witness[-1] + 1]), "bad.json")
    assert "circuit 0 was not proved" in run(caller, version, PARAMS, bad, out, status=101).stderr
    assert "absent.params" in run(caller, version, "absent.params", good, out, status=101).stderr


def test_the_manuals_patch_takes_in_another_workspace(tmp_path):
    page = (ROOT / "docs" / "guides" / "bellperson.md").read_text()
    [patch] = re.findall(r"```toml\n(.*?)```", page, re.DOTALL)
    (tmp_path / "src").mkdir()
    (tmp_path / "src" / "lib.rs").touch()
    (tmp_path / "Cargo.toml").write_text(
        '[package]\nname = "user"\nedition = "2021"\n[dependencies]\n'
        'bellperson = { version = "0.27", features = ["cuda-supraseal"] }\n'
        + patch.replace("/path/to/this/checkout", str(ROOT))
    )
    run(require("cargo"), "generate-lockfile", cwd=tmp_path)
    locked = tomllib.loads((tmp_path / "Cargo.lock").read_text())["package"]
    versions = {each["name"]: each["version"] for each in locked}
    assert versions["supraseal-c2"] == "0.1.99"
    assert "groth16-cuda" in versions
    assert "sppark" not in versions


def test_doctor_names_the_copy_of_the_kernels_that_is_linked(caller):
    libraries = json.loads(buildkit_cli("doctor", caller, "--json").stdout)["libraries"]
    [kernels] = [each for each in libraries if each["path"].endswith("/libgroth16_cuda.a")]
    assert (kernels["state"], kernels["linked_into"]) == ("fresh", [str(caller)])
