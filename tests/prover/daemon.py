"""Starts `prover serve` for a test. Importing this skips a test module that lacks the extra."""

import json
import os
import subprocess
import sys

import pytest

import prover
from tests.prover.support import FIXTURES, ROOT, wait_until

grpc = pytest.importorskip("grpc")
health_pb2 = pytest.importorskip("grpc_health.v1.health_pb2")

from prover._daemon import protocol  # noqa: E402

KEY = "bn254-multiply/circuit.zkey"


class Daemon:
    def __init__(self, stack, folder, *options, env=None, prelude="", **client_options):
        program = (
            ("-c", f"{prelude}\nfrom prover.cli import main; main()")
            if prelude
            else ("-m", "prover")
        )
        self.process = subprocess.Popen(
            [sys.executable, *program, "serve", "--keys", FIXTURES, *map(str, options)],
            cwd=ROOT,
            env={**os.environ, "XDG_RUNTIME_DIR": folder, **(env or {})},
            stdout=subprocess.PIPE,
            stderr=subprocess.PIPE,
            text=True,
        )
        stack.enter_context(self.process)
        stack.callback(self.process.kill)
        ready = "".join(self.process.stdout.readline() for _ in range(5))
        assert ready, self.process.stderr.read()
        self.address, self.metrics, self.fingerprint = json.loads(ready).values()
        self.client = stack.enter_context(prover.Client(self.address, **client_options))
        self.channel = stack.enter_context(grpc.insecure_channel(self.address))

    def prove(self, witness, key=KEY, **options):
        return self.client.wait(self.client.submit(key, witness, **options)).proof

    def health(self):
        check = self.channel.unary_unary("/grpc.health.v1.Health/Check")
        reply = health_pb2.HealthCheckResponse.FromString(check(b""))
        return reply.ServingStatus.Name(reply.status)

    def submit_by_hand(self, parts):
        method = f"/{protocol.SERVICE}/Submit"
        serialized = (protocol.messages.SubmitPart(**part).SerializeToString() for part in parts)
        return self.channel.stream_unary(method).future(serialized)

    def occupy(self, slow):
        """Fills both lanes with jobs that take a second or so."""
        jobs = [self.client.submit(*slow) for _ in range(2)]
        wait_until(lambda: self.client.status()["running"] == 2)
        return jobs
