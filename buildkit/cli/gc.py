from __future__ import annotations

import re

import click

from buildkit.base.errors import UsageError
from buildkit.cli._common import echo_json, json_option
from buildkit.freshness import retention
from buildkit.project.option_values import parse_size
from buildkit.store.store import Store

_SECONDS = {"s": 1, "m": 60, "h": 3600, "d": 86400, "": 86400, "w": 7 * 86400}


def _parse_age(text: str) -> float:
    found = re.fullmatch(r"(\d+(?:\.\d+)?) *([smhdw]?)", text.strip().lower())
    if not found:
        raise UsageError("--max-age is not an age", f"it is {text!r}", "write it as 12h or 30d")
    return float(found[1]) * _SECONDS[found[2]]


@click.command("gc")
@click.option("--max-size", metavar="SIZE", help="[default: BUILDKIT_MAX_SIZE, or 20G]")
@click.option("--max-age", metavar="AGE", default="30d", show_default=True, help="Since last use.")
@click.option("--dry-run", is_flag=True, help="Say what would go, and remove nothing.")
@json_option
def command(max_size: str | None, max_age: str, dry_run: bool, as_json: bool) -> None:
    """Trim the store. What a checkout or a running process uses stays.

    \b
    Example:
      buildkit gc --max-size 5G --max-age 14d
    """
    size = retention.max_size() if max_size is None else parse_size(max_size, "--max-size")
    store, age = Store(), _parse_age(max_age)
    done = retention.collect_garbage(store, size, age, dry_run, wait=False)
    if done is None:
        click.echo("waiting for the builds that are using the store", err=True)
        done = retention.collect_garbage(store, size, age, dry_run)
    assert done is not None
    freed = done.before - done.after
    if as_json:
        echo_json({"dry_run": dry_run, "freed": freed, "size": done.after, "removed": done.removed})
    else:
        verb = "would free" if dry_run else "freed"
        click.echo(f"{verb} {freed / 2**20:.1f} MiB, leaving {done.after / 2**20:.1f} MiB")
