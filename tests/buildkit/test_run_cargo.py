"""doctor and run on real cargo. The story with nvcc is in test_run_examples.py."""

import json
import shutil
from pathlib import Path

import pytest

pytestmark = pytest.mark.skipif(not shutil.which("cargo"), reason="needs cargo")

# As with the cc crate, one rerun-if-env-changed line is enough to turn cargo's watching off.
SCRIPT = """
fn main() {
    let out = std::env::var("OUT_DIR").unwrap();
    let name = std::env::var("CARGO_PKG_NAME").unwrap();
    let line = format!("cc -c value.c -o {0}/v.o && ar rcs {0}/lib{1}.a {0}/v.o", out, name);
    assert!(std::process::Command::new("sh").args(["-c", &line]).status().unwrap().success());
    println!("cargo:rerun-if-env-changed=CFLAGS");
    println!("cargo:rustc-link-search=native={}\\ncargo:rustc-link-lib=static={}", out, name);
}
"""


def manifest(name, rest=""):
    return f'[package]\nname = "{name}"\nversion = "0.1.0"\nedition = "2021"\n{rest}\n'


def crate(folder, name, value):
    return {
        f"{folder}/Cargo.toml": manifest(name),
        f"{folder}/build.rs": SCRIPT,
        f"{folder}/value.c": f"int value(void) {{ return {value}; }}\n",
        f"{folder}/src/lib.rs": 'extern "C" { pub fn value() -> i32; }\n',
    }


def main(body=""):
    return f'fn main() {{ print!("{{}}", unsafe {{ one::value() }}); {body} }}\n'


def by_code(report):
    return {each["code"]: each for each in report["findings"]}


@pytest.fixture
def app(project):
    project.env.pop("CARGO_TARGET_DIR", None)
    project.env["CARGO_NET_OFFLINE"] = "true"
    dependencies = '[dependencies]\none = { path = "one" }\n[workspace]'
    project.write({"Cargo.toml": manifest("app", dependencies), "src/main.rs": main()})
    project.write(crate("one", "one", 1))
    return project


def test_a_source_that_cargo_never_hears_of_and_fix(app):
    app.call("cargo", "build")
    assert by_code(app.json("doctor"))["unwatched-input"]["severity"] == "warning"
    app.write({"one/value.c": "int value(void) { return 2; }\n"})
    assert app.call("cargo", "run").stdout == "1"
    found = by_code(app.json("doctor", status=1))
    assert "one/value.c" in found["stale"]["message"]
    assert found["unwatched-input"]["severity"] == "error"

    removed = [Path(each["path"]) for each in app.json("doctor", "--fix")["removals"]]
    assert removed and all(path.is_relative_to(app.root / "target") for path in removed)
    assert app.call("cargo", "run").stdout == "2"

    app.edit("one/build.rs", "rerun-if-env-changed=CFLAGS", "rerun-if-changed=value.c")
    (app.root / "one/build.rs").touch()
    app.call("cargo", "build")
    assert list(by_code(app.json("doctor"))) == ["unknown"]

    app.write({"one/value.c": "int value(void) { return 3; }\n"})
    app.call("cargo", "build", "-p", "one")  # The library is new; the program is not.
    assert "older copy" in by_code(app.json("doctor", status=1))["stale"]["message"]


