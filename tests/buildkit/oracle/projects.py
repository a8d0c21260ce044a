"""One small program under each build tool. Every input shows in what the program prints.

`@1@` marks a digit that an edit may change. No build file names all that its steps read.
"""

import sys
from dataclasses import dataclass, field

UNIT = """#include <stdio.h>
#include <table.h>
#include <%(header)s>
#include "../picked.h"
#include "../linked/value.h"
#if __has_include("optional.h")
#include "optional.h"
#else
#define OPTIONAL 0
#endif
__attribute__((constructor)) static void show(void) {
  printf("%(name)s unit=@1@ header=%%d picked=%%d linked=%%d optional=%%d table=%%d rule=%%d "
         "file=%%d variable=%%d tool=%%d\\n",
         HEADER, PICKED, LINKED, OPTIONAL, TABLE, RULE, FROM_FILE, VARIABLE, TOOL);
}
"""
# The compiler and the generator lie outside the project, and are found through PATH.
COMPILER = '#!/bin/sh\nexec /usr/bin/gcc -DTOOL=@1@ "$@"\n'
GENERATOR = '#!/bin/sh\necho "#define TABLE @1@$(cat "$1"/data/*.txt | tr -d "\\n")" > "$2"\n'
COMMON = {
    "src/one.c": UNIT % {"name": "one", "header": "x.h"},
    "src/two.c": UNIT % {"name": "two", "header": "y.h"},
    "first/.keep": "",
    "second/x.h": "#define HEADER @1@\n",
    "second/y.h": "#define HEADER @2@\n",
    **{f"{v}/pick.h": f"#define PICKED @{n}@\n" for n, v in enumerate(("v1", "v2"), 1)},
    **{f"{v}/value.h": f"#define LINKED @{n}@\n" for n, v in enumerate(("v1", "v2"), 1)},
    "data/a.txt": "@1@\n",
    "flags.cfg": "-DFROM_FILE=@1@\n",
    "../tools/bin/gcc": COMPILER,
    "../tools/bin/generate": GENERATOR,
    "../tools/earlier/.keep": "",
}
LINKS = {"picked.h": ["v1/pick.h", "v2/pick.h"], "linked": ["v1", "v2"]}
MAIN = '#include <stdio.h>\nint main(void) { puts("main=@1@"); }\n'
PROGRAMS = {"main.c": MAIN, "other.c": MAIN}

