"""Runs `filecoin-reference`, which makes test cases and judges proofs with Filecoin's own code."""

import base64
import json
import os
import subprocess

from prover._errors import FaultError
from prover._filecoin import library
from prover._filecoin.jobs import Kind, Request
from prover._native import StrPath


def run(keys: StrPath, *words: object) -> subprocess.CompletedProcess[str]:
    """Its status is then 0, or 1 for a proof that it rejects."""
    program, _ = library.locate(library.REFERENCE)
    command = [program, os.fspath(keys), *map(str, words)]
    done = subprocess.run(command, capture_output=True, text=True, errors="replace")
    if done.returncode not in (0, 1):
        cause = done.stderr.strip() or f"it ended with status {done.returncode}"
        raise FaultError(program, cause, "check the memory and the free space")
    return done


def read_case(path: StrPath) -> Request:
    """A case is Curio's request in protobuf's JSON form."""
    with open(path, "rb") as file:
        case = json.load(file)
    proofs = case["vanilla_proofs"] or [case["vanilla_proof"]]
    return Request(
        Kind[case["kind"]],
        [base64.b64decode(each) for each in proofs],
        *(case[name] for name in ("registered_proof", "miner_id", "partition_index")),
        *(
            base64.b64decode(case[name])
            for name in ("randomness", "comm_r_old", "comm_r_new", "comm_d_new")
        ),
    )
