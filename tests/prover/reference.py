"""Textbook arithmetic on Python integers, for tests that must also run where py_ecc is absent."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Curve:
    name: str
    snarkjs_name: str
    q: int
    r: int
    coordinate_bytes: int

    def _times(self, a, b):
        return (a[0] * b[0] - a[1] * b[1]) % self.q, (a[0] * b[1] + a[1] * b[0]) % self.q

    def _minus(self, a, b):
        return (a[0] - b[0]) % self.q, (a[1] - b[1]) % self.q

    def _over(self, a, b):
        norm = pow(b[0] ** 2 + b[1] ** 2, -1, self.q)
        return self._times(a, (b[0] * norm, -b[1] * norm))

    def add(self, p, q):
        """In either group. None is infinity."""
        if p is None or q is None:
            return p or q
        if isinstance(p[0], int):
            total = self.add(*(((x, 0), (y, 0)) for x, y in (p, q)))
            return total and (total[0][0], total[1][0])
        if p[0] != q[0]:
            slope = self._over(self._minus(q[1], p[1]), self._minus(q[0], p[0]))
        elif p == q:
            rise = self._times((3, 0), self._times(p[0], p[0]))
            slope = self._over(rise, self._times((2, 0), p[1]))
        else:
            return None
        x = self._minus(self._minus(self._times(slope, slope), p[0]), q[0])
        return x, self._minus(self._times(slope, self._minus(p[0], x)), p[1])

    def multiply(self, point, k):
        total = None
        for bit in bin(k)[2:]:
            total = self.add(total, total)
            total = self.add(total, point) if bit == "1" else total
        return total

    def _root(self, a):
        """A square root in Fp, or None. Both primes are 3 mod 4."""
        root = pow(a, (self.q + 1) // 4, self.q)
        return root if (root * root - a) % self.q == 0 else None

    def outside_subgroup(self, group, first_x=1):
        """A point of the curve whose order is not r. BN254's G1 has none."""
        b = self._over((3, 0), (9, 1)) if self.name == "bn254" else (4, 4)
        for x in range(first_x, first_x + 100):
            if group == 1:
                if y := self._root(x**3 + 4):
                    return x, y
                continue
            real, imaginary = x**3 + b[0], b[1]
            norm = self._root(real**2 + imaginary**2)
            if norm and (y := self._root((real + norm) * pow(2, -1, self.q))):
                return (x, 0), (y, imaginary * pow(2 * y, -1, self.q) % self.q)
        raise AssertionError("about one x in four should do")

    def point_bytes(self, point, group):
        flat = [0] * 2 * group if point is None else point if group == 1 else point[0] + point[1]
        return pack(flat, self.coordinate_bytes)

    def evaluate(self, coefficients, x):
        total = 0
        for coefficient in reversed(coefficients):
            total = (total * x + coefficient) % self.r
        return total


BN254 = Curve(
    "bn254",
    "bn128",
    0x30644E72E131A029B85045B68181585D97816A916871CA8D3C208C16D87CFD47,
    0x30644E72E131A029B85045B68181585D2833E84879B9709143E1F593F0000001,
    32,
)
BLS12_381 = Curve(
    "bls12-381",
    "bls12381",
    0x1A0111EA397FE69A4B1BA7B6434BACD764774B84F38512BF6730D2A0F6B0F6241EABFFFEB153FFFFB9FEFFFFFFFFAAAB,
    0x73EDA753299D7D483339D80809A1D80553BDA402FFFE5BFEFFFFFFFF00000001,
    48,
)


def pack(values, width=32):
    return b"".join(value.to_bytes(width, "little") for value in values)


def unpack(data, width=32):
    data = bytes(data)
    return [int.from_bytes(data[at : at + width], "little") for at in range(0, len(data), width)]
