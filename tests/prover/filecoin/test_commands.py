"""`prover filecoin prove` and `bench`, and the commands of docs/filecoin.md as they are written."""

import base64
import codecs
import json
import os
import re
import shlex
import sys

import pytest

from prover._filecoin import bench, reference
from prover._filecoin.jobs import Job
from tests.prover.support import ROOT, cli, cli_json, refusal, run

pytestmark = pytest.mark.slow

EXAMPLES = re.findall(r"```sh\n(.*?)```", (ROOT / "docs" / "filecoin.md").read_text(), re.DOTALL)


def wrapped_c1(sealed):
    return reference.read_case(sealed("porep")).vanilla_proofs[0]


def run_example(naming, folder):
    [code] = [each for each in EXAMPLES if naming in each]
    program = folder / "bin" / "prover"
    program.parent.mkdir(exist_ok=True)
    program.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m prover "$@"\n')
    program.chmod(0o755)
    env = {"PATH": f"{program.parent}:{os.environ['PATH']}", "params": str(folder)}
    cleanup = "trap 'kill $(jobs -p) 2>&- || true' EXIT\n"
    return run("timeout", 1200, "bash", "-euc", cleanup + code, cwd=folder, env=env).stdout


def test_the_manuals_daemon_and_benchmark(built, tmp_path):
    pytest.importorskip("grpc_health")
    assert "curio.sock" in run_example("prover serve", tmp_path)
    assert "accepted 3 of 192 bytes" in run_example("filecoin bench", tmp_path)


@pytest.mark.long
def test_the_manuals_proof_of_a_c1_file(sealed, tmp_path):
    """The key is ours, since bellperson takes many times as long to make one."""
    case = sealed("porep")
    job = Job(reference.read_case(case))
    bench.open_test_key(job, tmp_path, with_params=True, expected_proofs=1).close()
    (tmp_path / "c1.json").write_bytes(wrapped_c1(sealed))
    run_example("filecoin prove", tmp_path)
    assert reference.run(tmp_path, "verify", tmp_path / "proof.bin", case).returncode == 0
    (tmp_path / job.params_name).unlink()


def test_a_c1_file_is_read_bare_or_wrapped_and_a_mistake_is_named(sealed, file, tmp_path):
    wrapped, proof = wrapped_c1(sealed), tmp_path / "proof.bin"
    bare = base64.b64decode(json.loads(wrapped)["Phase1Out"])
    pretty = json.dumps(json.loads(wrapped), indent=2).replace("\n", "\r\n").encode()

    def said(c1, *options, **expected):
        words = "filecoin", "prove", file(c1, "c1.json"), proof, "--params", tmp_path, *options
        return refusal(*words, **expected)

    # Asking for the key shows that the file was read.
    for c1 in (wrapped, bare, codecs.BOM_UTF8 + pretty):
        assert ".params\n  cause: there is no such file" in said(c1)
    assert "not sealed as sector 1 of miner 7" in said(wrapped, "--miner", 7, status=1)
    assert "no SectorNum" in said(bare, "--miner", 1000)
    assert "c1.json\n  cause: it cannot be read as a C1 output's JSON: EOF" in said(bare[:-9])
    assert "Phase1Out: not base64" in said({"Phase1Out": "?"})
    assert "missing field `registered_proof`" in said({"pi_a": []})
    assert "it is empty" in said(b"")
    assert not proof.exists()


@pytest.mark.parametrize(
    ("kinds", "size"),
    [
        (["window-post"], "8M"),
        pytest.param(["winning-post"], "32G", marks=pytest.mark.long),
        pytest.param(["snap-deals", "window-post"], "2K", marks=pytest.mark.long),
    ],
    ids=str,
)
def test_bench_has_filecoin_accept_its_proofs(built, backend, kinds, size):
    options = *(f"--kind={kind}" for kind in kinds), "--sector-size", size, "--backend", backend
    result = cli_json("filecoin", "bench", *options, "--runs", 1, "--batch", 0)
    assert (list(result["kinds"]), result["backend"]) == (kinds, backend)
    for each in result["kinds"].values():
        assert (each["accepted"], each["proof_bytes"]) == (1, 192)
        assert 0 < sum(each["phases"].values()) <= each["median_ms"]


def test_bench_tries_the_users_own_keys_and_leaves_their_folder_alone(own_keys):
    params, vk = own_keys
    words = "filecoin", "bench", "--kind", "window-post", "--sector-size", "2K", "--runs", 1
    words += "--batch", 0, "--params", params.parent
    done = cli(*words)
    assert "filecoin-proofs-api accepted 1 of 192 bytes" in done.stdout
    assert f"{params} is not the Filecoin network's key" in done.stderr
    assert sorted(params.parent.iterdir()) == own_keys
    vk.unlink()
    assert f"{vk}\n  cause: there is no such file" in refusal(*words)
