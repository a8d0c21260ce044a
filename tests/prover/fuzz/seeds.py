"""Each fuzz target's first inputs: our small fixtures, and keys cut down to the least counts."""

import itertools
import struct

from tests.prover import circuits
from tests.prover.support import FIXTURES

G1, G2 = 96, 192  # On BLS12-381.


def _fixtures(*patterns):
    paths = sorted(path for pattern in patterns for path in FIXTURES.glob(pattern))
    return [path.read_bytes() for path in paths if path.stat().st_size < 8192]


def _small_zkeys():
    parts = circuits.sections((FIXTURES / "bls12381-multiply/circuit.zkey").read_bytes())
    counts_at = 4 + 48 + 4 + 32
    for (wires, inputs), domain in itertools.product([(1, 1), (2, 1), (2, 2)], [1, 2]):
        header = bytearray(parts[2])
        struct.pack_into("<III", header, counts_at, wires, inputs - 1, domain)
        sizes = {3: inputs * G1, 5: wires * G1, 6: wires * G1, 7: wires * G2}
        sizes |= {8: (wires - inputs) * G1, 9: domain * G1}
        cut = {section: parts[section][:size] for section, size in sizes.items()}
        yield circuits.container(b"zkey", {1: parts[1], 2: header, 4: bytes(4), **cut})


def _small_params():
    head = (FIXTURES / "bellman-multiply/circuit.vk").read_bytes()[: 3 * (G1 + G2)]
    g1, g2 = head[:G1], head[2 * G1 :][:G2]
    for h, aux, a, b in itertools.product([0, 1], repeat=4):
        lists = [(1, g1), (h, g1), (aux, g1), (a, g1), (b, g1), (b, g2)]
        yield head + b"".join(struct.pack(">I", count) + point * count for count, point in lists)


_ZKEYS = [*_fixtures("*/*.zkey"), *_small_zkeys()]
_PARAMS = [*_fixtures("*/*.params", "*/*.vk"), *_small_params()]
# Points at infinity, with each choice of the first one's three flags.
_PROOFS = [struct.pack("B47xB95xB47x", flags << 5, 0xC0, 0xC0) for flags in range(8)]

SEEDS = {
    "zkey": _ZKEYS,
    "params": _PARAMS,
    "wtns": _fixtures("*/*.wtns"),
    "r1cs": _fixtures("*/*.r1cs"),
    "proof": [*_fixtures("*/proof.bin"), *_PROOFS],
    "prove": _ZKEYS + _PARAMS,
}
