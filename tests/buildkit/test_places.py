"""Odd names, and folders that cannot be written: each works, or the error says what to change."""

import ctypes
import os
import shutil
from pathlib import Path

import pytest

import buildkit

ODD = "é 'q' $HOME #1 `id` %s"
ANYTHING = ODD + ' ; "\n\\ \x1b[31m'  # CMake takes none of these in a folder of its own.


def without_roots_powers():
    """Makes permissions count in the child, even if the tests are run by root."""
    drop_from_bounding_set, override_permissions = 24, 1
    ctypes.CDLL(None).prctl(drop_from_bounding_set, override_permissions, 0, 0, 0)


def test_names_stay_text(hello):
    project = hello.clone(ODD, hello.store.with_name(ANYTHING))
    source, header = "é 'q' #1 \x1b[31m.c", ODD + ";.h"
    project.write({source: f'#include "{header}"\n#warning w\n', header: "int one;\n"})
    project.edit("CMakeLists.txt", "other.c", f'"{source}"')
    assert project.build()["compiled"] == ["main.c", source]
    project.edit(header, "one", "two")
    assert f"{header} changed" in project.buildkit("path", "app", status=1).stderr
    done = project.buildkit("build")
    assert "\\x1b[31m.c" in done.stderr and "\x1b" not in done.stdout + done.stderr
    assert project.output() == "1"


@pytest.mark.parametrize("character", ';"\n')
def test_a_folder_that_cmake_would_take_for_another_is_refused(hello, character):
    stderr = hello.clone(f"pro{character}ject").buildkit("build", status=2).stderr
    assert repr(character) in stderr and "rename" in stderr


def test_with_no_path_to_preload_from_it_says_what_to_set(hello, tmp_path):
    (temporary := tmp_path / "my files").mkdir()
    env = {"TMPDIR": temporary, "BUILDKIT_STORE": tmp_path / "my store"}
    assert "set TMPDIR" in hello.buildkit("build", status=2, env=env).stderr
    assert not os.listdir(temporary)


def test_text_that_the_locale_lacks_says_what_to_set(hello):
    hello.write({"buildkit.toml": 'defines.NAME = "é"'})
    env = {"LC_ALL": "C", "PYTHONUTF8": 0, "PYTHONCOERCECLOCALE": 0}
    assert "PYTHONUTF8=1" in hello.buildkit("build", status=2, env=env).stderr


def test_a_read_only_project_and_home(hello, tmp_path):
    (home := tmp_path / "home").mkdir()
    hello.call("chmod", "-R", "a-w", ".", home)
    as_user = {"preexec_fn": without_roots_powers}
    try:
        hello.call("touch", "proof", status=1, **as_user)
        no_store = {"HOME": home, "BUILDKIT_STORE": "", "XDG_CACHE_HOME": ""}
        refusal = hello.buildkit("build", status=1, env=no_store, **as_user).stderr
        assert "set BUILDKIT_STORE" in refusal

        built = hello.build(env={"HOME": home}, **as_user)
        assert not (hello.root / ".buildkit").exists()
        hello.call("chmod", "-R", "a-w", hello.store)
        assert hello.build(env={"HOME": home}, **as_user)["artifacts"] == built["artifacts"]
        assert hello.json("path", "app", **as_user)["path"] == built["paths"]["app"]
    finally:
        hello.call("chmod", "-R", "u+w", tmp_path)


def test_a_user_with_no_home_gets_no_store_in_the_project(hello):
    no_home = (
        "import os, pwd, sys\nfrom buildkit.__main__ import main\n"
        "for name in ('HOME', 'BUILDKIT_STORE'): os.environ.pop(name, None)\n"
        "pwd.getpwuid, sys.argv = {}.__getitem__, ['buildkit', 'build']\nsys.exit(main())"
    )
    stderr = hello.python(no_home, status=1, env={"XDG_CACHE_HOME": "relative"}).stderr
    assert "no home" in stderr and "set BUILDKIT_STORE" in stderr
    assert not {"~", "relative"} & set(os.listdir(hello.root))


def test_stamps_hold_no_secret_and_no_home_folder(hello, tmp_path):
    (tmp_path / "alice-link").symlink_to(home := tmp_path / "alice")
    gcc = f'#!/bin/sh\nexec {shutil.which("gcc")} "$@" # $TOKEN\n'
    hello.write({"../alice/sdk/bin/gcc": gcc, "../alice/own.h": "", "../alice/sdk/sdk.h": ""})
    hello.env |= {"HOME": f"{home}-link", "TOKEN": "s3cret", "CC": f"{home}/sdk/bin/gcc"}
    flags = f"-DKEY=s3cret -I{home} -isystem {home}-link/sdk -include own.h -include sdk.h"
    app = hello.build(f"-DCMAKE_C_FLAGS={flags}")["paths"]["app"]
    data = Path(app).read_bytes()
    assert b"~/own.h" in data and b"~/sdk/bin/gcc" in data
    assert b"alice" not in data and b"s3cret" not in data
    hello.buildkit("doctor", app)
    hello.write({"../alice/stdio.h": ""})
    assert "stdio.h was added" in hello.buildkit("doctor", app, status=1).stdout


def test_with_the_store_lost_the_work_tree_speaks_for_what_no_stamp_lists(hello, monkeypatch):
    with (hello.root / "CMakeLists.txt").open("a") as listing:
        listing.write("add_custom_command(TARGET app POST_BUILD COMMAND sh ../../finish.sh)\n")
    hello.write({"finish.sh": "true\n"})
    app = shutil.copy(hello.build()["paths"]["app"], hello.root)
    monkeypatch.setenv("BUILDKIT_STORE", str(hello.store.with_name("empty")))
    buildkit.assert_fresh(app, hello.root)
    for name, old, new in [("finish.sh", "true", "strip app"), ("CMakeLists.txt", "a b", "b a")]:
        hello.edit(name, old, new)
        with pytest.raises(buildkit.StaleBuildError, match=f"{name} changed"):
            buildkit.assert_fresh(app, hello.root)
        hello.edit(name, new, old)
    shutil.rmtree(hello.root / ".buildkit")
    with pytest.raises(buildkit.StaleBuildError, match="cannot be shown"):
        buildkit.assert_fresh(app, hello.root)
