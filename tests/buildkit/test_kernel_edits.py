"""An edit to a kernel skips the host compile, and the object is still nvcc's, byte for byte."""

import random
import subprocess

import pytest

from buildkit.binary import elf, resizing
from buildkit.compile import command as commands
from buildkit.compile import reproducible, stamping
from buildkit.compile.nvcc import early_host, host_text
from buildkit.compile.runner import Runner
from buildkit.project.layout import Layout
from buildkit.store.projects import Project
from buildkit.store.store import Store

SOURCE = """#include "body.cuh"
template <int N> __global__ void brief(int* p) { *p = 55; }
__constant__ int table[2] = {1, 2};
template <int N> __global__ void fill(int* p) {
  *p = N * 11;  // more
}
template <class F> __global__ void apply(F f, int* p) { *p = f(); }
static __global__ void plain(int* p) { *p = helper(table[*p]) + 55; }
alignas(64) double scale[8] = {1};
double run(int* p) {
  brief<1><<<1, 1>>>(p);
  fill<1><<<1, 1>>>(p);
  plain<<<1, 1>>>(p);
  apply<<<1, 1>>>([] __device__() { return 22; }, p);
  return scale[*p] * 44;  // host
}
"""
LONGER = "\n  for (int i = 1; i < *p; ++i)\n    p[i] += p[i - 1] / i;  // more"
PLAIN = ["-arch=sm_80", "--extended-lambda"]
SMALL = "__global__ void k(int* p) {\n  *p = 11;  // more\n}\nint idle(int unused) { return 0; }\n"


class Unit:
    """Compiles k.cu with no stamp added, so that the whole file can be compared with nvcc's."""

    def __init__(self, project, nvcc, flags):
        self.project, self.nvcc, self.flags = project, nvcc, [*flags, "-c", "k.cu", "-o", "k.o"]
        root, store = str(project.root), Store(str(project.store))
        store.create()
        self.runner = Runner(Project(root, store), Layout(root), project.env, jobs=4)
        self.command = commands.parse([nvcc, *self.flags], root)
        self.compile()

    def compile(self):
        self.event = self.runner.run(self.command).event
        assert self.event.succeeded, self.event.stderr

    def skips_host_after(self, old, new, name="k.cu"):
        self.project.edit(name, old, new)
        self.compile()
        ours = (self.project.root / "k.o").read_bytes()
        compiler = self.runner.compilers.of(self.command)
        added = reproducible.flags_for(self.command, self.runner.layout, compiler)
        said = self.project.call(self.nvcc, *added, *self.flags).stderr
        assert ours == (self.project.root / "k.o").read_bytes()
        assert said == self.event.stderr
        return next(stored for name, *_, stored in self.event.passes if name == "host compile")


@pytest.fixture
def unit(project, nvcc, monkeypatch):
    monkeypatch.setattr(stamping, "stamp_object", lambda *_: False)
    monkeypatch.setattr(early_host, "WORTH_GUESSING", float("inf"))

    def make(flags, source=SOURCE):
        helper = "inline __device__ int helper(int x) { return x + 33; }\n"
        project.write({"k.cu": source, "body.cuh": helper})
        return Unit(project, nvcc, flags)

    return make


def test_templates_lambdas_and_headers(unit):
    built = unit([*PLAIN, "-O3", "-Xcompiler", "-fPIC,-Wall"])
    assert built.skips_host_after("// more", LONGER)
    assert built.skips_host_after("return 22", "return 23")
    assert built.skips_host_after("33;", "x * x / 7;\n", "body.cuh")
    assert not built.skips_host_after("// host", "\n  fill<2><<<1, 1>>>(p);")


@pytest.mark.slow
@pytest.mark.parametrize(
    "flags",
    [["-rdc=true"], ["-gencode=arch=compute_90,code=sm_90", "-lineinfo"]],
    ids=["relocatable", "two architectures"],
)
def test_other_kinds_of_device_code(unit, flags):
    assert unit([*PLAIN, *flags]).skips_host_after("55;", "56;" + LONGER + "\n")


@pytest.mark.slow
def test_host_code_that_asks_for_its_line_is_compiled_when_that_moves(unit):
    asks = "int line(int at = __builtin_LINE()) { return at; }\nint here() { return line(); }\n"
    built = unit(["-arch=sm_80"], SMALL + asks)
    assert built.skips_host_after("// more", LONGER.replace("\n", " "))
    assert not built.skips_host_after("// more", "\n")


@pytest.mark.slow
def test_debug_information_holds_lines_and_the_fatbins_length(unit):
    built = unit(["-gencode=arch=compute_80,code=sm_80", "-g"], SMALL)
    assert built.skips_host_after("11", "12")
    assert not built.skips_host_after("// more", LONGER.replace("\n", " "))
    assert not built.skips_host_after("// more", "\n")


