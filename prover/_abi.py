"""groth16.h and groth16_tools.h in ctypes. A test compares each layout with the C compiler's."""

from ctypes import (
    POINTER,
    Structure,
    c_char_p,
    c_double,
    c_int32,
    c_uint8,
    c_uint32,
    c_uint64,
    c_void_p,
)
from typing import Any

SCALAR_BYTES = 32
COORDINATE_BYTES = 48
COMPRESSED_PROOF_BYTES = 192
AUX = 0x80000000

BACKENDS = {"auto": 0, "cpu": 1, "cuda": 2}
FORMATS = {"zkey": 1, "bellman": 2}
BENCH_WORK = {"proof": 1, "msm": 2, "msm-g2": 3, "ntt": 4}
BENCH_SCALARS = {"uniform": 0, "equal": 1, "ones": 2, "16-bit": 3}

_Coordinate = c_uint8 * COORDINATE_BYTES


class Error(Structure):
    _fields_ = (("subject", c_char_p), ("cause", c_char_p), ("fix", c_char_p))


class Scalar(Structure):
    _fields_ = (("bytes", c_uint8 * SCALAR_BYTES),)


class G1(Structure):
    _fields_ = (("x", _Coordinate), ("y", _Coordinate))


class G2(Structure):
    _fields_ = (("x", _Coordinate * 2), ("y", _Coordinate * 2))


class Proof(Structure):
    _fields_ = (("a", G1), ("b", G2), ("c", G1))


class Array(Structure):
    _fields_ = (
        ("data", c_void_p),
        ("count", c_uint64),
        ("stream", c_void_p),
        ("on_device", c_uint32),
    )


class VkPoints(Structure):
    _fields_ = (
        ("curve", c_uint32),
        ("alpha", G1),
        ("beta", G2),
        ("gamma", G2),
        ("delta", G2),
        ("ic", POINTER(G1)),
        ("ic_count", c_uint64),
    )


class Term(Structure):
    _fields_ = (("wire", c_uint32), ("coefficient", c_uint32))


class Matrix(Structure):
    _fields_ = (("row_starts", c_void_p), ("terms", c_void_p))


class CircuitPart(Structure):
    _fields_ = (
        ("rows", c_uint64),
        ("inputs", c_uint64),
        ("aux", c_uint64),
        ("a", Matrix),
        ("b", Matrix),
        ("c", Matrix),
    )


class Recording(Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("curve", c_uint32),
        ("name", c_char_p),
        ("coefficients", c_void_p),
        ("coefficient_count", c_uint64),
        ("header", CircuitPart),
        ("block", CircuitPart),
        ("repeats", c_uint64),
    )


class Options(Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("backend", c_uint32),
        ("device", c_uint32),
        ("expected_proofs", c_uint32),
        ("device_memory", c_uint64),
        ("r1cs", c_char_p),
        ("trusted_vk", c_void_p),
        ("dense_share", c_double),
        ("circuit", c_void_p),
    )


class TestBlinding(Structure):
    _fields_ = (("r", Scalar), ("s", Scalar))


class Bitmap(Structure):
    _fields_ = (("words", c_void_p), ("length", c_uint64))


class Assignment(Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("aux_in_a", Bitmap),
        ("inputs_in_b", Bitmap),
        ("aux_in_b", Bitmap),
        ("a", c_void_p),
        ("b", c_void_p),
        ("c", c_void_p),
        ("rows", c_uint64),
        ("inputs", c_void_p),
        ("input_count", c_uint64),
        ("aux", c_void_p),
        ("aux_count", c_uint64),
    )


class WireRun(Structure):
    _fields_ = (
        ("count", c_uint64),
        ("bits", c_void_p),
        ("positions", c_void_p),
        ("values", c_void_p),
        ("value_count", c_uint64),
    )


class PackedWitness(Structure):
    _fields_ = (
        ("struct_size", c_uint32),
        ("montgomery", c_uint32),
        ("inputs", c_void_p),
        ("input_count", c_uint64),
        ("runs", POINTER(WireRun)),
        ("run_count", c_uint64),
    )


