"""Replaces the field arithmetic in a circom module with the same functions on 64-bit limbs.

circom multiplies 32 bits at a time, since standard wasm has no wide product, and that is most of a
witness's time. wasmtime has one. Each replacement gives the original's result for every pair of
256-bit numbers. The originals are found by name, so a module without names runs as it came.
"""

from collections.abc import Iterator

import wasmtime

_IMPORT_SECTION, _CODE_SECTION, _FUNCTION_NAMES = 2, 10, 1
_LIMBS = range(4)
_ZERO = "(i64.const 0)"
_LOCALS = " ".join(f"(local ${kind}{i} i64)" for kind in "xyt" for i in range(6))


def with_wide_limbs(module: bytes, prime: int) -> bytes:
    """The module must be valid, and its field that of `prime`."""
    sections = list(_sections(module, 8))
    names = _function_names(sections)
    ours = _replacements(prime)
    imported = _imported_functions(dict(sections).get(_IMPORT_SECTION, b"\0"))
    if imported is None or not ours.keys() <= names.keys():
        return module
    pieces = [module[:8]]
    for kind, contents in sections:
        if kind == _CODE_SECTION:
            bodies = _bodies(contents)
            ours_by_index = {names[name] - imported: body for name, body in ours.items()}
            bodies = [ours_by_index.get(index, body) for index, body in enumerate(bodies)]
            contents = _encoded(len(bodies)) + b"".join(_encoded(len(b)) + b for b in bodies)
        pieces += [bytes([kind]), _encoded(len(contents)), contents]
    return b"".join(pieces)


def _replacements(prime: int) -> dict[bytes, bytes]:
    """Each takes the addresses of its operands, then that of its result."""
    q = [f"(i64.const {prime >> 64 * i & 2**64 - 1})" for i in _LIMBS]
    factor = f"(i64.const {-pow(prime, -1, 2**64) % 2**64})"
    x, y, t = ([f"(local.get ${kind}{i})" for i in range(6)] for kind in "xyt")
    carry, m = "(local.get $carry)", "(local.get $m)"

    def load(kind: str, parameter: int) -> str:
        return "".join(
            f"(local.set ${kind}{i} (i64.load offset={8 * i} (local.get {parameter})))"
            for i in _LIMBS
        )

    def store(values: list[str], parameter: int) -> str:
        return "".join(
            f"(i64.store offset={8 * i} (local.get {parameter}) {values[i]})" for i in _LIMBS
        )

    def total(first: str, *terms: str, low: str, high: str = "$carry") -> str:
        """(high, low) = the 128 bits of `first`, plus each 64-bit term."""
        added = "".join(f"{term} {_ZERO} i64.add128 " for term in terms)
        return f"{first} {added} (local.set {high}) (local.set {low})"

    def chain(operation: str, a: list[str], b: list[str], result: str) -> str:
        """A sum or difference of four limbs, which leaves its carry or borrow, 0 or 1."""
        return "".join(
            f"{a[i]} {_ZERO} {b[i]} {_ZERO} i64.{operation}128 "
            + (f"{carry} {_ZERO} i64.{operation}128 " if i else "")
            + f"(i64.const 1) i64.and (local.set $carry) (local.set ${result}{i})"
            for i in _LIMBS
        )

    def add_row(i: int) -> str:
        """t += x * y[i]"""
        return "".join(
            total(f"{x[j]} {y[i]} i64.mul_wide_u", t[j], *[carry][:j], low=f"$t{j}") for j in _LIMBS
        ) + total(f"{t[4]} {_ZERO}", carry, low="$t4", high="$t5")

    # t = (t + m * q) / 2^64, for the m that makes it exact.
    shift = (
        f"(local.set $m (i64.mul {t[0]} {factor}))"
        + total(f"{m} {q[0]} i64.mul_wide_u", t[0], low="$t0")
        + "".join(
            total(f"{m} {q[j]} i64.mul_wide_u", t[j], carry, low=f"$t{j - 1}") for j in (1, 2, 3)
        )
        + total(f"{t[4]} {t[5]}", carry, low="$t3", high="$t4")
    )

    def store_reduced(parameter: int) -> str:
        """Stores t - q, unless the five limbs of t are below q."""
        below = f"(i64.lt_u {t[4]} {carry})"
        chosen = [f"(select {t[i]} {x[i]} {below})" for i in _LIMBS]
        return chain("sub", t, q, "x") + store(chosen, parameter)

    both = load("x", 0) + load("y", 1)
    q_if_borrowed = [f"(i64.and {q[i]} {m})" for i in _LIMBS]
    functions = {
        b"Fr_F1m_mul": (3, both + "".join(add_row(i) + shift for i in _LIMBS) + store_reduced(2)),
        b"Fr_F1m_fromMontgomery": (2, load("t", 0) + shift * 4 + store_reduced(1)),
        b"Fr_F1m_add": (
            3,
            both + chain("add", x, y, "t") + f"(local.set $t4 {carry})" + store_reduced(2),
        ),
        b"Fr_F1m_sub": (
            3,
            both
            + chain("sub", x, y, "t")
            + f"(local.set $m (i64.sub {_ZERO} {carry}))"
            + chain("add", t, q_if_borrowed, "t")
            + store(t, 2),
        ),
    }
    text = "".join(
        f"(func (param {'i32 ' * count}) {_LOCALS} (local $carry i64) (local $m i64) {code})"
        for count, code in functions.values()
    )
    code_section = dict(_sections(bytes(wasmtime.wat2wasm(f"(module {text})")), 8))[_CODE_SECTION]
    return dict(zip(functions, _bodies(code_section), strict=True))


def _imported_functions(import_section: bytes) -> int | None:
    """They come first in the numbering of functions. None if it imports anything else."""
    count, at = _number(import_section, 0)
    for _ in range(count):
        at = _sized(import_section, _sized(import_section, at)[1])[1]
        if import_section[at]:
            return None
        at = _number(import_section, at + 1)[1]
    return count


def _function_names(sections: list[tuple[int, bytes]]) -> dict[bytes, int]:
    """Validation does not cover this section, so one that cannot be read names nothing."""
    names = {}
    try:
        for kind, contents in sections:
            if kind == 0 and contents.startswith(b"\4name"):
                table = dict(_sections(contents, 5))[_FUNCTION_NAMES]
                count, at = _number(table, 0)
                for _ in range(count):
                    index, at = _number(table, at)
                    name, at = _sized(table, at)
                    names[name] = index
    except LookupError:
        return {}
    return names


def _sections(data: bytes, at: int) -> Iterator[tuple[int, bytes]]:
    while at < len(data):
        kind = data[at]
        contents, at = _sized(data, at + 1)
        yield kind, contents


def _bodies(code_section: bytes) -> list[bytes]:
    count, at = _number(code_section, 0)
    bodies = []
    for _ in range(count):
        body, at = _sized(code_section, at)
        bodies.append(body)
    return bodies


def _sized(data: bytes, at: int) -> tuple[bytes, int]:
    size, at = _number(data, at)
    return data[at : at + size], at + size


def _number(data: bytes, at: int) -> tuple[int, int]:
    """A LEB128 of up to 32 bits, and where it ends."""
    value = 0
    for length in range(5):
        value |= (data[at + length] & 0x7F) << 7 * length
        if data[at + length] < 0x80:
            break
    return value, at + length + 1


def _encoded(value: int) -> bytes:
    """A LEB128, always of five bytes."""
    return bytes(value >> 7 * i & 0x7F | 0x80 * (i < 4) for i in range(5))
