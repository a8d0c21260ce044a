"""Whether the flags that a binary was built with are still those that its build would use."""

from __future__ import annotations

import os

from buildkit.doctor.model import Item, shown
from buildkit.doctor.survey import Survey
from buildkit.drivers.foreign.files import UNITS, modified
from buildkit.drivers.foreign.invocation import FLAG_VARIABLE
from buildkit.drivers.foreign.plans import Plan, Rule
from buildkit.inputs import environment
from buildkit.inputs.facts import Reason, named


def _rule_change(before: list[str], now: list[str]) -> str:
    old, new = [w for w in before if w not in now], [w for w in now if w not in before]
    if old and new:
        return f"it was built with {' '.join(old)}, and its rule now says {' '.join(new)}"
    if old or new:
        return f"its rule {'no longer' if old else 'now'} says {' '.join(old or new)}"
    return "the order of the flags in its rule changed"


def _not_in_archive(item: Item, plan: Plan, rule: Rule) -> list[Reason]:
    """Sources that its rule has gained, as through a wildcard."""
    held = {os.path.basename(unit.source) for unit in item.binary.units}
    objects = (
        plan.rules[path] for path in rule.watched if path in plan.rules and path[-2:] == ".o"
    )
    wanted = [
        each.watched[0] for each in objects if each.watched and held and not item.binary.unstamped
    ]
    added = (shown(p) for p in wanted if p.endswith(UNITS) and os.path.basename(p) not in held)
    return [Reason("settings", path, f"{path} has been added to its rule") for path in added]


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


def rule_reasons(survey: Survey, item: Item) -> list[Reason]:
    plan, rule, step = item.build.plan, item.rule, survey.step_of(item)
    if plan is None:
        return []
    if step is None:
        if (
            rule
            and item.binary.kind == "archive"
            and (missing := _not_in_archive(item, plan, rule))
        ):
            return missing
        if survey.journal(item.build.root).saw_made(item.path):
            return []  # An archive or a copy: the steps that made its units speak for it.
        if not item.binary.all_stamps or not (rule or plan.source is None):
            return []
        edited = (shown(path) for path in plan.files if modified(path) > item.date)
        return [
            Reason("unknown", path, f"{path} is newer, and may set other flags") for path in edited
        ]
    digests = survey.project(item.build.root).digests
    edited = (shown(p) for p, digest in step["build_files"].items() if digests.file(p) != digest)
    if rule and rule.is_readable and step["recipe"]:
        if rule.recipe != step["recipe"]:
            return [Reason("settings", item.path, _rule_change(step["recipe"], rule.recipe))]
        if plan.source is None:
            return []
    if plan.source:  # The rules are generated, and so are behind too.
        return [Reason("changed", path) for path in edited]
    return [Reason("unknown", path, f"{path} changed, and may set other flags") for path in edited]
