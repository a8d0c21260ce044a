"""Fatbins in each form that a toolkit packs them, and which driver their PTX needs."""

import random
import struct
import subprocess
from pathlib import Path

import pytest
import zstandard

from buildkit.binary import elf, fatbin, kernels, objects, unpacking
from buildkit.doctor.cuda_releases import driver_for, first_with_ptx

PTX = """.version 7.0\n.target sm_80\n.address_size 64
.visible .entry k(.param .u64 p) { .reg .b64 a; ld.param.u64 a, [p]; st.u64 [a], 7; ret; }
"""


@pytest.fixture(scope="module")
def pack(tmp_path_factory, nvcc):
    """Returns an object with the kernel for sm_80 and sm_90, packed in the given mode."""
    folder = tmp_path_factory.mktemp("fatbins")
    steps = subprocess.run([nvcc, "--dryrun", "-c", "k.cu"], capture_output=True, text=True).stderr
    tools = Path(steps.partition("_HERE_=")[2].partition("\n")[0])
    (folder / "k.ptx").write_text(PTX)
    subprocess.run(["cc", "-xc", "-c", "/dev/null", "-o", "empty.o"], cwd=folder, check=True)
    for arch in (80, 90):
        command = [tools / "ptxas", f"-arch=sm_{arch}", "k.ptx", "-o", f"{arch}.cubin"]
        subprocess.run(command, cwd=folder, check=True)

    def packed(mode, change=bytes):
        images = [f"--image3=kind=elf,sm={arch},file={arch}.cubin" for arch in (80, 90)]
        options = ["--create=k.fatbin", "-64", "--compress-all", f"--compress-mode={mode}"]
        subprocess.run([tools / "fatbinary", *options, *images], cwd=folder, check=True)
        empty, data = elf.Elf((folder / "empty.o").read_bytes()), (folder / "k.fatbin").read_bytes()
        return elf.Elf(objects.with_section(empty, ".nv_fatbin", 1, 2, change(data), 8))

    return packed


def code_in(binary):
    unpacker = unpacking.Unpacker(binary)
    return {image.name: unpacker.code(image) for image in fatbin.containers(binary)[0]}


@pytest.mark.parametrize("mode", ["speed", "size", "balance"])
def test_packed_images_read_as_plain_ones_do(pack, mode):
    plain, packed = pack("none"), pack(mode)
    assert bool(fatbin.containers(packed)[0][0].lz4_size) == (mode == "speed")
    assert packed.size < plain.size and code_in(packed) == code_in(plain)
    found, unread = kernels.kernels(packed)
    assert (found, unread) == kernels.kernels(plain) and len(found) == 2


def concatenated(plain):
    """As `fatbinary --concat` of CUDA 13.5 writes it."""
    at, headers, code = 16, b"", b""
    while at < len(plain):
        head, size = struct.unpack_from("<IQ", plain, at + 4)
        headers += plain[at : at + 4] + struct.pack("<I", len(code)) + plain[at + 8 : at + 64]
        code += plain[at + head : at + head + size]
        at += head + size
    packed = zstandard.compress(code)
    fields = 0x100, 0x101, 72 + len(headers), len(packed), 0x8011, len(code), 2, 8 + len(headers)
    entry = struct.pack("<HHIQ24xQ8xQII", *fields) + headers + packed
    return plain[:8] + struct.pack("<Q", len(entry)) + entry


def test_images_that_are_packed_together(pack):
    assert code_in(pack("none", concatenated)) == code_in(pack("none"))


def test_a_damaged_lz4_block_is_refused_or_has_the_stated_size(pack):
    binary, chance, refused = pack("speed"), random.Random(1), 0
    image = fatbin.containers(binary)[0][0]
    for _ in range(300):
        data = bytearray(binary.read(image.offset, image.size))
        data[chance.randrange(len(data))] = chance.randrange(256)
        try:
            assert len(unpacking.from_lz4(bytes(data), image.lz4_size)) == image.lz4_size
        except elf.FormatError:
            refused += 1
    assert refused
    image.lz4_size = 1 << 40
    with pytest.raises(elf.FormatError, match="too large"):
        unpacking.Unpacker(binary).code(image)


def test_the_tables_follow_no_rule_and_end():
    releases = [first_with_ptx(ptx) for ptx in ((7, 8), (8, 5), (8, 7), (8, 8), (9, 0), (8, 9))]
    assert releases == [(11, 8), (12, 5), (12, 8), (12, 9), (13, 0), None]
    assert [driver_for(cuda) for cuda in ((12, 0), (12, 8), (13, 0), (14, 0))] == [
        525,
        570,
        580,
        None,
    ]