def test_a_rust_program_reports_its_fingerprint_and_rust_edits_count(app):
    shutil.copy(app.buildkit("where", "rust").stdout.strip(), app.root / "src/stamp.rs")
    report = 'print!(" {}", stamp::fingerprint().unwrap_or_default());'
    app.write({"src/main.rs": "#![deny(warnings)]\nmod stamp;\n" + main(report)})
    app.edit("Cargo.toml", "[workspace]", "[workspace]\n[profile.dev]\nstrip = true")
    assert app.call("cargo", "run").stdout == "1 "
    printed = app.buildkit("run", "--", "cargo", "run").stdout
    assert printed == "1 " + app.json("inspect", "target/debug/app")["fingerprint"]

    app.edit("one/build.rs", "cc -c", "cc -Dreturn='return 10+' -c")
    app.edit("src/main.rs", '" {}"', '"+{}"')
    message = by_code(app.json("doctor", status=1))["stale"]["message"]
    assert "one/build.rs changed" in message and "src/main.rs changed" in message
    assert app.buildkit("run", "--", "cargo", "run").stdout.startswith("11+")
    assert "Compiling" not in app.buildkit("run", "--", "cargo", "run").stderr
    assert {each["state"] for each in app.json("doctor")["libraries"]} == {"fresh"}


@pytest.mark.slow
def test_each_compiler_message_is_printed_once_and_a_failed_probe_never(app):
    probe = "echo x > {0}/probe.c; cc -c {0}/probe.c -o {0}/probe.o 2> {0}/probe.log; cc -c"
    app.edit("one/build.rs", "cc -c", probe)
    app.write({"one/value.c": '#warning "mind this"\nint value(void) { return 1; }\n'})
    stderr = app.buildkit("run", "--", "cargo", "build").stderr
    assert stderr.count("value.c:1") == 1 and "probe" not in stderr
    assert "error" in next(app.root.glob("target/debug/build/*/out/probe.log")).read_text()
    app.edit("one/value.c", "return 1", "return nothing")
    stderr = app.buildkit("run", "--", "cargo", "build", status=101).stderr
    assert stderr.count("first use") == 1 and "cannot compile one/value.c" in stderr


@pytest.mark.slow
def test_lto_tests_and_a_script_that_changes_what_it_linked(app):
    again = "; echo 'int main(){{}}' > {0}/m.c; cc {0}/m.c {0}/lib{1}.a -o {0}/m"
    again += "; cc -c {0}/m.c -Dmain=other -o {0}/m.o; ar rs {0}/lib{1}.a {0}/m.o"
    app.edit("one/build.rs", '{0}/v.o", out', "{0}/v.o" + again + '", out')
    app.edit("Cargo.toml", "[workspace]", "[workspace]\n[profile.dev]\nlto = true")
    check = "#[test] fn it_is_one() { assert_eq!(unsafe { one::value() }, 1); }"
    app.write({"src/main.rs": main() + check})
    assert "fresh" in app.buildkit("run", "--", "cargo", "test").stderr.splitlines()[-1]
    assert "Compiling" not in app.buildkit("run", "--", "cargo", "test").stderr
    app.edit("one/value.c", "1", "2")
    assert "left: 2" in app.buildkit("run", "--", "cargo", "test", status=101).stdout


def test_a_prebuilt_archive_that_is_replaced(app):
    make = "cc -c one/value.c -o v.o && ar rcs one/libone.a v.o && rm v.o"
    lines = "cargo:rerun-if-changed=build.rs\\ncargo:rustc-link-lib=static=one\\n"
    search = f"cargo:rustc-link-search=native={app.root}/one"
    app.write({"one/build.rs": f'fn main() {{ println!("{lines}{search}"); }}'})
    app.call("sh", "-c", make)
    app.call("cargo", "build")
    app.edit("one/value.c", "1", "2")
    app.call("sh", "-c", make)
    assert app.call("cargo", "run").stdout == "1"
    assert "older copy of one/libone.a" in by_code(app.json("doctor", status=1))["stale"]["message"]
    assert app.buildkit("run", "--", "cargo", "run").stdout == "2"
    assert "Compiling" not in app.buildkit("run", "--", "cargo", "run").stderr


def test_two_crates_bundle_one_symbol(app):
    app.write({**crate("two", "two", 2), "src/main.rs": "use two as _;\n" + main()})
    app.edit("Cargo.toml", "[workspace]", 'two = { path = "two" }\n[workspace]')
    winner = {"1": "libone.a", "2": "libtwo.a"}[app.call("cargo", "run").stdout]
    message = by_code(app.json("doctor", status=1))["duplicate-symbol"]["message"]
    assert "libone.a " in message and "libtwo.a " in message and "define value" in message
    assert message.endswith(winner + " won")


