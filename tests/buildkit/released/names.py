"""Prints the public names of the buildkit that it imports, in the form of `tests/surface.py`."""

import inspect
import json
import runpy
from pathlib import Path

import click

import buildkit
from buildkit.cli._group import group

# By its path, since an import would also put this checkout's buildkit in reach.
surface = runpy.run_path(str(Path(__file__).parents[2] / "surface.py"))
found = {}
for name in buildkit.__all__:
    value = getattr(buildkit, name)
    if inspect.isfunction(value):
        found[name] = surface["parameters"](value)
    elif issubclass(value, Exception):
        found[name] = surface["parameters"](value.__init__)
        found |= {f"{name} is {each.__name__}": [] for each in value.__mro__[1:-2]}
        found |= {f"{name}.{field}": [] for field in vars(value("subject", "cause", "fix"))}
    else:
        found[name] = surface["parameters"](value)
        members = (each for each in dir(value) if each[0] != "_" or each == "__fspath__")
        found |= {f"{name}.{each}": [] for each in members}


def add_commands(words, command):
    found[words] = surface["flags"](command)
    for each in command.params:
        found.update({f"{words} {each.name}={x}": [] for x in getattr(each.type, "choices", ())})
    context = click.Context(command)
    for name in command.list_commands(context) if isinstance(command, click.Group) else ():
        add_commands(f"{words} {name}", command.get_command(context, name))


add_commands("buildkit", group)
print(json.dumps(found))
