"""Several proofs in one command, and the commands that read their files."""

import json
import os
import shutil

import pytest

from tests.prover.support import CHAIN, CUBECHAIN, MULTIPLY, cli, cli_json, read_json, refusal

KEY, VK = MULTIPLY / "circuit.zkey", MULTIPLY / "verification_key.json"


def test_bad_witnesses_are_named_and_the_good_proofs_kept(outputs, file):
    good, bad = CHAIN / "witness.wtns", CHAIN / "bad_witness.wtns"
    others = [good, "absent.wtns", good, bad, file(b"")]
    arguments = [CHAIN / "circuit.zkey", MULTIPLY / "witness.wtns", *outputs]
    arguments += [part for each in others for part in ("--also", each)]
    done = cli("prove", *arguments, "--keep-going", "--json", status=1)
    result = json.loads(done.stdout)
    assert [each["index"] for each in result["failures"]] == [0, 2, 4, 5]
    assert result["count"] == 2 and result["error"]["subject"] == "4 of 6 witnesses"
    assert all(f"error: {name}" in done.stderr for name in (arguments[1], "absent.wtns", bad))
    assert cli_json("verify", CHAIN / "circuit.zkey", *outputs[::-1])["count"] == 2

    before = outputs[0].read_bytes()
    assert "--keep-going" in refusal("prove", arguments[0], good, *outputs, "--also", bad, status=1)
    error = refusal("prove", arguments[0], bad, *outputs, "--also", bad, "--keep-going", status=1)
    assert "nothing was written" in error and outputs[0].read_bytes() == before


def test_a_folder_of_inputs_gives_files_that_snarkjs_reads(multiply, snarkjs, tmp_path, outputs):
    folder = tmp_path / "inputs"
    folder.mkdir()
    for n in (1, 2, 10):
        (folder / f"{n}.json").write_text(json.dumps({"a": n, "b": 7}))
    (folder / "._1.json").write_bytes(b"\0\5\26\7")
    (folder / "notes.txt").write_text("not an input")
    cli("prove", KEY, folder, *outputs, "--generator", multiply)
    assert read_json(outputs[1]) == [["7"], ["14"], ["70"]]

    (folder / "3.json").write_text('{"a": 3}')
    refusal("prove", KEY, folder, folder, folder, "--generator", multiply)
    assert sorted(path.name for path in folder.glob("*.proof.json")) == [
        "1.proof.json",
        "2.proof.json",
    ]
    error = refusal("prove", KEY, folder, folder, folder, "--generator", multiply, "--keep-going")
    assert "3.json\n" in error and "lacks b" in error and "1 of 4" in error
    proof, public = (read_json(folder / f"10.{name}.json") for name in ("proof", "public"))
    assert public == ["70"] and snarkjs("verify", read_json(VK), public, proof)
    assert cli_json("verify", VK, folder, folder)["count"] == 3
    calls = cli_json("calldata", folder, folder)["proofs"]
    assert [int(each["public"][0], 16) for each in calls] == [7, 14, 70]
    (folder / "2.public.json").write_text('["15"]')
    assert "2.proof.json" in refusal("verify", VK, folder, folder, status=1)


def test_one_input_may_go_to_folders_too(multiply, tmp_path):
    arguments = "prove", KEY, MULTIPLY / "input.json", f"{tmp_path}/proofs/", f"{tmp_path}/values/"
    assert "give the file inside it" in refusal(*arguments, "--generator", multiply.parent)
    assert cli_json(*arguments, "--generator", multiply)["count"] == 1
    assert read_json(tmp_path / "values" / "input.public.json") == ["33"]
    assert cli_json("verify", VK, tmp_path / "values", tmp_path / "proofs")["valid"]


def test_folders_that_cannot_serve(tmp_path, outputs):
    witness = MULTIPLY / "witness.wtns"
    assert "no .json or .wtns file" in refusal("prove", KEY, tmp_path, *outputs)
    assert "NAME.proof.json" in refusal("verify", VK, tmp_path, tmp_path)
    batch = "prove", KEY, witness, "--also", witness
    assert "two folders" in refusal(*batch, tmp_path, outputs[1])
    assert "named twice" in refusal(*batch, tmp_path, tmp_path)


def test_a_folder_of_bellman_proofs(tmp_path):
    for name in "ab":
        shutil.copy(CUBECHAIN / "witness.wtns", tmp_path / f"{name}.wtns")
    key, out = CUBECHAIN / "circuit.params", f"{tmp_path}/new/"
    cli("prove", key, tmp_path, out, out, "--r1cs", CUBECHAIN / "circuit.r1cs")
    assert os.path.getsize(f"{out}b.proof.bin") == 192
    assert cli_json("verify", key, out, out)["count"] == 2


def test_calldata_has_a_line_for_each_proof(outputs, file):
    cli("prove", KEY, file([1, 6, 2, 3], "a"), *outputs, "--also", file([1, 35, 5, 7], "b"))
    lines = cli("calldata", *outputs[::-1]).stdout.splitlines()
    for line, proof, public in zip(lines, *map(read_json, outputs), strict=True):
        assert line == cli("calldata", file(public, "public"), file(proof, "proof")).stdout.strip()


@pytest.mark.parametrize("padding", [b"\0" * 9, b"\0" * 4000 + b"\n"])
def test_json_padded_with_nul(padding, file):
    public, proof = (
        file((MULTIPLY / name).read_bytes() + padding, name)
        for name in ("public.json", "proof.json")
    )
    cli("verify", VK, public, proof)
    assert "a NUL byte" in refusal("verify", VK, file(b'["33"]\0left over'), proof)
