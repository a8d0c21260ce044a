"""Our CPU backend beside its peers, on the same dense BN254 zkey, in one run.

    python -m tests.prover.benchmark [--rapidsnark librapidsnark.so] 16 18

groth16py (arkworks) takes part if it is installed. Runs alternate between the provers, and each
peer's proof is verified outside its timing. Processor seconds are shown too, since other load
disturbs them less.
"""

import ctypes
import importlib.util
import json
import statistics
import tempfile
import time
from pathlib import Path

import click

import prover
from tests.prover.support import cli

RUNS = 3


class Ours:
    def __init__(self, key):
        self.key = prover.ProvingKey.load(key, backend="cpu")

    def prove(self, witness):
        return self.key.prove(witness)

    def is_valid(self, proof, ours):
        return self.key.verify(proof)


class Groth16py:
    def __init__(self, key):
        self.module = importlib.import_module("groth16py")
        self.key, self.vk = self.module.import_zkey(key)

    def prove(self, witness):
        return self.module.prove_wtns(self.key, witness)

    def is_valid(self, proof, ours):
        return self.module.Verifier(self.vk).verify(proof, ours.public)


class Rapidsnark:
    ROOM = 4096

    def __init__(self, key, library):
        self.library, self.handle, self.key = ctypes.CDLL(library), ctypes.c_void_p(), key
        self.zkey = Path(key).read_bytes()  # It keeps pointers into the buffer.
        size = ctypes.c_ulonglong(len(self.zkey))
        self.call("groth16_prover_create", ctypes.byref(self.handle), self.zkey, size)

    def call(self, name, *arguments):
        error = ctypes.create_string_buffer(self.ROOM)
        status = getattr(self.library, name)(*arguments, error, ctypes.c_ulonglong(self.ROOM))
        assert status == 0, error.value

    def prove(self, witness):
        data = Path(witness).read_bytes()
        proof, public = (ctypes.create_string_buffer(self.ROOM) for _ in range(2))
        sizes = [ctypes.byref(ctypes.c_ulonglong(self.ROOM)) for _ in range(2)]
        outputs = proof, sizes[0], public, sizes[1]
        self.call(
            "groth16_prover_prove", self.handle, data, ctypes.c_ulonglong(len(data)), *outputs
        )
        return proof.value, public.value

    def is_valid(self, proof, ours):
        files = [Path(self.key).with_name(name) for name in ("proof.json", "public.json")]
        for file, text in zip(files, proof, strict=True):
            file.write_bytes(text)
        cli("verify", self.key, files[1], files[0])
        return list(map(int, json.loads(proof[1]))) == list(ours.public)


def timed(work, *arguments):
    wall, processor = time.perf_counter(), time.process_time()
    result = work(*arguments)
    return result, (time.perf_counter() - wall, time.process_time() - processor)


def compare(makers, log_size, folder):
    key, witness = str(folder / "k.zkey"), str(folder / "w.wtns")
    cli("setup", key, "--size", log_size, "--witness-out", witness)
    loaded = {name: timed(make, key) for name, make in makers.items()}
    runs, proofs = {name: [] for name in makers}, {}
    for _ in range(RUNS):
        for name, (each, _) in loaded.items():
            proofs[name], seconds = timed(each.prove, witness)
            runs[name].append(seconds)
            assert each.is_valid(proofs[name], proofs["prover"]), name
    for name, (_, (load, _)) in loaded.items():
        wall, processor = map(statistics.median, zip(*runs[name], strict=True))
        print(f"2^{log_size:<4}{name:<11}{load:>8.3f}{wall:>10.3f}{processor:>14.3f}", flush=True)


@click.command(help=__doc__)
@click.argument("sizes", nargs=-1, type=int)
@click.option("--rapidsnark", type=click.Path(exists=True, resolve_path=True))
def main(sizes, rapidsnark):
    makers = {"prover": Ours}
    if importlib.util.find_spec("groth16py"):
        makers["groth16py"] = Groth16py
    if rapidsnark:
        makers["rapidsnark"] = lambda key: Rapidsnark(key, rapidsnark)
    print(f"{'size':<6}{'':<11}{'load s':>8}{'proof s':>10}{'processor s':>14}")
    for size in sizes or (16, 18):
        with tempfile.TemporaryDirectory() as scratch:
            compare(makers, size, Path(scratch))


if __name__ == "__main__":
    main()
