"""Files from strangers: damaged at random, or made to cost far more than their size."""

import gzip
import io
import json
import os
import resource
import struct
import zipfile

import pytest
import zstandard
from hypothesis import given, settings
from hypothesis import strategies as st

from buildkit.base import documents
from buildkit.binary import elf, notes
from buildkit.binary.contents import Binary
from buildkit.binary.symbols import Symbols
from tests.buildkit import fuzz
from tests.buildkit.conftest import Workspace

SYMTAB, STRTAB, RELA = 2, 3, 4
MB = 1 << 20


def image(body, sections, kind=elf.ET_REL, names=b""):
    """An ELF file. A section is (name or its offset, type, offset in `body`, size, link, info)."""
    names = names or b"\0".join([b"", *dict.fromkeys(each[0] for each in sections), b""])
    every = [(0, STRTAB, len(body), len(names)), *sections]
    rows = struct.pack("<IIQQQQIIQQ", 0, 0, 0, 0, 0, len(every) + 1, 0, 0, 0, 0)
    places = {s[0]: names.index(s[0] + b"\0") for s in set(sections) if isinstance(s[0], bytes)}
    layout, shift = struct.Struct("<IIQQQQIIQQ"), 64
    rows += b"".join(
        layout.pack(places.get(name, name), type_, 0, 0, shift + at, size, *[*rest, 0, 0][:2], 4, 0)
        for name, type_, at, size, *rest in every
    )
    table = shift + len(body) + len(names)
    head = struct.pack("<HHIQQQIHHHHHH", kind, 62, 1, 0, 0, table, 0, 64, 0, 0, 64, 0, 1)
    return b"\x7fELF\2\1\1".ljust(16, b"\0") + head + body + names + rows


def holding(name, kind, body):
    return image(body, [(name, kind, 0, len(body))])


def stamped(**fields):
    text = json.dumps({"digest": "0", "source": "a.c", **fields}).encode()
    return holding(b".note.buildkit", elf.SHT_NOTE, notes._note("<", notes.UNIT, text))


def fatbin(payload, claimed=None):
    entry = struct.pack("<H2xIQ8xHHI8xQ", 2, 48, claimed or len(payload), 0, 0, 90, 0) + payload
    return struct.pack("<IHHQ", 0xBA55ED50, 1, 16, len(entry)) + entry


def with_symbols(strings, symbols, relocations=b"", name=b".rodata"):
    """`symbols` are (name offset, info, value, size), all in one section of 1 MiB."""
    table = b"".join(struct.pack("<IBBHQQ", n, info, 0x10, 2, *rest) for n, info, *rest in symbols)
    parts = [(name, 1, bytes(MB)), (b".strtab", STRTAB, strings), (b".symtab", SYMTAB, table, 3)]
    parts.append((b".rela", RELA, relocations, 4, 2))
    body, sections = b"", []
    for title, kind, contents, *rest in parts:
        sections.append((title, kind, len(body), len(contents), *rest))
        body += contents
    return image(body, sections)


def member(name, size):
    return name.ljust(48) + b"%-10d`\n" % size


def zipped(method, size):
    with zipfile.ZipFile(packed := io.BytesIO(), "w", method) as archive:
        archive.writestr("a.so", elf.MAGIC + bytes(size))
    return packed.getvalue()


def parcel(contents, size=None):
    blob = {"digest": documents.digest_bytes(contents), "size": size or len(contents)}
    name = documents.digest_value({"a": blob["digest"]})
    fields = {"version": 1, "kind": "artifact", "name": name, "target": "a", "file": "a"}
    return documents.encode({**fields, "files": {"a": blob}}) + b"\n" + contents


