"""What `build` and `check` print for a failure when JSON was asked for."""

from __future__ import annotations

from collections.abc import Iterator
from contextlib import contextmanager

import click

from buildkit import documents
from buildkit.drivers.reporter import Reporter
from buildkit.errors import BuildFailed


@contextmanager
def failure_as_json(wanted: bool, reporter: Reporter, fields: documents.Document) -> Iterator[None]:
    try:
        yield
    except BuildFailed as error:
        if wanted:
            said = {"subject": error.subject, "cause": error.cause, "fix": error.fix}
            failure = {**fields, "diagnostics": reporter.diagnostics(), "error": said}
            click.echo(documents.encode(failure))
        raise