@pytest.mark.slow
@pytest.mark.parametrize("option", ["-flto,-ffat-lto-objects", "-fsanitize=undefined", "-Wall,-W"])
def test_what_else_holds_lines_is_never_reused_wrongly(unit, option):
    built = unit(
        ["-arch=sm_80", "-Xcompiler", option], SMALL + "int twice(int x) { return x + x; }\n"
    )
    assert not built.skips_host_after("// more", LONGER)


CHECKED = """#include <cassert>
int check(int line, int value, int at = __builtin_LINE());
#define CHECK(value) check(__LINE__, value)
#define JOIN(a, b) a##b
#define NAMED(line) JOIN(registered, line)
__global__ void k(int* p) {
  *p = 11;  // more
}
template <int N> __global__ void fill(int* p) {
  if (*p) {
    *p = N * 16;  // other
  }
}
int NAMED(__LINE__) = 14;
int run(int* p) {
  fill<16><<<16, 17>>>(p), k<<<1, 1>>>(p);
  assert(*p != 17);
  return CHECK(18) +
         CHECK(20);  // host
}
"""


@pytest.mark.parametrize(
    "flags", [["-O2"], pytest.param(["-rdc=true"], marks=pytest.mark.slow)], ids=lambda f: f[0]
)
def test_host_code_whose_lines_move_is_compiled_ahead(unit, monkeypatch, flags):
    monkeypatch.setattr(early_host, "WORTH_GUESSING", 0)
    built = unit(["-arch=sm_80", *flags], CHECKED)
    assert built.skips_host_after("// more", LONGER)
    assert built.skips_host_after("// other", "\n  }\n" + "\n" * 9 + "  if (p[1]) {\n    ++*p;")
    assert not built.skips_host_after("20);  // host", "21);\n")


@pytest.mark.slow
def test_a_wrong_guess_is_not_used(unit, monkeypatch):
    monkeypatch.setattr(early_host, "WORTH_GUESSING", 0)
    built = unit(["-arch=sm_80"], SMALL + "int line() { return __LINE__; }\n")
    assert not built.skips_host_after("(int* p) {", "(long* p) {\n")


@pytest.mark.slow
def test_a_warning_is_repeated_while_the_lines_that_it_quotes_are_the_same(unit, monkeypatch):
    monkeypatch.setattr(early_host, "WORTH_GUESSING", 0)
    built = unit(["-arch=sm_80", "-Xcompiler", "-Wextra,-Wunused"], SMALL)
    assert "int idle(int unused)" in built.event.stderr
    assert built.skips_host_after("11", "*p / 7")
    assert built.skips_host_after("// more", LONGER)
    built.skips_host_after("return 0; }", "return 0; }  // quoted")
    assert "// quoted" in built.event.stderr


def test_only_blocks_that_are_surely_skipped_are_left_out():
    def code(text):
        return host_text.read(b'# 1 "k.cu"\n' + text, str).code

    nested = b"a;\n#if 0\n#if 0\nx\n#endif\n%b\n#endif\nb;\n"
    assert code(nested % b"one") == code(nested % b"two\nlines")
    for kept in (b"#if 0\n#else\n%b\n#endif\n", b's = R"(\n#if 0\n%b\n#endif\n)";\n', b"#if 0\n%b"):
        assert code(kept % b"one") != code(kept % b"two")
    assert code(b"a;\n# 1\nb;\n") != code(b"a;\n# 2\nb;\n") == code(b"a;\n# 9\nb;\n")


@pytest.mark.parametrize("seed", range(8))
def test_a_resized_section_is_laid_out_as_the_assembler_does(tmp_path, seed):
    def compiled(source):
        command = ["gcc", "-x", "c", "-c", "-", "-o", tmp_path / "a.o"]
        subprocess.run(command, input=source, text=True, check=True)
        return (tmp_path / "a.o").read_bytes()

    chance = random.Random(seed)
    sections = [
        f'.section .s{at},\\"aw\\",{chance.choice(["@progbits", "@progbits", "@nobits"])}\\n'
        f".balign {1 << chance.randrange(8)}\\n.zero {chance.choice([0, 1, 8, 77])}\\n"
        for at in range(12)
    ]
    sections.insert(4, '.section .chosen,\\"a\\"\\n.balign 8\\n.fill SIZE,1,7\\n.data\\n.quad x\\n')
    text, size = f'asm("{"".join(sections)}.text");', 8 * chance.randrange(1, 99)
    limit = resizing.alignment_limit(elf.Elf(compiled(resizing.PROBE_SOURCE)))
    small = elf.Elf(compiled(text.replace("SIZE", "8")))
    resized = resizing.with_contents(small, ".chosen", b"\7" * size, limit)
    assert resized == compiled(text.replace("SIZE", str(size)))
