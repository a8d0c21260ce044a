from __future__ import annotations

import click

from buildkit.base.errors import printable
from buildkit.cli._common import echo_json, json_option
from buildkit.freshness import retention
from buildkit.store import collect, tally
from buildkit.store.store import Store

_KINDS = {"": "compiles", "link_": "links", "probe_": "probes"}
_SHOWN = 10


@click.command("stats")
@click.option("--zero", is_flag=True, help="Afterwards, start counting from nothing.")
@json_option
def command(zero: bool, as_json: bool) -> None:
    """Show what the store has saved, and why it missed.

    \b
    Example:
      buildkit stats
    """
    store = Store()
    totals, misses = tally.read(store)
    names = [kind + outcome for kind in _KINDS for outcome in ("hits", "misses")]
    counts = {name: int(totals.get(name, 0)) for name in (*names, "remote_passes")}
    saved, size = round(totals.get("seconds_saved", 0.0), 3), collect.size_of(store.home)
    limit = retention.max_size()
    if as_json:
        about = {"seconds_saved": saved, "size": size, "max_size": limit, "store": store.folder}
        echo_json({**counts, **about, "reasons": misses[::-1]})
    else:
        lines = [
            f"{label:<9} {counts[kind + 'hits']} hits, {counts[kind + 'misses']} misses"
            for kind, label in _KINDS.items()
        ]
        lines += [f"remote    {counts['remote_passes']} passes"] * bool(counts["remote_passes"])
        lines += [f"saved     {saved:.1f} s"]
        lines += [f"size      {size / 2**20:.1f} of {limit / 2**20:.0f} MiB, in {store.folder}"]
        lines += ["", "the latest misses, newest first:"] if misses else []
        lines += [f"  {m['source']}: {'; '.join(m['differences'])}" for m in misses[::-1][:_SHOWN]]
        click.echo(printable("\n".join(lines)))
    if zero:
        tally.clear(store)
