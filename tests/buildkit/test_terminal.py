"""Help, completion and colour, as a terminal gets them."""

import os
import pty
import subprocess
import sys

import click
import pytest

from buildkit.cli._group import group


def every_command(command=group, context=None):
    context = click.Context(command, context, command.name or "buildkit", terminal_width=78)
    yield context
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        yield from every_command(command.get_command(context, name), context)


@pytest.mark.parametrize("context", list(every_command())[1:], ids=lambda each: each.command_path)
def test_help_has_an_example_and_fits_80_columns(context):
    text = context.get_help()
    assert "buildkit " in text.partition("Example")[2]
    assert max(map(len, text.splitlines())) <= 80


def test_bash_completes_commands_targets_and_builds(hello):
    hello.write({"../bin/buildkit": f'#!/bin/sh\nexec "{sys.executable}" -m buildkit "$@"\n'})
    hello.env["PATH"] += f":{hello.root.parent}/bin"
    hello.build("--label", "baseline")
    script = """eval "$(buildkit completion bash)"
        for line in wa "build a" "build --profile de" "diff b" "compare last bas" "hook un"; do
          COMP_WORDS=(buildkit $line) COMPREPLY=(); COMP_CWORD=$((${#COMP_WORDS[@]} - 1))
          _buildkit_completion buildkit; echo "${COMPREPLY[@]}" | grep -o '[a-z]*[g-z][a-z]*'
        done"""
    offered = hello.call("bash", "-c", script).stdout.split()
    assert offered == ["watch", "app", "debug", "baseline", "baseline", "uninstall"]


def on_a_terminal(project, *arguments, **options):
    ours, theirs = pty.openpty()
    streams = {"stdout": theirs, "stderr": theirs, "stdin": subprocess.DEVNULL}
    process = project.start("buildkit", *arguments, **streams, **options)
    os.close(theirs)
    shown = b""
    with open(ours, "rb", buffering=0) as screen, pytest.raises(OSError):
        while True:
            shown += screen.read(4096)
    assert process.wait() == 0
    return shown.decode()


def test_no_color_turns_colour_off(hello):
    hello.env = {k: v for k, v in hello.env.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    hello.build("--label", "old")
    hello.write({"b/value.h": "#define VALUE 2\n#warning mind this\n"})
    for arguments, colour in ((["build"], "\x1b[1;35mwarning:"), (["diff", "old"], "\x1b[32m+#")):
        assert colour in on_a_terminal(hello, *arguments)
        plain = on_a_terminal(hello, *arguments, env={"NO_COLOR": "1"})
        assert "mind this" in plain and "\x1b" not in plain.replace("\r\x1b[K", "")
