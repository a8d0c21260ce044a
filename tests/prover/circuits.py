"""The iden3 file formats, and circuits made for tests, independent of the code under test."""

import io
import struct

import prover
from tests.prover.reference import BLS12_381, pack, unpack


def sections(data):
    """A container's sections by id, in file order."""
    found, at = {}, 12
    while at < len(data):
        section, size = struct.unpack_from("<IQ", data, at)
        found[section] = data[at + 12 : at + 12 + size]
        at += 12 + size
    return found


def container(magic, parts):
    head = struct.pack("<4sII", magic, 2 if magic == b"wtns" else 1, len(parts))
    return head + b"".join(struct.pack("<IQ", i, len(part)) + part for i, part in parts.items())


def edited(path, section, at, data):
    parts = sections(path.read_bytes())
    parts[section] = parts[section][:at] + data + parts[section][at + len(data) :]
    return container(path.read_bytes()[:4], parts)


def wtns(curve, values):
    header = struct.pack("<I32sI", 32, pack([curve.r]), len(values))
    return container(b"wtns", {1: header, 2: pack(values)})


def wtns_values(path):
    return unpack(sections(path.read_bytes())[2])


def r1cs(curve, wires, rows):
    """Wire 1 is the one output. Each row is three {wire: coefficient} maps."""
    header = struct.pack("<I32sIIIIQI", 32, pack([curve.r]), wires, 1, 0, 0, wires, len(rows))
    body = b"".join(
        struct.pack("<I", len(terms))
        + b"".join(struct.pack("<I", wire) + pack([k % curve.r]) for wire, k in terms.items())
        for row in rows
        for terms in row
    )
    return container(b"r1cs", {1: header, 2: body, 3: pack(range(wires), 8)})


def read_r1cs(path):
    """The count of inputs, with the constant, and the rows."""
    parts = sections(path.read_bytes())
    _, outputs, inputs, _, _, count = struct.unpack_from("<IIIIQI", parts[1], 36)
    body = io.BytesIO(parts[2])

    def terms():
        merged = {}
        for _ in range(*struct.unpack("<I", body.read(4))):
            wire, k = struct.unpack("<I32s", body.read(36))
            merged[wire] = merged.get(wire, 0) + int.from_bytes(k, "little")
        return merged

    return 1 + outputs + inputs, [(terms(), terms(), terms()) for _ in range(count)]


def first_broken_row(curve, rows, values):
    for index, row in enumerate(rows):
        a, b, c = (sum(k * values[wire] for wire, k in terms.items()) for terms in row)
        if (a * b - c) % curve.r:
            return index
    return None


def assignment(r1cs_path, values):
    """What bellperson's synthesis would hand over for this circuit and witness."""
    r = BLS12_381.r
    inputs, rows = read_r1cs(r1cs_path)
    rows += [({wire: 1}, {}, {}) for wire in range(inputs)]

    def montgomery(scalars):
        return pack((scalar << 256) % r for scalar in scalars)

    def evaluated(matrix):
        return montgomery(sum(k * values[w] for w, k in row[matrix].items()) for row in rows)

    def bitmap(matrix, start, end):
        used = {w for row in rows for w, k in row[matrix].items() if k % r and start <= w < end}
        return pack([sum(1 << w - start for w in used)], (end - start + 63) // 64 * 8)

    return prover.Assignment(
        a=evaluated(0),
        b=evaluated(1),
        c=evaluated(2),
        inputs=montgomery(values[:inputs]),
        aux=montgomery(values[inputs:]),
        aux_in_a=bitmap(0, inputs, len(values)),
        inputs_in_b=bitmap(1, 0, inputs),
        aux_in_b=bitmap(1, inputs, len(values)),
    )


class Squares:
    """(u + v - w)^2 = p for each group of wires u, v, w, unused, p; the output sums the p.

    Any u, v and w will do. In its key u and v have equal points, w the opposite one, and the
    unused wire infinity.
    """

    def __init__(self, curve, constraints):
        self.curve = curve
        self.starts = range(2, 2 + 5 * (constraints - 1), 5)

    def r1cs(self):
        sums = [{at: 1, at + 1: 1, at + 2: -1} for at in self.starts]
        rows = [(s, s, {at + 4: 1}) for s, at in zip(sums, self.starts, strict=True)]
        rows.append(({at + 4: 1 for at in self.starts}, {0: 1}, {1: 1}))
        return r1cs(self.curve, self.starts.stop, rows)

    def witness(self, draw):
        values = [1, 0]
        for _ in self.starts:
            u, v, w, unused = (draw() for _ in range(4))
            values += [u, v, w, unused, (u + v - w) ** 2 % self.curve.r]
            values[1] = (values[1] + values[-1]) % self.curve.r
        return values