MAKE = """\
CC = gcc
FLAGS = -Ifirst -Isecond -Iout -DRULE=@1@ $(shell cat flags.cfg) $(EXTRA_CFLAGS)
OBJECTS = $(patsubst src/%.c,out/%.o,$(wildcard src/*.c))
all: out/app other
out/app: out/linked
\tstrip -o $@ $<
out/linked: main.c out/parts.a
\t$(CC) main.c -Wl,--whole-archive out/parts.a -Wl,--no-whole-archive -o $@
out/parts.a: $(OBJECTS)
\tar rcs $@ $^
out/%.o: src/%.c out/table.h
\t$(CC) $(FLAGS) -c $< -o $@
out/table.h:
\tmkdir out && generate . $@
other: other.c
\t$(CC) $< -o $@
"""
MAKE_RECURSIVE = """\
export CC = gcc
-include out/flags.mk
all: out/app other
out/flags.mk:
\tmkdir -p out && echo "FLAGS = $$(cat flags.cfg)" > $@
out/generated.stamp:
\tgenerate . out/table.h && touch $@
out/app: main.c out/generated.stamp
\t$(MAKE) -C src FLAGS="$(FLAGS)"
\t$(CC) main.c $$(find src -name '*.c' | sed 's/c$$/o/') -o out/unfinished
\tmv out/unfinished $@
other: other.c
\t$(CC) $< -o $@
"""
MAKE_BELOW = """\
all: $(patsubst %.c,%.o,$(wildcard *.c))
%.o: %.c
\t$(CC) -I../first -I../second -I../out -DRULE=@1@ $(FLAGS) $(EXTRA_CFLAGS) -MMD -c $<
"""
CMAKE = """\
cmake_minimum_required(VERSION 3.20)
project(demo C)
file(GLOB sources src/*.c)
file(STRINGS flags.cfg flags)
add_custom_command(OUTPUT table.h COMMAND generate ${CMAKE_SOURCE_DIR} table.h)
add_library(parts STATIC ${sources} table.h)
target_include_directories(parts PRIVATE first second ${CMAKE_BINARY_DIR})
target_compile_options(parts PRIVATE -DRULE=@1@ ${flags} $ENV{EXTRA_CFLAGS})
add_executable(app main.c)
target_link_libraries(app -Wl,--whole-archive parts -Wl,--no-whole-archive)
add_executable(other other.c)
"""
MESON = """\
project('demo', 'c')
sources = run_command('sh', '-c', 'ls src/*.c', check: true).stdout().split()
flags = run_command('sh', '-c', 'cat flags.cfg; echo $EXTRA_CFLAGS', check: true).stdout().split()
table = custom_target(
  output: 'table.h',
  command: ['sh', '-c', 'generate $0 $1', meson.current_source_dir(), '@OUTPUT@'])
executable('app', 'main.c', sources, table, c_args: ['-DRULE=@1@'] + flags,
           include_directories: ['first', 'second'])
executable('other', 'other.c')
"""
BUILD_SCRIPT = """\
use std::{env, fs, process::Command};
fn run(line: String) {
    assert!(Command::new("sh").args(["-c", &line]).status().unwrap().success());
}
fn main() {
    let out = env::var("OUT_DIR").unwrap();
    let flags = fs::read_to_string("flags.cfg").unwrap();
    let extra = env::var("EXTRA_CFLAGS").unwrap();
    run(format!("rm -f {out}/*.[oa]; generate . {out}/table.h"));
    for entry in fs::read_dir("src").unwrap() {
        let name = entry.unwrap().file_name().into_string().unwrap();
        if name.ends_with(".c") {
            let flags = format!("-Ifirst -Isecond -I{out} -DRULE=@1@ {} {extra}", flags.trim());
            run(format!("gcc {flags} -c src/{name} -o {out}/{name}.o"));
        }
    }
    run(format!("ar rcs {out}/libparts.a {out}/*.o"));
    println!("cargo:rustc-link-search={out}");
    println!("cargo:rustc-link-lib=static:+whole-archive=parts");
    println!("cargo:rerun-if-changed=build.rs");
}
"""
CARGO = {
    "Cargo.toml": '[package]\nname = "app"\nversion = "0.@1@.0"\nedition = "2021"\n',
    "build.rs": BUILD_SCRIPT,
    "src/main.rs": 'fn main() { println!("main=@1@ {} {}", env!("CARGO_PKG_VERSION"), '
    'include_str!("../text.in")); }\n',
    "text.in": "@1@",
}
SETUP = """\
import glob, os, subprocess
from setuptools import Extension, setup
%s
os.makedirs("build", exist_ok=True)
subprocess.run(["generate", ".", "build/table.h"], check=True)
flags = ["-O0", "-g0", "-DRULE=@1@", open("flags.cfg").read().strip(), os.environ["EXTRA_CFLAGS"]]
sources = ["app.%s", *sorted(glob.glob("src/*.c"))]
modules = [Extension("app", sources, ["first", "second", "build"], extra_compile_args=flags)]
setup(name="app", packages=[], ext_modules=%s)
"""
MODULE = """#include <Python.h>
static PyModuleDef module = {PyModuleDef_HEAD_INIT, "app"};
PyMODINIT_FUNC PyInit_app(void) { return puts("main=@1@"), PyModule_Create(&module); }
"""
CYTHON = {
    "setup.py": SETUP % ("from Cython.Build import cythonize", "pyx", "cythonize(modules)"),
    "app.pyx": 'include "part.pxi"\nprint("main=@1@", PART, flush=True)\n',
    "part.pxi": "PART = @1@\n",
}


@dataclass
class Kind:
    files: dict
    command: list  # The build, once `first` has run.
    product: str  # A glob.
    first: list = field(default_factory=list)
    is_driven: bool = False  # By `buildkit build`; `command` is then only for the truth.

    def starter(self, product):
        return [sys.executable, "-Bc", "import app"] if product.endswith(".so") else [product]


def _cmake(generator, **rest):
    files = {**PROGRAMS, "CMakeLists.txt": CMAKE}
    return Kind(
        files, ["cmake", "--build", "out"], "out/app", ["cmake", "-Bout", "-G", generator], **rest
    )


_IN_PLACE = [sys.executable, "setup.py", "build_ext", "--inplace"]
KINDS = {
    "make": Kind({**PROGRAMS, "Makefile": MAKE}, ["make"], "out/app"),
    "make-recursive": Kind(
        {**PROGRAMS, "Makefile": MAKE_RECURSIVE, "src/Makefile": MAKE_BELOW}, ["make"], "out/app"
    ),
    "cmake-driven": _cmake("Ninja", is_driven=True),
    "cmake-ninja": _cmake("Ninja"),
    "cmake-make": _cmake("Unix Makefiles"),
    "meson": Kind(
        {**PROGRAMS, "meson.build": MESON},
        ["ninja", "-C", "out"],
        "out/app",
        ["meson", "setup", "out"],
    ),
    "cargo": Kind(CARGO, ["cargo", "build", "--offline"], "target/debug/app"),
    "setuptools": Kind(
        {"setup.py": SETUP % ("", "c", "modules"), "app.c": MODULE}, _IN_PLACE, "app.*.so"
    ),
    "cython": Kind(CYTHON, _IN_PLACE, "app.*.so"),
}