LONG = b"a" * 4000 + b"\0"
NAMES = b"".join(b"%06d\0" % n for n in range(40_000))
COSTLY = {
    "section names": lambda: image(
        b"", [(n, 1, 0, 0) for n in range(9000)], names=b"a" * MB + b"\0"
    ),
    "overlapping notes": lambda: image(bytes(MB), [(b".n", elf.SHT_NOTE, 0, MB)] * 5000),
    "overlapping images": lambda: (
        holding(b".nv_fatbin", 1, fatbin(b"", MB) * 30_000 + bytes(MB)) + bytes(MB)
    ),
    "needed names": lambda: image(
        LONG + struct.pack("<qQ", elf.DT_NEEDED, 0) * 200_000,
        [(b".s", STRTAB, 0, 4001), (b".d", elf.SHT_DYNAMIC, 4001, 3_200_000, 2)],
        elf.ET_DYN,
    ),
    "symbol names": lambda: with_symbols(LONG, [(0, 4, 0, 0)] * 200_000),
    "overlapping symbols": lambda: with_symbols(NAMES, [(7 * n, 18, 0, MB) for n in range(40_000)]),
    "piled relocations": lambda: with_symbols(
        NAMES, [(7 * n, 18, 0, 1) for n in range(5000)], struct.pack("<QQq", 0, 1, 0) * 20_000
    ),
    "relocations to one table": lambda: with_symbols(
        NAMES,
        [(0, 1, 0, MB), (7, 18, 0, MB)],
        b"".join(struct.pack("<QQq", 8 * n, 1, 0) for n in range(20_000)),
    ),
    "a long number in a name": lambda: with_symbols(
        b"_Z" + b"9" * 5000 + b"__device_stub__\0", [(0, 18, 0, 1)]
    ),
    "compressed images": lambda: holding(
        b".nv_fatbin", 1, fatbin(zstandard.compress(bytes(200 * MB))) * 300
    ),
    "one kernel many times": lambda: holding(
        b".nv_fatbin", 1, fatbin(with_symbols(b"k\0", [(0, 18, 0, 1)] * 400_000, name=b".text.k"))
    ),
    "member names": lambda: (
        b"!<arch>\n" + member(b"//", 4000) + LONG[:4000] + member(b"/0", 0) * 200_000
    ),
    "a thin archive of itself": lambda: b"!<thin>\n" + member(b"binary/", 0) * 4000,
}
COSTLY = {name: ("binary", make) for name, make in COSTLY.items()} | {
    "absent names": (
        "stamp",
        lambda: documents.encode({"absent": {"a/" * MB: list(map(str, range(50_000)))}}),
    ),
    "system names": ("stamp", lambda: documents.encode({"system_files": {"a" * MB: "b/" * 9000}})),
    "half a character": ("stamp", lambda: b'{"absent": {"a": ["\\ud800"]}}'),
    "deep JSON": ("stamp", lambda: b'{"a":' + b"[" * MB),
    "a wide parcel": ("parcel", lambda: b'{"a":[' + b"{}," * (10 * MB) + b"0]}"),
    "a wide result": ("result", lambda: b'{"a":[' + b"{}," * (10 * MB) + b"0]}"),
    "a parcel with a cut fatbin": (
        "parcel",
        lambda: parcel(image(b"", [(b".nv_fatbin", 1, MB, 64)])),
    ),
    "a doubling variable": ("rules", lambda: b"set(a x)\n" + b"set(a ${a}${a} ${a}y)\n" * 3000),
    "a doubling make variable": ("rules", lambda: b"A := x\n" + b"A += $(A)\nA := $(A)\n" * 3000),
}


def capped():
    resource.setrlimit(resource.RLIMIT_AS, (512 * MB, 512 * MB))
    resource.setrlimit(resource.RLIMIT_CPU, (10, 10))
    resource.setrlimit(resource.RLIMIT_FSIZE, (64 * MB, 64 * MB))


@pytest.mark.slow
@pytest.mark.parametrize("name", COSTLY)
def test_a_costly_file_is_read_or_refused_within_the_caps(tmp_path, name):
    target, make = COSTLY[name]
    (tmp_path / "given").write_bytes(make())
    code = f"from tests.buildkit.fuzz import *; {target}(open('given', 'rb').read(), os.getcwd())"
    Workspace(tmp_path, tmp_path / "store").python(code, preexec_fn=capped)


@pytest.mark.parametrize(
    ("method", "cause"), [(zipfile.ZIP_DEFLATED, "too large"), (zipfile.ZIP_BZIP2, "compression")]
)
def test_a_wheel_does_not_blow_up(project, method, cause):
    (project.root / "a.whl").write_bytes(zipped(method, (80 if cause == "too large" else 1) * MB))
    assert cause in project.buildkit("doctor", "a.whl", status=2, preexec_fn=capped).stdout


def test_an_export_is_measured_before_it_is_unpacked(project):
    body = parcel(b"", 1 << 30).partition(b"\n")[0]
    seal = documents.digest_bytes(body).encode() + b" - - " + body
    packed = gzip.compress(bytes(80 * MB), 1)
    (project.root / "big").write_bytes(b"buildkit-export 1\n%s\n%s" % (seal, packed))
    assert "cut off" in project.buildkit("import", "big", status=2, preexec_fn=capped).stderr


def test_a_long_symbol_keeps_its_name(tmp_path):
    (tmp_path / "a.o").write_bytes(with_symbols(b"a" * 9000 + b"\0", [(0, 18, 0, 1)]))
    assert list(Symbols(Binary(str(tmp_path / "a.o")).objects[0]).strong) == ["a" * 9000]


