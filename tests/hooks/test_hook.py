"""The hook, under real git and the real pre-commit framework."""

import shutil
import sys
from pathlib import Path

import pytest

from tests.hooks.repository import start_repository

REPOSITORY = Path(__file__).parents[2]


@pytest.fixture
def repo(hello):
    start_repository(hello).buildkit("hook", "install")
    return hello


def commit(repo, *names, status=0):
    """Returns what the hook said."""
    if names:
        repo.call("git", "add", "--", *names)
    return repo.call("git", "commit", "-qm", "change", status=status).stderr


def test_only_content_that_was_built_or_checked_goes_in(repo):
    repo.write({"README": "words\n"})
    commit(repo, "README")
    repo.edit("b/value.h", "1", "2")
    assert "nothing has been built" in commit(repo, "b/value.h", status=1)
    repo.build("-DX=1")
    commit(repo)

    repo.edit("b/value.h", "2", "3")
    said = commit(repo, "b/value.h", status=1)
    assert "b/value.h is staged as no build" in said and "`buildkit build -DX=1`" in said
    repo.buildkit("check")
    repo.edit("b/value.h", "3", "broken")  # The work tree has no say.
    commit(repo)

    repo.call("git", "add", "b/value.h")
    repo.edit("b/value.h", "broken", "4")
    repo.build("-DX=1")
    assert "differs from the work tree" in commit(repo, status=1)
    repo.call("git", "commit", "-qam", "the index that -a makes is the one that counts")

    repo.write({"unused.cu": "not even code\n", "b/spare.h": "nor this\n"})
    commit(repo, "unused.cu", "b/spare.h")
    repo.edit("main.c", "VALUE", "WRONG")
    repo.buildkit("build", status=1)
    assert "main.c" in commit(repo, "main.c", status=1)


def test_edits_go_in_apart_only_if_they_were_compiled_apart(repo):
    repo.write({"b/new.h": "\n", "b/value.h": '#include "new.h"\n#define VALUE 2\n'})
    repo.edit("main.c", "VALUE", "VALUE + 1")
    repo.edit("other.c", "0", "1")
    repo.build()
    commit(repo, "other.c")
    assert "main.c was built" in commit(repo, "main.c", status=1)
    assert "b/new.h, which is not in this commit" in commit(repo, "b/value.h", status=1)
    commit(repo, "b/new.h")


def test_deleted_shadowing_and_globbed_files_and_settings_are_inputs_too(repo):
    with open(repo.root / "CMakeLists.txt", "a") as file:
        file.write("file(GLOB more src/*.c)\ntarget_sources(app PRIVATE ${more})\n")
    repo.write({"src/one.c": "int one;\n", "buildkit.toml": "# none\n"})
    repo.build()
    commit(repo, ".")
    repo.write({"src/notes.md": "\n", "buildkit.toml": "# still none\n"})
    commit(repo, ".")
    repo.write({"src/two.c": "int two;\n", "a/value.h": "#define VALUE 5\n"})
    repo.write({"buildkit.toml": '[defines]\nX = "1"\n'})
    (repo.root / "src/one.c").unlink()
    repo.call("git", "add", ".")
    found = [each["file"] for each in repo.json("hook", "run", status=1)["objections"]]
    assert found == ["a/value.h", "buildkit.toml", "src/one.c", "src/two.c"]
    repo.build()
    commit(repo)


def test_converted_line_endings_links_and_odd_names(repo):
    odd = "b/é *\x1b[31m.h"
    (repo.root / odd).write_bytes(b"#define VALUE 2\r\n")
    (repo.root / "b/value.h").unlink()
    (repo.root / "b/value.h").symlink_to(odd[2:])
    repo.write({".gitattributes": "*.h text\n"})
    repo.build()
    commit(repo, ".")
    (repo.root / odd).write_bytes(b"#define VALUE 3\r\n")
    said = commit(repo, ".", status=1)
    assert "b/é *\\x1b[31m.h is staged" in said and "\x1b" not in said


def test_build_products_stay_out_unless_a_build_reads_them(repo):
    repo.call("gcc", "-c", "other.c", "-o", "vendor.o")
    shutil.copy(repo.build()["paths"]["app"], repo.root / "app")
    repo.write({"model.obj": "v 0 0 0\n", "run": "#!/bin/sh\n"})
    said = commit(repo, ".", status=1)
    assert "app is a build product" in said and "vendor.o is a build product" in said
    assert "model.obj" not in said and "run is" not in said
    repo.call("git", "rm", "-qf", "app")
    repo.edit("CMakeLists.txt", "other.c", "vendor.o")
    repo.build()
    commit(repo, ".")


def test_a_project_in_a_subfolder_with_a_header_beside_it(project):
    project.write(
        {
            "native/CMakeLists.txt": "cmake_minimum_required(VERSION 3.20)\nproject(a C)\n"
            "add_library(a a.c)\n",
            "native/a.c": '#include "../common/a.h"\n',
            "common/a.h": "int a;\n",
        }
    )
    start_repository(project).buildkit("hook", "install")
    project.call("sh", "-c", 'cd native && "$0" -m buildkit build', sys.executable)
    project.write({"example/CMakeLists.txt": "", "example/never_built.c": ""})
    commit(project, ".")
    project.write({"common/a.h": "int b;\n"})
    assert "run `buildkit build` in native" in commit(project, ".", status=1)


