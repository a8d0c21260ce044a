"""A circuit with a repeated block, as the C API records it and as plain rows."""

import ctypes
import random
import struct

import prover
from prover import _abi, _native
from tests.prover.reference import BLS12_381, pack

R = BLS12_381.r
AUX = _abi.AUX


def _address(data, keep):
    keep.append(ctypes.create_string_buffer(data, len(data) or 1))
    return ctypes.addressof(keep[-1])


class Blocks:
    """A header x * x = y. Each block has `width` bits, and its input is (their number) * y + z,
    where z is its last wire and any value. Rows are three lists of (wire, coefficient)."""

    def __init__(self, width, repeats):
        self.width, self.repeats = width, repeats
        self.header = [([(1, 1)], [(1, 1)], [(AUX, 1)])]
        bits = [AUX | 1 + i for i in range(width)]
        z = AUX | 1 + width
        self.block = [([(bit, 1), (0, R - 1)], [(bit, 1), (z, 0)], []) for bit in bits]
        number = [(bit, 2**i % R) for i, bit in enumerate(bits)] + [(z, 5), (z, R - 5)]
        self.block.append((number, [(AUX, 1)], [(2, 1), (z, R - 1)]))
        self.inputs = 2 + repeats
        self.wires = self.inputs + 1 + repeats * (width + 1)

    def rows(self):
        """With final wire numbers, as {wire: coefficient} maps."""

        def merged(terms, copy):
            sums = {}
            for wire, k in terms:
                index = wire & ~AUX
                if wire & AUX:
                    index += self.inputs + (copy * (self.width + 1) if index else 0)
                elif index == 2:
                    index += copy
                sums[index] = (sums.get(index, 0) + k) % R
            return sums

        parts = [(self.header, 0), *((self.block, copy) for copy in range(self.repeats))]
        return [[merged(terms, copy) for terms in row] for part, copy in parts for row in part]

    def witness(self, seed):
        draw = random.Random(seed)
        x = draw.randrange(R)
        inputs, aux = [1, x], [x * x % R]
        for _ in range(self.repeats):
            number, z = draw.getrandbits(self.width), draw.randrange(R)
            inputs.append((number * aux[0] + z) % R)
            aux += [number >> i & 1 for i in range(self.width)] + [z]
        return inputs + aux

    def recording(self):
        keep, pool = [], {}

        def matrix(rows, which):
            starts, terms = [0], []
            for row in rows:
                for wire, k in row[which]:
                    terms.append(struct.pack("<II", wire, pool.setdefault(k, len(pool))))
                starts.append(len(terms))
            return _abi.Matrix(_address(pack(starts, 4), keep), _address(b"".join(terms), keep))

        def part(rows, inputs, aux):
            return _abi.CircuitPart(len(rows), inputs, aux, *(matrix(rows, i) for i in range(3)))

        header, block = part(self.header, 2, 1), part(self.block, 1, self.width + 1)
        recording = _abi.Recording(
            ctypes.sizeof(_abi.Recording), 2, b"blocks", _address(pack(pool), keep), len(pool)
        )
        recording.header, recording.block, recording.repeats = header, block, self.repeats
        recording.keep = keep
        return recording

    def packed(self, values, lengths=None, montgomery=False, dense=()):
        """In runs of these lengths, by default the header's and each block's. The runs whose
        numbers are in `dense` have no bits."""
        keep, runs, at = [], [], self.inputs

        def scalars(numbers):
            return _address(pack((n << 256) % R if montgomery else n for n in numbers), keep)

        for number, length in enumerate(lengths or [1] + [self.width + 1] * self.repeats):
            wires = values[at : at + length]
            at += length
            if number in dense:
                runs.append(_abi.WireRun(length, None, None, scalars(wires), length))
                continue
            full = [i for i, value in enumerate(wires) if value > 1]
            # Bits under full values and past the end must be ignored.
            bits = sum((value != 0) << i for i, value in enumerate(wires)) | 2**64 - 1 << length
            words = _address(pack([bits], length // 8 + 16), keep)
            positions = _address(pack(full, 4), keep)
            full_values = scalars(wires[i] for i in full)
            runs.append(_abi.WireRun(length, words, positions, full_values, len(full)))
        witness = _abi.PackedWitness(
            ctypes.sizeof(_abi.PackedWitness), montgomery, scalars(values[: self.inputs])
        )
        witness.input_count, witness.run_count = self.inputs, len(runs)
        witness.runs, witness.keep = (_abi.WireRun * len(runs))(*runs), keep
        return witness


def create(recording):
    return _native.Handle("circuit_create", "circuit_free", recording, subject="the recording")


def open_key(circuit, path=None, vk_out=None, params_out=None, **options):
    """The key at `path`, or else a test key."""
    settings = _native.options(**options)
    settings.circuit = circuit.address
    if path:
        handle = _native.Handle("key_open", "key_free", bytes(path), settings, subject="the key")
    else:
        outputs = [each and bytes(each) for each in (vk_out, params_out)]
        handle = _native.Handle("test_key_open", "key_free", 7, *outputs, settings, subject="key")
    return prover.ProvingKey(handle, "the test key")


def prove_packed(key, witness, blinding=None):
    fixed = blinding and _abi.TestBlinding.from_buffer_copy(pack(blinding))
    job = _native.Handle("start_packed", "job_free", key._handle, witness, fixed, subject="packed")
    return prover.Job(job, key, witness).finish()
