"""Our CPU backend beside groth16py (arkworks), on the same dense BN254 zkey, in one run.

    pip install groth16py && python -m tests.prover.benchmark 16 18

Runs alternate between the two, and every proof is verified outside the peer's timing. Processor
seconds are shown too, since other load disturbs them less.
"""

import statistics
import sys
import tempfile
import time
from pathlib import Path

import groth16py

import prover
from tests.prover.support import cli

RUNS = 3


def timed(work, *arguments, **options):
    wall, processor = time.perf_counter(), time.process_time()
    result = work(*arguments, **options)
    return result, (time.perf_counter() - wall, time.process_time() - processor)


def compare(log_size, folder):
    key, witness = str(folder / "k.zkey"), str(folder / "w.wtns")
    cli("setup", key, "--size", log_size, "--witness-out", witness)
    ours, our_load = timed(prover.ProvingKey.load, key, backend="cpu")
    (theirs, vk), their_load = timed(groth16py.import_zkey, key)
    our_runs, their_runs = [], []
    for _ in range(RUNS):
        proof, seconds = timed(ours.prove, witness)
        our_runs.append(seconds)
        blob, seconds = timed(groth16py.prove_wtns, theirs, witness)
        their_runs.append(seconds)
        assert groth16py.Verifier(vk).verify(blob, proof.public)
    for name, load, runs in [("prover", our_load, our_runs), ("groth16py", their_load, their_runs)]:
        wall, processor = map(statistics.median, zip(*runs, strict=True))
        print(
            f"2^{log_size:<4}{name:<10}{load[0]:>8.3f}{wall:>10.3f}{processor:>14.3f}", flush=True
        )


if __name__ == "__main__":
    print(f"{'size':<6}{'':<10}{'load s':>8}{'proof s':>10}{'processor s':>14}")
    for size in sys.argv[1:] or ["16", "18"]:
        with tempfile.TemporaryDirectory() as scratch:
            compare(int(size), Path(scratch))
