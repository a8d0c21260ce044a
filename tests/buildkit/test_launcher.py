"""The launcher by itself, and the readers of binaries."""

import json
import random

from buildkit.binary import elf
from buildkit.binary.contents import Binary

FLAGS = ("-Ia", "-I", "b")


def outcomes(project):
    lines = (project.root / "events").read_text().splitlines()
    return [json.loads(line)["outcome"] for line in lines]


def test_it_caches_compiles_and_links_and_passes_the_rest_through(hello):
    hello.env["BUILDKIT_EVENTS"] = str(hello.root / "events")
    for _ in range(2):
        hello.launch("gcc", *FLAGS, "-MMD", "-c", "main.c")
        hello.launch("gcc", "main.o", "other.c", "-oapp", "-Wl,-Map=app.map")
        assert hello.call("./app").stdout == "1\n"
        for name in ("main.o", "main.d", "app", "app.map"):
            (hello.root / name).unlink()
    assert "printf" in hello.launch("gcc", *FLAGS, "-E", "main.c").stdout
    hello.launch("gcc", *FLAGS, "-c", "main.c", "other.c")
    hello.launch("gcc", "-c", "other.c", "-o", "/dev/null")
    hello.launch("ar", "rc", "both.a", "main.o", "other.o")
    assert "outer.h" in hello.launch("gcc", "-c", "main.c", status=1).stderr
    assert outcomes(hello) == ["ran", "ran", "hit", "hit", "failed"]
    assert "fix:" in hello.launch("no-such-compiler", status=1).stderr


def test_stamping_changes_no_section_and_holds_no_flag_or_folder(hello):
    flags = (*FLAGS, "-DTOKEN=s3cret", "-c", "main.c")
    hello.launch("gcc", *flags)
    hello.call("gcc", *flags, "-o", "plain.o")
    stamped, plain = (elf.Elf(elf.load(str(hello.root / name))) for name in ("main.o", "plain.o"))
    for section in plain.sections:
        if section.name != ".shstrtab":
            assert stamped.contents(stamped.section(section.name)) == plain.contents(section)
    assert b"s3cret" not in stamped.data and bytes(hello.root) not in stamped.data

    hello.launch("gcc", "main.o", "-o", "app")
    stack = next(
        line for line in hello.call("readelf", "-lW", "app").stdout.splitlines() if "STACK" in line
    )
    assert " RW " in stack


def test_damaged_binaries_raise_only_format_errors(hello):
    hello.launch("gcc", *FLAGS, "-c", "main.c")
    hello.launch("gcc", "main.o", "-o", "app")
    hello.call("ar", "rc", "lib.a", "main.o")
    chance, refused = random.Random(1), 0
    for name in ("main.o", "app", "lib.a") * 150:
        data = bytearray((hello.root / name).read_bytes())
        for _ in range(4):
            data[chance.choice([chance.randrange(200), -chance.randrange(2500)])] = (
                chance.randrange(256)
            )
        (hello.root / "bad").write_bytes(data[: chance.choice([None, chance.randrange(len(data))])])
        try:
            binary = Binary(str(hello.root / "bad"))
            _ = binary.fingerprint, binary.archs, binary.needed, binary.units
        except elf.FormatError:
            refused += 1
    assert 0 < refused < 450
    for path in ("main.c", "missing", "b"):
        assert "cause:" in hello.buildkit("inspect", path, status=2).stderr