@pytest.fixture(scope="module")
def seeds(tmp_path_factory, nvcc):
    top = tmp_path_factory.mktemp("seeds")
    work = Workspace(top / "project", top / "store")
    work.write(
        {
            "a.c": '#include <stdio.h>\nint main(void) { return puts("hello"); }\n',
            "k.cu": 'extern "C" __global__ void k(int* p) { __shared__ int s[9]; *p = s[*p]; }\n',
        }
    )
    work.launch("cc", "-MD", "-c", "a.c")
    work.launch("cc", "a.o", "-o", "app")
    work.call("ar", "rcs", "liba.a", "a.o")
    work.call(nvcc, "-cubin", "-arch=sm_80", "k.cu")
    read = {path.name: path.read_bytes() for path in work.root.iterdir()}
    images = fatbin(read["k.cubin"]) + fatbin(zstandard.compress(read["k.cubin"]))
    body, _, contents = parcel(read["a.o"]).partition(b"\n")
    seal = documents.digest_bytes(body).encode() + b" - - " + body
    with zipfile.ZipFile(packed := io.BytesIO(), "w", zipfile.ZIP_DEFLATED) as archive:
        archive.writestr("a.so", stamped())
    document = Binary(str(work.root / "a.o")).stamps[0].document
    document = {**document, "tools": {}, "system_files": {"x": "a.h/b.h"}, "links": {"a": "b"}}
    globs = {"glob:*.c": "0", "recursive:a/*.c": "0", "guess:*x": "0", "kind:a": "file"}
    output = {"digest": "0" * 64, "executable": False, "text": False}
    step = {"sources": {"file:a.c": "0"}, "system": "0" * 64, "outputs": {"a.o": output}, "peak": 1}
    step |= dict.fromkeys(("stamp", "stdout", "stderr"), "")
    unit = {"version": 1, "kind": "unit", "name": "key", "result": step, "sizes": {"0" * 64: 9}}
    found = {
        "binary": [read["a.o"], read["liba.a"], read["app"], holding(b".nv_fatbin", 1, images)],
        "stamp": [documents.encode({**document, "configure": globs})],
        "export": [b"buildkit-export 1\n%s\n%s" % (seal, gzip.compress(contents, mtime=0))],
        "parcel": [parcel(stamped()), parcel(b"text")],
        "result": [documents.encode(unit)],
        "wheel": [packed.getvalue()],
        "rules": [
            read["a.d"][:300],
            b"O := $(patsubst %.c,%.o,$(wildcard *.c))\napp: $(O)\n\tcc $^\n%.o: %.c\n\tcc $<\n",
            b"rule r\n  command = cc $in -o $out\nbuild x: r a$ b.o\nbuild b: RERUN_CMAKE | a\n",
            b'project(a)\nset(d x)\nfile(GLOB s "${d}/*.c" ${u}/*)\nif(EXISTS y)\nfile(MD5 v z)',
        ],
    }
    if corpus := os.environ.get("FUZZ_CORPUS"):  # The start of a campaign's.
        for target, files in found.items():
            for data in files:
                documents.write_bytes(f"{corpus}/{target}/{documents.digest_bytes(data)}", data)
    return found


EDGES = [bytes([n]) for n in b'\0\1\x7f\xff$*/"{['] + [b"\xff" * 4, b"\xff" * 8, b"../"]
EDITS = st.tuples(st.integers(0, MB), st.sampled_from(EDGES) | st.binary(min_size=1, max_size=4))


@pytest.mark.parametrize("target", fuzz.TARGETS)
def test_random_damage(seeds, tmp_path, target):
    @settings(max_examples=100, derandomize=True, database=None, deadline=None)
    @given(st.integers(0, 3), st.lists(EDITS, max_size=6), st.none() | st.integers(0, MB))
    def attempt(which, edits, cut):
        data = bytearray(seeds[target][which % len(seeds[target])])
        for at, text in edits:
            at = at * 7919 % len(data)  # Small numbers, which come most, spread over the file.
            data[at : at + len(text)] = text
        fuzz.TARGETS[target](bytes(data[: cut and cut * 7919 % len(data)]), str(tmp_path))

    attempt()


def test_a_strangers_stamp_runs_nothing_and_prints_as_text(project):
    evil = "$(touch ran)`touch ran`;\x1b[2J\nfresh   forged"
    project.write({"a.c": "", "tool": "#!/bin/sh\ntouch ran\n", "../kept.o": "kept"})
    fields = {"files": {evil: "0", "../kept.o": "0"}, "compiler": evil, "unknown": [evil]}
    tools = {str(project.root / "tool"): "0"}
    (project.root / "a.o").write_bytes(stamped(**fields, tools=tools, configure={"glob:/*/*": ""}))
    for words in (["doctor", "--fix"], ["doctor", "a.o"], ["inspect", "a.o"]):
        done = project.buildkit(*words, status=None)
        text = done.stdout + done.stderr
        assert "touch ran" in text and "\x1b" not in text and "\nfresh   forged" not in text
    assert evil in project.json("inspect", "a.o")["units"][0]["inputs"]
    assert {path.name for path in project.root.iterdir()} == {"a.c", "a.o", "tool"}
    assert (project.root.parent / "kept.o").exists()


def test_fix_follows_no_link_out_of_the_build(project):
    rules = "app: out/a.o b.o\n\tcc $^ -o $@\nout/a.o: a.c\n\tcc -c $< -o $@\n"
    project.write({"Makefile": rules + "b.o: b.c\n\tcc -c $<\n", "../far/.keep": ""})
    project.write({"a.c": "int main(void) {}\n", "b.c": "int b;\n"})
    project.call("ln", "-s", "../far", "out")
    project.buildkit("run", "--", "make")
    project.call("sh", "-ec", "mv b.o out/; ln -s out/b.o .; echo >> a.c; echo >> b.c")
    removals = project.json("doctor", ".", "out/a.o", "b.o", "--fix", status=None)["removals"]
    assert [each["path"] for each in removals] == [str(project.root / "app")]
    assert (project.root / "out/a.o").exists() and (project.root / "b.o").exists()