def test_an_earlier_hook_is_kept_and_comes_back(hello):
    repo = start_repository(hello)
    earlier = '#!/bin/sh\necho "ran as $(basename "$0")" >&2\ntest ! -e veto\n'
    repo.write({"my hooks/pre-commit": earlier})
    repo.call("git", "config", "core.hooksPath", "my hooks")
    for _ in range(2):
        assert "my hooks/pre-commit" in repo.buildkit("hook", "install").stdout
    repo.write({"README": "1"})
    assert commit(repo, "README") == "ran as pre-commit\n"
    repo.write({"README": "2", "veto": ""})
    commit(repo, "README", status=1)
    (repo.root / "veto").unlink()
    repo.edit("main.c", "VALUE", "2")
    assert "buildkit stopped" in commit(repo, "main.c", status=1)
    for _ in range(2):
        repo.buildkit("hook", "uninstall")
        assert [path.read_text() for path in (repo.root / "my hooks").iterdir()] == [earlier]
    commit(repo)


def test_a_worktree_shares_the_hook_and_has_its_own_builds(hello):
    repo = start_repository(hello)
    repo.call("git", "worktree", "add", "-q", "../second")
    repo.root = repo.root.parent / "second"
    repo.buildkit("hook", "install")
    assert (repo.root.parent / "project/.git/hooks/pre-commit").exists()
    repo.edit("b/value.h", "1", "2")
    commit(repo, ".", status=1)
    repo.build()
    commit(repo)


def test_outside_a_checkout_install_says_so(project):
    ceiling = {"GIT_CEILING_DIRECTORIES": project.root.parent}
    assert "git checkout" in project.buildkit("hook", "install", status=2, env=ceiling).stderr


@pytest.mark.slow
def test_the_pre_commit_framework_runs_it_on_a_cuda_project(project, nvcc, tmp_path):
    pytest.importorskip("pre_commit")
    # A repository of its own, so that this works in a copy with no git data.
    published = type(project)(tmp_path / "published", project.store)
    for folder in ("buildkit", "hooks"):
        skipped = shutil.ignore_patterns("__pycache__")
        shutil.copytree(REPOSITORY / folder, published.root / folder, ignore=skipped)
    shutil.copy(REPOSITORY / ".pre-commit-hooks.yaml", published.root)
    start_repository(published)
    project.cmake("add_library(k k.cu)", "CUDA")
    project.write({"k.cu": '#include "n.cuh"\n__global__ void k(int* x) { *x = N; }\n'})
    project.write({"n.cuh": "#define N 1\n"})
    start_repository(project).build()
    project.env["PRE_COMMIT_HOME"] = str(tmp_path / "pre-commit")
    project.edit("n.cuh", "1", "2")
    project.call("git", "add", ".")
    attempt = (sys.executable, "-m", "pre_commit", "try-repo", published.root)
    assert "n.cuh is staged as no build" in project.call(*attempt, status=1).stdout
    project.buildkit("check")
    assert "Passed" in project.call(*attempt).stdout


def test_a_link_goes_in_once_a_build_has_followed_it(repo):
    repo.write({"c/value.h": "#define VALUE 2\n", "d/value.h": "#define VALUE 3\n"})
    repo.call("sh", "-c", "mv b/value.h b/old.h; ln -s ../c/value.h b/value.h; ln -s c unused")
    repo.build()
    commit(repo, "b", "c", "d", "unused")
    repo.call("sh", "-c", "ln -sf ../d/value.h b/value.h; ln -sfn d unused")
    commit(repo, "unused")
    assert "b/value.h is a link that no build has followed" in commit(repo, "b", status=1)
    repo.build()
    commit(repo)


def test_a_submodule_goes_in_once_its_files_have_been_built(repo):
    repo.write({"dep/n.h": "#define N 1\n", "dep/README": ""})
    repo.write({"other.c": '#include "dep/n.h"\nint other(void) { return N; }\n'})
    repo.call("sh", "-c", "cd dep && git init -q && git add . && git commit -qm first")
    repo.call("git", "submodule", "add", "./dep", "dep")
    repo.build()
    commit(repo, "other.c")
    for name, status in (("README", 0), ("n.h", 1)):
        repo.write({f"dep/{name}": "#define N 2\n"})
        repo.call("git", "-C", "dep", "commit", "-qam", "next")
        said = commit(repo, "dep", status=status)
    assert "dep/n.h is staged as no build" in said
    repo.build()
    commit(repo)


@pytest.mark.parametrize("build", [["build"], ["run", "--", "make"]])
def test_the_sources_of_a_target_that_was_never_built(project, build):
    main = "int main(void) { return 0; }\n"
    project.write({"one.c": main, "two.c": '#include "two.h"\n' + main, "two.h": "", "loose.c": ""})
    if build == ["build"]:
        project.cmake("add_executable(one one.c)\nadd_executable(two two.c)")
    else:
        project.write({"Makefile": "one: one.c\n\tcc $< -o $@\ntwo: two.c\n\tcc $< -o $@\n"})
    start_repository(project).buildkit("hook", "install")
    project.buildkit(*build, "one")
    project.write({"loose.c": "In no target.", "two.h": "int two;\n"})
    commit(project, "loose.c")
    said = commit(project, "two.h", status=1)
    assert "two.h is a source of a target that has not been built" in said and " two`" in said
    project.buildkit(*build, "two")
    commit(project)


def test_a_new_file_that_a_wildcard_takes(project):
    project.write({"Makefile": "app: $(wildcard *.c)\n\tcc $^ -o $@\n", "a.c": "int main() {}\n"})
    start_repository(project).buildkit("hook", "install")
    project.buildkit("run", "--", "make")
    project.write({"b.c": "int b;\n", "README": ""})
    commit(project, "README")
    assert "b.c is new, in a folder that the build lists" in commit(project, "b.c", status=1)
    project.buildkit("run", "--", "make")
    commit(project)
