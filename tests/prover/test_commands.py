"""The commands on good input, and what they do to files."""

import filecmp
import os
import resource
import shutil
import signal
import subprocess
import sys
import time

import pytest

import prover
from tests.prover.support import (
    BLS_CHAIN,
    CHAIN,
    CUBECHAIN,
    FIXTURES,
    MULTIPLY,
    ROOT,
    cli,
    cli_json,
    read_json,
    refusal,
    run,
)

KEY, WITNESS = CHAIN / "circuit.zkey", CHAIN / "witness.wtns"
NO_GPU = {"CUDA_VISIBLE_DEVICES": ""}


def test_prove_then_verify(backend, outputs):
    proof, public = outputs
    result = cli_json("prove", KEY, WITNESS, proof, public, "--backend", backend)
    assert (result["backend"], result["fingerprint"]) == (backend, prover.fingerprint())
    assert result["timings"]["total"] > 0 and result["timings"]["load"] > 0
    assert read_json(public) == read_json(CHAIN / "public.json")
    for key in (KEY, CHAIN / "verification_key.json"):
        assert cli_json("verify", key, public, proof)["valid"] is True

    first = proof.read_text()
    assert "total" in cli("prove", KEY, WITNESS, *outputs, "--timings", "--threads", 1).stdout
    assert proof.read_text() != first, "each proof has its own blinding"


def test_a_proof_of_other_values_is_invalid(tmp_path):
    (tmp_path / "public.json").write_text('["34"]')
    arguments = MULTIPLY / "circuit.zkey", tmp_path / "public.json", MULTIPLY / "proof.json"
    result = cli_json("verify", *arguments, status=1)
    assert result["valid"] is False and set(result["error"]) == {"subject", "cause", "fix"}


def test_several_witnesses_give_a_list_of_proofs(outputs):
    cli("prove", KEY, WITNESS, *outputs, "--also", WITNESS)
    assert len(read_json(outputs[0])) == 2
    assert cli("verify", KEY, outputs[1], outputs[0]).stdout == "valid: all 2 proofs\n"


@pytest.mark.parametrize("folder", [CHAIN, BLS_CHAIN], ids=lambda folder: folder.name)
def test_a_bad_witness_gives_a_cause_and_no_file(backend, folder, outputs, tmp_path):
    arguments = folder / "circuit.zkey", folder / "bad_witness.wtns", *outputs
    assert "bad_witness.wtns" in refusal("prove", *arguments, "--backend", backend, status=1)
    assert not list(tmp_path.iterdir())


def test_info():
    info = cli_json("info")
    assert info == prover.info() and info["fingerprint"] == prover.fingerprint()
    assert os.path.isfile(info["library"]) and "cpu" in info["backends"]
    assert info["library"] in cli("info").stdout


def test_with_no_gpu_auto_says_why_and_cuda_is_an_error(outputs):
    assert "CUDA" in refusal(
        "prove", KEY, WITNESS, *outputs, "--backend", "cuda", status=1, env=NO_GPU
    )
    assert not outputs[0].exists()
    reason = cli_json("info", env=NO_GPU)["auto"]["reason"]
    assert f"backend: cpu ({reason})" in cli("prove", KEY, WITNESS, *outputs, env=NO_GPU).stderr


def test_a_failed_write_leaves_the_old_files_whole(outputs, tmp_path):
    for path in outputs:
        path.write_text("old")

    def full_disk():
        resource.setrlimit(resource.RLIMIT_FSIZE, (400, 400))

    error = refusal("prove", KEY, WITNESS, *outputs, status=1, preexec_fn=full_disk)
    assert "writing failed" in error
    assert [path.read_text() for path in tmp_path.iterdir()] == ["old", "old"]


def test_outputs_never_replace_inputs(outputs, tmp_path):
    copy = tmp_path / "copy.wtns"
    copy.write_bytes(WITNESS.read_bytes())
    assert "named twice" in refusal("prove", KEY, copy, copy, outputs[1])
    assert "named twice" in refusal("prove", KEY, copy, outputs[0], outputs[0])
    assert "holds a witness" in refusal("prove", KEY, WITNESS, copy, outputs[1])
    assert "folder" in refusal("prove", KEY, copy, tmp_path / "no" / "proof.json", outputs[1])
    assert copy.read_bytes() == WITNESS.read_bytes()


def test_a_bellman_key_is_not_overwritten(tmp_path):
    key = shutil.copy(CUBECHAIN / "circuit.params", tmp_path)
    said = refusal("setup", key, "--size", 4)
    assert "overwritten" in said and "or pass --force" in said
    assert filecmp.cmp(key, CUBECHAIN / "circuit.params", shallow=False)


