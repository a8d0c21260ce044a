"""A client that writes Curio's call by its field numbers, and so shares nothing with our .proto."""

import base64
import json
from dataclasses import dataclass

import grpc
from google.protobuf.empty_pb2 import Empty
from google.protobuf.unknown_fields import UnknownFieldSet

from prover._filecoin import reference
from tests.prover.support import read_json

ROUTE = "/cuzk.v1.ProvingEngine/Prove"
KINDS = {"POREP": 1, "SNAP_DEALS": 2, "WINDOW_POST": 3, "WINNING_POST": 4}
NUMBERS = {"kind": 2, "sector_size": 3, "registered_proof": 4, "priority": 5}
NUMBERS |= {"sector_number": 20, "miner_id": 21, "partition_index": 23}
BYTES = {"id": 1, "vanilla_proof": 10, "randomness": 22}
BYTES |= {"comm_r_old": 30, "comm_r_new": 31, "comm_d_new": 32}


def varint(number):
    return bytes([number & 127 | 128]) + varint(number >> 7) if number > 127 else bytes([number])


def field(number, value):
    if isinstance(value, int):
        return varint(number << 3) + varint(value)
    return varint(number << 3 | 2) + varint(len(value)) + value


def decoded(data):
    return {each.field_number: each.data for each in UnknownFieldSet(Empty.FromString(data))}


def request(path):
    case = read_json(path)
    case |= {name: base64.b64decode(case[name]) for name in BYTES if name in case}
    proofs = [base64.b64decode(each) for each in case["vanilla_proofs"]]
    return case | {"kind": KINDS[case["kind"]], "vanilla_proofs": proofs, "id": b"the-same-id"}


def encoded(fields):
    parts = [field(at, fields[name]) for name, at in (NUMBERS | BYTES).items() if name in fields]
    return field(1, b"".join([*parts, *(field(11, each) for each in fields["vanilla_proofs"])]))


@dataclass
class Answer:
    fields: dict

    @staticmethod
    def parse(data):
        return Answer(decoded(decoded(data)[1]))

    @property
    def is_done(self):
        return self.fields[2] == 1

    @property
    def proof(self):
        assert self.is_done, self.fields
        return self.fields[3]

    @property
    def error(self):
        assert self.fields[2] == 2 and 3 not in self.fields, self.fields
        return self.fields[4].decode()


def accepted(keys, proof, *cases, scratch):
    (scratch / "proof").write_bytes(proof)
    return reference.run(keys, "verify", scratch / "proof", *cases).returncode == 0


class Daemon:
    def __init__(self, stack, process, log):
        self.process, self.log, self._stack = process, log, stack
        ready = ""
        while not ready.endswith("\n}\n"):
            ready += (line := process.stdout.readline())
            assert line, log.read_text()
        self.ready = json.loads(ready)
        self.call = self.connect(self.ready["address"])

    def connect(self, address):
        channel = self._stack.enter_context(grpc.insecure_channel(address))
        return channel.unary_unary(ROUTE, response_deserializer=Answer.parse)

    def prove(self, fields):
        return self.call(encoded(fields))
