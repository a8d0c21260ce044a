from __future__ import annotations

import time
from typing import Any

import click

from buildkit.base.errors import UsageError, printable
from buildkit.cli import _completion
from buildkit.cli._common import echo_json, json_option, project_with_history
from buildkit.freshness import names
from buildkit.workflows import history


def _text(build: dict[str, Any]) -> str:
    when = time.strftime("%Y-%m-%d %H:%M", time.localtime(build["time"]))
    commit = build["commit"][:8] + "+" * build["modified"] or "-"
    marks = [*build["labels"], *[names.LAST] * build["last"]]
    head = f"{build['id'][:8]}  {when}  {commit:<9}  {build['setup']}"
    lines = [head + (f"  ({', '.join(marks)})" if marks else "")]
    lines += [f"  {each['fingerprint'][:12]}  {each['target']}" for each in build["artifacts"]]
    return printable("\n".join(lines))


@click.command("log")
@click.argument("build", required=False, shell_complete=_completion.builds)
@click.option(
    "-n",
    "most",
    type=click.IntRange(1),
    default=20,
    metavar="N",
    show_default=True,
    help="How many.",
)
@click.option("--label", metavar="NAME", help="Give BUILD, or the last build, this name.")
@click.option("--unlabel", metavar="NAME", help="Remove a label.")
@json_option
def command(
    build: str | None, most: int, label: str | None, unlabel: str | None, as_json: bool
) -> None:
    """List this project's builds, newest first.

    Each has an id, a commit (with + if there were changes on top), labels, and a fingerprint for
    each target. Any of these names it.

    \b
    Example:
      buildkit log HEAD~2 --label baseline
    """
    project = project_with_history()
    if unlabel is not None:
        if unlabel not in names.labels(project):
            raise UsageError(f"cannot remove {unlabel}", "no build has that label", "see the log")
        names.set_label(project, unlabel, None)
    if build is None and label is None:
        records = history.newest_first(project)
    else:
        records = [history.find(project, build or names.LAST)]
    if label is not None:
        names.vet_label(label)
        names.set_label(project, label, records[0].id)
    commits, labels, last = history.Commits(project), names.labels(project), project.latest_record()
    builds = []
    for record in records[:most]:
        commit, modified = commits.of(record)
        builds.append(
            {
                "id": record.id,
                "time": record.document["time"],
                "commit": commit,
                "modified": modified,
                "labels": sorted(name for name in labels if labels[name] == record.id),
                "last": last is not None and last.id == record.id,
                "setup": history.setup_of(record),
                "artifacts": [
                    {"target": each["target"], "fingerprint": each["fingerprint"]}
                    for each in record.manifests
                ],
            }
        )
    if as_json:
        echo_json({"builds": builds})
    else:
        click.echo("\n".join(map(_text, builds)) or "buildkit has built nothing here")
    if records[most:]:
        click.echo(f"and {len(records) - most} older; -n shows more", err=True)
