"""Spells how a function or a command is called, and says whether a change could break a caller.

Parameters are listed in order. `*` marks one that is given by name only, and `=` an optional one.
"""

import inspect

import click


def parameters(call):
    return [
        "*" * (each.kind >= each.KEYWORD_ONLY) + name + "=" * (each.default is not each.empty)
        for name, each in inspect.signature(call).parameters.items()
    ]


def flags(command):
    return [each.name for each in command.params if isinstance(each, click.Argument)] + [
        f"*{flag}={' VALUE' * (not each.is_flag)}"
        for each in command.params
        if isinstance(each, click.Option)
        for flag in each.opts
    ]


def breaks(old, new):
    """Whether a call written against the `old` parameters could fail against the `new`."""
    in_order, new_in_order = ([p for p in each if p[0] != "*"] for each in (old, new))
    added = set(new) - set(old)
    return (
        new_in_order[: len(in_order)] != in_order
        or not set(old) <= set(new)
        or any("=" not in each for each in added)
    )
