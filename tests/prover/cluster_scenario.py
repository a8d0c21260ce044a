"""Run by test_cluster.py in a process of its own, with a scratch folder as its argument."""

import fcntl
import os
import signal
import socket
import struct
import sys
from pathlib import Path

import pytest
import ray

import prover
from tests.prover import circuits
from tests.prover.reference import BN254, pack
from tests.prover.support import CUBECHAIN, MULTIPLY, cli, cli_json, wait_until

SET_INTERFACE_FLAGS, UP = 0x8914, 1


def a_killed_worker_loses_no_proof(folder):
    circuit, key = circuits.Squares(BN254, 2000), folder / "c.zkey"
    (folder / "c.r1cs").write_bytes(circuit.r1cs())
    cli("setup", key, "--r1cs", folder / "c.r1cs")
    witnesses = [
        circuit.witness(iter(range(2**250 + n, 2**251, 3**99)).__next__) for n in range(16)
    ]
    witnesses[9][1] += 1
    with prover.Cluster(key, workers=2) as cluster:
        before = [worker["pid"] for worker in cluster.info()]
        results = []
        for result in prover.prove_many(cluster, witnesses):
            results.append(result)
            if len(results) == 3:
                os.kill(before[0], signal.SIGKILL)
        after = [worker["pid"] for worker in cluster.info()]
    assert after[0] != before[0] and after[1] == before[1]
    assert isinstance(results.pop(9), prover.RejectedError)
    del witnesses[9]
    verifier = prover.VerifyingKey.load(key)
    assert all(verifier.verify(p, [w[1]]) for p, w in zip(results, witnesses, strict=True))
    return witnesses[0]


def rays_object_store_holds_no_witness(witness):
    """What spills is a copy of this memory, which keeps old objects until it is written over."""
    marker, control = pack(witness[500:502]), os.urandom(200_000)
    held = ray.put(control)
    stores = [line.split() for line in Path("/proc/self/maps").read_text().splitlines()]
    contents = b""
    with open("/proc/self/mem", "rb") as memory:
        for span in (line[0] for line in stores if "/plasma" in "".join(line[5:])):
            start, end = (int(edge, 16) for edge in span.split("-"))
            memory.seek(start)
            contents += memory.read(min(end - start, 64 << 20))
    assert held and control in contents and marker not in contents


def another_build_is_refused_by_name():
    with pytest.raises(prover.UnavailableError) as caught:
        prover.Cluster(CUBECHAIN / "circuit.params", expect_fingerprint="0" * 64)
    assert f"worker 0 on {socket.gethostname()}" in caught.value.subject
    assert prover.fingerprint() in caught.value.cause


def the_command_spreads_partitions(folder, address):
    key, witness = CUBECHAIN / "circuit.params", CUBECHAIN / "witness.wtns"
    proof, public = folder / "proof.bin", folder / "public.json"
    options = ["--r1cs", CUBECHAIN / "circuit.r1cs", "--ray", address, "--workers", 2]
    cli("prove", key, witness, proof, public, *["--also", witness] * 2, *options)
    assert cli_json("verify", key, public, proof)["count"] == 3


def named_inputs_and_a_lost_device(folder):
    program = folder / "generator"
    program.write_text(
        f'#!/bin/sh\necho $PPID >>{folder}/parents; cat {MULTIPLY}/witness.wtns >"$2"'
    )
    program.chmod(0o755)
    (folder / "bad.json").write_text('{"a": 1.5}')

    def lose_device(actor):
        def prove(*_, **__):
            prover._native.device_lost = lambda: True
            raise prover.DeviceLostError("GPU 0", "an illegal address", "restart")

        actor._key.prove = prove

    with prover.Cluster(MULTIPLY / "circuit.zkey", workers=1) as cluster:
        before = cluster.info()[0]["pid"]
        ray.get(cluster._workers[0].actor.__ray_call__.remote(lose_device))
        items = [{"a": 3, "b": 11}, folder / "bad.json", MULTIPLY / "input.json"]
        first, bad, last = prover.prove_many(cluster, items, generator=program)
        after = cluster.info()[0]["pid"]
    assert first.public == last.public == (33,) and first.timings["witness"] > 0
    assert bad.subject == str(items[1])
    assert after != before and (folder / "parents").read_text().split() == [str(after)] * 2


def main(folder):
    if os.environ["OWN_NETWORK"]:
        with socket.socket() as any_socket:
            fcntl.ioctl(any_socket, SET_INTERFACE_FLAGS, struct.pack("16sH22x", b"lo", UP))
    context = ray.init(
        "local",
        num_cpus=2,
        num_gpus=0,
        object_store_memory=80 << 20,
        include_dashboard=False,
        _node_ip_address="127.0.0.1",
        _temp_dir=str(folder),
    )
    rays_object_store_holds_no_witness(a_killed_worker_loses_no_proof(folder))
    another_build_is_refused_by_name()
    named_inputs_and_a_lost_device(folder)
    wait_until(lambda: ray.available_resources().get("CPU") == 2)
    the_command_spreads_partitions(folder, context.address_info["address"])
    ray.shutdown()


if __name__ == "__main__":
    main(Path(sys.argv[1]))
