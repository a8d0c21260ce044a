"""Whether the flags that a binary was built with are still those that its build would use."""

from __future__ import annotations

import os
import shlex
from collections.abc import Iterator
from contextlib import suppress

from buildkit.base import documents
from buildkit.compile import command as commands
from buildkit.doctor.model import Item
from buildkit.doctor.survey import Survey
from buildkit.drivers.run.invocation import FLAG_VARIABLE
from buildkit.observe.facts import Reason, named
from buildkit.project import environment
from buildkit.project.layout import Layout
from buildkit.project.toolchain import resolve_compiler
from buildkit.tools.plans import Plan, Rule


def rule_change(before: list[str], now: list[str]) -> str:
    old, new = [w for w in before if w not in now], [w for w in now if w not in before]
    if old and new:
        return f"it was built with {' '.join(old)}, and its rule now says {' '.join(new)}"
    if old or new:
        return f"its rule {'no longer' if old else 'now'} says {' '.join(old or new)}"
    return "the order of the flags in its rule changed"


def _commands_in(plan: Plan, rule: Rule) -> Iterator[commands.Command]:
    words, folder = rule.recipe, rule.folder
    with suppress(ValueError):  # A makefile's words still have their quotes.
        words = words if plan.is_ninja else shlex.split(" ".join(words))
    for text in "\0".join(words).split("\0&&\0"):
        argv = commands.without_caches(text.split("\0"))
        if argv[0] == "cd" and argv[1:]:
            folder = os.path.join(folder, argv[1])
            continue
        # A recipe of several lines has its echo first.
        at = next((i for i, word in enumerate(argv) if commands.family_of(word)), 0)
        program = environment.which(argv[at], os.environ)
        if program and (
            found := commands.parse([resolve_compiler(program), *argv[at + 1 :]], folder)
        ):
            yield found


def ruled_commands(plan: Plan, layout: Layout) -> set[str]:
    """The digests that stamps would have of the commands in `plan`'s rules."""
    return {
        documents.digest_value([layout.portable(command.cwd), *command.portable(layout)])
        for rule in plan.rules.values()
        if rule.is_readable
        for command in _commands_in(plan, rule)
    }


def variable_reasons(survey: Survey, item: Item) -> list[Reason]:
    """Only variables that are set now count: doctor often runs without the build's environment."""
    differing = []
    if step := survey.step_of(item):
        read = named(survey.journal(item.build.root).tables[step["system"]], "env")
        differing += [
            n for n, digest in read.items() if digest != environment.digest_of(os.environ, n)
        ]
    if item.script:
        differing += [n for n, value in item.script.variables.items() if value != os.environ.get(n)]
    return [
        Reason("environment", name, f"it was built with another value of {name}")
        for name in differing
        if name in os.environ and FLAG_VARIABLE.search(name)
    ]