class Synthetic(Structure):
    _fields_ = (
        ("constraints", c_uint64),
        ("public_values", c_uint64),
        ("dense_share", c_double),
        ("b_share", c_double),
    )


class SetupRequest(Structure):
    _fields_ = (
        ("format", c_uint32),
        ("curve", c_uint32),
        ("r1cs", c_char_p),
        ("synthetic", Synthetic),
        ("seed", c_uint64),
        ("key_out", c_char_p),
        ("witness_out", c_char_p),
        ("r1cs_out", c_char_p),
    )


class BenchRequest(Structure):
    _fields_ = (
        ("work", c_uint32),
        ("curve", c_uint32),
        ("log_size", c_uint32),
        ("scalars", c_uint32),
        ("runs", c_uint32),
        ("format", c_uint32),
        ("synthetic", Synthetic),
        ("batch", c_uint32),
        ("pageable", c_uint32),
        ("blocks", c_uint32),
    )


Status = c_int32
_Out = POINTER(c_void_p)
_Options = POINTER(Options)
_Start = (POINTER(TestBlinding), _Out)

# Each name, less its `g16_`, with its result and then its arguments.
SIGNATURES: dict[str, tuple[Any, ...]] = {
    "last_error": (POINTER(Error),),
    "info": (Status, _Out),
    "device_lost": (c_uint32,),
    "string_free": (None, c_void_p),
    "set_threads": (None, c_uint32),
    "host_alloc": (Status, c_uint64, _Out),
    "host_free": (None, c_void_p),
    "proof_compress": (Status, POINTER(Proof), c_void_p),
    "proof_decompress": (Status, c_void_p, POINTER(Proof)),
    "vk_open": (Status, c_char_p, _Out),
    "vk_create": (Status, POINTER(VkPoints), _Out),
    "vk_free": (None, c_void_p),
    "vk_get_points": (POINTER(VkPoints), c_void_p),
    "vk_alpha_beta": (Status, c_void_p, c_void_p),
    "verify": (Status, c_void_p, c_void_p, c_uint64, POINTER(Proof)),
    "circuit_create": (Status, POINTER(Recording), _Out),
    "circuit_free": (None, c_void_p),
    "key_open": (Status, c_char_p, _Options, _Out),
    "key_free": (None, c_void_p),
    "key_get_vk": (c_void_p, c_void_p),
    "key_describe": (Status, c_void_p, _Out),
    "key_check": (Status, c_char_p, _Options, _Out),
    "start": (Status, c_void_p, POINTER(Array), *_Start),
    "start_wtns": (Status, c_void_p, c_void_p, c_uint64, *_Start),
    "start_wtns_file": (Status, c_void_p, c_char_p, *_Start),
    "start_assignment": (Status, c_void_p, POINTER(Assignment), *_Start),
    "start_packed": (Status, c_void_p, POINTER(PackedWitness), *_Start),
    "finish": (Status, c_void_p, POINTER(Proof), c_void_p, _Out),
    "job_free": (None, c_void_p),
    "msm": (Status, c_uint32, c_uint32, POINTER(Array), POINTER(Array), _Options, c_void_p),
    "ntt": (Status, c_uint32, POINTER(Array), c_uint32, c_uint32, _Options),
    "test_key_open": (Status, c_uint64, c_char_p, c_char_p, _Options, _Out),
    "circuit_evaluate": (Status, c_void_p, POINTER(PackedWitness), *[c_void_p] * 4),
    "thread_count": (c_uint32,),
    "busy_start": (Status, c_uint32),
    "busy_stop": (Status, POINTER(c_double)),
    "test_device_fault": (Status, c_uint32),
    "witness_fits": (Status, c_char_p, c_char_p, c_uint32),
    "values_fit": (Status, c_char_p, POINTER(Array)),
    "setup": (Status, POINTER(SetupRequest), _Options, _Out),
    "bench": (Status, POINTER(BenchRequest), _Options, _Out),
}