def test_standard_output_takes_both_results_wherever_it_leads(tmp_path):
    log = tmp_path / "log"
    log.write_text("earlier\n")
    command = [sys.executable, "-m", "prover", "prove", KEY, WITNESS, *["/dev/stdout"] * 2]
    run("sh", "-c", '"$@" >> "$0"', log, *command)
    assert log.read_text().startswith('earlier\n{\n "pi_a"')
    assert (CHAIN / "public.json").read_text() in log.read_text()


def test_a_result_that_cannot_be_printed_is_an_error():
    command = [sys.executable, "-um", "prover", "export-vk", KEY]
    assert "No space left" in run("sh", "-c", '"$@" > /dev/full', "sh", *command, status=1).stderr


def test_links_pipes_modes_and_odd_names(tmp_path):
    real, link = tmp_path / "pré uve\udcff.json", tmp_path / "link.json"
    real.touch(0o600)
    link.symlink_to(real)
    with subprocess.Popen(["cat", WITNESS], stdout=subprocess.PIPE) as cat:
        done = cli("prove", KEY, "/dev/stdin", link, "/dev/stdout", stdin=cat.stdout)
    assert done.stdout == (CHAIN / "public.json").read_text()
    assert link.is_symlink() and real.stat().st_mode & 0o777 == 0o600
    cli("verify", KEY, CHAIN / "public.json", real)
    assert "\x1b" not in refusal("verify", KEY, tmp_path / "\x1b[2J.json", real)


def test_a_trusted_verification_key(outputs):
    other = FIXTURES / "bn254-nopublic" / "verification_key.json"
    refusal("prove", KEY, WITNESS, *outputs, "--vk", other, status=1)
    assert not outputs[0].exists()
    cli("prove", KEY, WITNESS, *outputs, "--vk", CHAIN / "verification_key.json")


def test_setup_warns_repeats_by_seed_and_keeps_old_keys(tmp_path):
    def made(name, *options):
        done = cli("setup", tmp_path / name, "--r1cs", MULTIPLY / "circuit.r1cs", *options)
        assert "testing only" in done.stderr
        return (tmp_path / name).read_bytes()

    assert made("a.zkey", "--seed", 5) == made("b.zkey", "--seed", 5)
    assert "overwritten" in refusal("setup", tmp_path / "a.zkey", "--size", 4)
    assert made("a.zkey", "--force") != made("c.zkey")
    cli("setup", tmp_path / "d.zkey", status=2)


def test_setup_of_the_porep_shape(tmp_path, outputs):
    key, witness, r1cs = (tmp_path / name for name in ("k.params", "w.wtns", "c.r1cs"))
    files = ["--witness-out", witness, "--r1cs-out", r1cs]
    result = cli_json("setup", key, "--shape", "porep", "--size", "2^10", *files)
    assert (result["format"], result["public"], result["domain"]) == ("bellman", 327, 1024)
    cli("prove", key, witness, *outputs, "--r1cs", r1cs)


def test_ctrl_c_stops_native_work_and_leaves_no_file(tmp_path):
    command = [sys.executable, "-m", "prover", "setup", tmp_path / "k.zkey", "--size", "21"]
    with subprocess.Popen([*command, "--backend", "cpu"], cwd=ROOT, stderr=-1) as process:
        while len(os.listdir(f"/proc/{process.pid}/task")) < 2 and process.poll() is None:
            time.sleep(0.02)
        time.sleep(0.3)
        process.send_signal(signal.SIGINT)
        assert process.communicate()[1] == b"interrupted\n"
    assert process.returncode == 130 and not list(tmp_path.iterdir())


def test_bench(backend, tmp_path):
    options = ["--size", "6,8", "--runs", 2, "--backend", backend]
    result = cli_json("bench", *options)
    assert result["fingerprint"] == prover.fingerprint()
    assert (result["card"] is None) == (backend == "cpu")
    assert len({(row["work"], row["curve"], row["log_size"]) for row in result["results"]}) == 16
    for row in result["results"]:
        assert row["backend"] == backend and row["min_ms"] <= row["median_ms"] <= row["max_ms"]
        assert row.get("domain", 2 ** row["log_size"]) == 2 ** row["log_size"]
    if backend == "cuda":
        assert {row["allocations"] for row in result["results"] if row["work"] == "proof"} == {0}

    porep = ["--shape", "porep", "--size", 10, "--batch", 3, "--pageable", "--dense-share", 0.09]
    table = cli("bench", "proof", *porep, "--runs", 1, "--backend", backend).stdout
    assert all(word in table for word in ("bls12-381", "2^10", "batch_of_3=", "pageable="))
    assert max(map(len, table.splitlines())) <= 80


def test_bench_plot(tmp_path):
    pytest.importorskip("matplotlib")
    options = ["--size", "4 6", "--scalars", "16-bit", "--no-precompute", "--curve", "bn128"]
    cli("bench", "msm", "ntt", *options, "--plot", tmp_path / "plot.svg")
    assert "msm, bn254" in (tmp_path / "plot.svg").read_text()
    assert ".png" in refusal("bench", "--plot", tmp_path / "plot.docx")
