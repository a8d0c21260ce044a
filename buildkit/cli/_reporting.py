"""Output that the commands of the daily loop share."""

from __future__ import annotations

import textwrap
from collections.abc import Iterator
from contextlib import contextmanager

import click

from buildkit.base import documents
from buildkit.base.errors import BuildFailed, printable
from buildkit.drivers.reporter import Reporter


def wrapped(head: str, text: str, indent: int) -> list[str]:
    """Lines of 80 columns at most, unless one word is longer."""
    return textwrap.wrap(
        printable(text),
        80,
        initial_indent=head,
        subsequent_indent=" " * indent,
        break_long_words=False,
        break_on_hyphens=False,
    )


@contextmanager
def failure_as_json(wanted: bool, reporter: Reporter, fields: documents.Document) -> Iterator[None]:
    """A failed build still has an answer: its diagnostics."""
    try:
        yield
    except BuildFailed as error:
        if wanted:
            said = {"subject": error.subject, "cause": error.cause, "fix": error.fix}
            failure = {**fields, "diagnostics": reporter.diagnostics(), "error": said}
            click.echo(documents.encode(failure))
        raise
