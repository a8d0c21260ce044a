"""What holds for every page of the manual, and the page that starts a reader on builds."""

import os
import re
import shlex
import subprocess
import sys
from pathlib import Path

import click
import pytest

from buildkit.cli._group import group as buildkit_commands
from prover.cli import _group as prover_commands

ROOT = Path(__file__).parents[1]
DOCS = ROOT / "docs"
PAGES = [ROOT / "README.md", *sorted(DOCS.rglob("*.md"))]
each_page = pytest.mark.parametrize("page", PAGES, ids=lambda page: str(page.relative_to(ROOT)))


def test_every_page_is_listed():
    index = (DOCS / "README.md").read_text()
    unlisted = [page for page in PAGES[1:] if f"({page.relative_to(DOCS)})" not in index]
    assert unlisted == [DOCS / "README.md"]


@each_page
def test_links_lead_somewhere(page):
    for name, anchor in re.findall(r"\]\(([\w./-]*)(?:#([\w-]+))?\)", page.read_text()):
        target = page.parent / name if name else page
        assert target.exists(), name
        if anchor:
            titles = re.findall(r"^#+ (.*)", target.read_text().lower(), re.MULTILINE)
            assert anchor in [re.sub(r"[^\w-]", "", each.replace(" ", "-")) for each in titles]


def options_of(command):
    names = {name for each in command.params for name in (*each.opts, *each.secondary_opts)}
    if isinstance(command, click.Group):
        context = click.Context(command)
        for name in command.list_commands(context):
            names |= options_of(command.get_command(context, name))
    return names


@each_page
def test_commands_and_options_exist(page):
    code = "\n".join(re.findall(r"(?s)```.*?```|`[^`]+`", page.read_text()))
    called = r"(?m)(?:^|`|\$ |\()(buildkit|prover) ([a-z][a-z-]*)(?![\w./])([^`\n#)]*)"
    for program, name, rest in re.findall(called, code):
        group = buildkit_commands if program == "buildkit" else prover_commands
        context = click.Context(group)
        assert name in group.list_commands(context), f"{program} {name}"
        ours = re.split(r" -- | \| | && ", rest)[0]
        known = options_of(group.get_command(context, name)) | {"--help"}
        assert set(re.findall(r"(?<![\w=-])--[a-z][a-z0-9-]+", ours)) <= known, name + rest


def test_from_a_build_to_fresh(tmp_path):
    command = tmp_path / "bin" / "buildkit"
    command.parent.mkdir()
    command.write_text(f'#!/bin/sh\nexec {shlex.quote(sys.executable)} -m buildkit "$@"\n')
    command.chmod(0o755)
    path = f"{command.parent}:{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
    script = "".join(re.findall(r"(?s)```sh\n(.*?)```", (DOCS / "builds.md").read_text()))
    done = subprocess.run(
        ["bash", "-euc", script],
        cwd=tmp_path,
        env=os.environ | {"PATH": path, "BUILDKIT_STORE": str(tmp_path / "store"), "LC_ALL": "C"},
        stdout=subprocess.PIPE,
        stderr=subprocess.STDOUT,
        text=True,
    )
    assert done.returncode == 0, done.stdout
    promised = ["fresh", "up to date", "answer.h changed", "\n42\n", "\n42\n", "answer.h changed"]
    promised += ["compiled 1", "release: up to date", "\n42\n"]
    at = 0
    for words in promised:
        at = done.stdout.find(words, at) + 1
        assert at, f"{words!r} is not where the page says:\n{done.stdout}"