def test_a_vendored_copy_and_a_patch_that_the_lock_does_not_use(app):
    registry = app.root.parent / "registry"
    registry.mkdir()
    (app.root / "one").rename(registry / "one")
    (registry / "one/.cargo-checksum.json").write_text(json.dumps({"files": {}, "package": None}))
    source = f'[source.crates-io]\nreplace-with = "here"\n[source.here]\ndirectory = "{registry}"\n'
    app.write({".cargo/config.toml": source})
    app.edit("Cargo.toml", '{ path = "one" }', '"0.1"')
    app.call("cargo", "build")
    assert "unused-copy" not in by_code(app.json("doctor"))

    shutil.copytree(registry / "one", app.root / "vendor/one")
    assert by_code(app.json("doctor"))["unused-copy"]["severity"] == "note"
    app.write({"vendor/one/value.c": "int value(void) { return 2; }\n"})
    finding = app.json("doctor", status=1)["findings"][0]
    assert finding["code"] == "unused-copy" and "vendor/one/value.c" in finding["message"]

    patch = '[patch.crates-io]\none = { path = "vendor/one" }\n[workspace]'
    app.edit("Cargo.toml", "[workspace]", patch)
    app.edit("vendor/one/Cargo.toml", "0.1.0", "0.2.0")
    assert app.call("cargo", "run").stdout == "1"
    assert "[patch] for one is not used" in app.json("doctor", status=1)["findings"][0]["message"]
    app.edit("vendor/one/Cargo.toml", "0.2.0", "0.1.1")
    app.call("cargo", "update")
    assert app.call("cargo", "run").stdout == "2"
    assert "unused-copy" not in by_code(app.json("doctor"))


def test_notes_of_another_shape_are_no_evidence_and_no_crash(app, tmp_path):
    app.env["CARGO_TARGET_DIR"] = str(tmp_path / "elsewhere")
    app.call("cargo", "build")
    for text in ('{"deps": [[1, "x", false, -1]], "local": [{"RerunIfChanged": 3}]}', "[", "{}"):
        for path in (tmp_path / "elsewhere/debug/.fingerprint").glob("*/*.json"):
            path.write_text(text)
        library, program = sorted(app.json("doctor")["libraries"], key=lambda each: each["kind"])
        assert library["state"] == program["state"] == "unknown"
        assert library["linked_into"] == [program["path"]]  # Its bytes still tell.


@pytest.mark.slow
def test_a_kernel_that_is_embedded_as_ptx(app, nvcc):
    script = """fn main() {
        let out = std::env::var("OUT_DIR").unwrap() + "/k.ptx";
        std::process::Command::new("nvcc").args(["-ptx", "k.cu", "-o", &out]).status().unwrap();
        println!("cargo:rerun-if-changed=k.cu");
    }"""
    body = 'fn main() { print!("{}", include_str!(concat!(env!("OUT_DIR"), "/k.ptx"))); }'
    kernel = '#include "k.cuh"\n__global__ void k(int* p) { *p = N; }\n'
    app.write({"Cargo.toml": manifest("app", "[workspace]"), "build.rs": script})
    app.write({"src/main.rs": body, "k.cu": kernel, "k.cuh": "#define N 4321\n"})
    app.env["PATH"] += f":{Path(nvcc).parent}"
    assert "4321" in app.buildkit("run", "--require-cuda", "--", "cargo", "run").stdout
    app.edit("k.cuh", "4321", "8765")
    assert {"stale", "unwatched-input"} == set(by_code(app.json("doctor", status=1)))
    assert "8765" in app.buildkit("run", "--", "cargo", "run").stdout
