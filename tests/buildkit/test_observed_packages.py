"""Under `run`, a Python package holds the files that a build from nothing would give it."""

import sys
import zipfile

import pytest

from tests.buildkit.oracle.projects import MODULE

pytestmark = pytest.mark.slow

SETUP = """from setuptools import Extension, find_packages, setup
module = Extension("kit.app", ["app.c"], extra_compile_args=["-O0"])
setup(name="kit", packages=find_packages(), ext_modules=[module], include_package_data=True)
"""
FILES = {
    "setup.py": SETUP,
    "MANIFEST.in": "recursive-include kit *.cuh\n",
    "app.c": MODULE,
    "kit/__init__.py": "",
    "kit/edited.py": "1",
    "kit/removed.py": "",
}
PIP = [sys.executable, "-m", "pip"]
OPTIONS = ["--no-build-isolation", "--no-deps", "."]


def test_a_wheel_follows_each_file_that_comes_goes_or_changes(project):
    def packed():
        project.buildkit("run", "--", *PIP, "wheel", "-w", "dist", *OPTIONS)
        with zipfile.ZipFile(*project.root.glob("dist/*.whl")) as archive:
            return {name: archive.read(name) for name in archive.namelist()}

    project.write(FILES)
    assert "kit/removed.py" in packed()
    (wheel,) = project.root.glob("dist/*.whl")
    project.write({"NOTES.md": "Unread.\n"})
    project.buildkit("doctor", wheel)
    added = ["kit/added.py", "kit/added.cuh", "kit/below/__init__.py", "other/__init__.py"]
    for name in [*added, "LICENSE"]:
        project.write({name: ""})
        assert name.split("/__")[0] in project.buildkit("doctor", wheel, status=1).stdout
    project.edit("kit/edited.py", "1", "2")
    (project.root / "kit/removed.py").unlink()
    files = packed()
    assert files.keys() > set(added) and "kit/removed.py" not in files
    assert files["kit/edited.py"] == b"2"


@pytest.mark.parametrize(
    "command",
    [
        [*PIP, "install", "--upgrade", "--target", "../site", *OPTIONS],
        [sys.executable, "setup.py", "build", "--build-lib", "../site"],
    ],
    ids=["installed", "built"],
)
def test_copies_follow_their_originals(project, command):
    project.write(FILES)
    project.buildkit("run", "--", *command)
    project.edit("kit/edited.py", "1", "2")
    (project.root / "kit/removed.py").unlink()
    project.buildkit("run", "--", *command)
    copies = {path.name: path.read_text() for path in project.root.parent.glob("site/kit/*.py")}
    assert copies == {"__init__.py": "", "edited.py": "2"}
