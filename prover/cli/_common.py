"""Options and output that the commands share."""

import json
import os
import re
import threading
from collections.abc import Callable, Mapping
from concurrent.futures import Future
from typing import Any, TypeVar

import click
from click.core import ParameterSource

from prover import _abi, _curves, _library, _native
from prover._errors import BadInputError

T = TypeVar("T")
Command = TypeVar("Command", bound=Callable[..., Any])


def printable(text: str) -> str:
    """File names come from anywhere, and must not drive the terminal."""
    return "".join(each if each.isprintable() else ascii(each)[1:-1] for each in text)


def say(text: str) -> None:
    click.echo(printable(text), err=True)


def say_error(error: Any) -> dict[str, str]:
    """Prints an error's three parts, and returns them."""
    parts = {name: str(getattr(error, name)) for name in ("subject", "cause", "fix")}
    subject, cause, fix = map(printable, parts.values())
    click.echo(f"error: {subject}\n  cause: {cause}\n  fix:   {fix}", err=True)
    return parts


def announce(result: Mapping[str, Any]) -> None:
    """Tells which backend did the work and why, and passes on the library's warnings."""
    if "backend" in result:
        say(f"backend: {result['backend']} ({result['reason']})")
    for warning in result.get("warnings", ()):
        say(f"warning: {warning}")


def report(result: Mapping[str, Any], *lines: str) -> None:
    """A command's result: the JSON if that was asked for, else the lines."""
    if "json" in click.get_current_context().meta:
        click.echo(json.dumps(result, indent=2))
    else:
        for line in lines:
            click.echo(printable(line))


def report_with_error(result: Mapping[str, Any], *lines: str) -> None:
    """As `report`, for a command that is about to fail: its JSON then has the `error` too."""
    meta = click.get_current_context().meta
    if "json" in meta:
        meta["json"] = result
    else:
        report(result, *lines)


def interruptible(work: Callable[[], T]) -> T:
    """Runs long native work on another thread, since Python sees Ctrl-C only between calls."""
    _library.load()  # A first build stays on this thread, where Ctrl-C stops its compilers.
    outcome: Future[T] = Future()

    def run() -> None:
        try:
            outcome.set_result(work())
        except BaseException as error:
            outcome.set_exception(error)

    threading.Thread(target=run, daemon=True).start()
    return outcome.result()


def byte_count(text: str) -> int:
    match = re.fullmatch(r"(\d{1,20}(?:\.\d+)?)\s*([KMGT]?)(?:I?B)?", text.strip().upper())
    if not match:
        raise ValueError(f"{text!r} is not a size such as 512M or 16GiB")
    return int(float(match[1]) * (1 << 10 * " KMGT".index(match[2] or " ")))


def curve(text: str | _curves.Curve) -> _curves.Curve:
    try:
        return text if isinstance(text, _curves.Curve) else _curves.named(text)
    except BadInputError as error:
        raise ValueError(f"{error.cause}; {error.fix}") from None


def json_option(**on_error: object) -> Callable[[Command], Command]:
    """`--json`. A failure then prints `on_error` and an `error` object."""

    def note(ctx: click.Context, _: click.Parameter, asked: bool) -> None:
        if asked:
            ctx.meta["json"] = on_error

    return click.option(
        "--json", is_flag=True, expose_value=False, callback=note, help="Print the result as JSON."
    )


def backend_options(command: Command) -> Command:
    """`--backend`, `--device` and `--threads`; pass the last to `cap_threads`."""
    backends = click.Choice(sorted(_abi.BACKENDS), case_sensitive=False)
    for option in (
        click.option("--threads", type=click.IntRange(1), metavar="N", help="Cap the CPU threads."),
        click.option("--device", type=click.IntRange(0), metavar="INDEX", help="Which GPU."),
        click.option("--backend", type=backends, default="auto", show_default=True),
    ):
        command = option(command)
    return command


def cap_threads(threads: int | None) -> None:
    if threads:
        _native.set_threads(threads)


device_memory_option = click.option(
    "--device-memory",
    type=byte_count,
    metavar="SIZE",
    help="Cap GPU memory, as in 16G. A larger key is streamed.",
)


def server_options(command: Command) -> Command:
    for option in (
        click.option("--server-ca", metavar="FILE", help="The authority of its TLS certificate."),
        click.option("--server", metavar="ADDRESS", help="Use a daemon: unix:PATH or HOST:PORT."),
    ):
        command = option(command)
    return command


def refuse_beside(option: str, *names: str) -> None:
    """Options that `option` would leave without effect are a usage error."""
    ctx = click.get_current_context()
    for parameter in ctx.command.params:
        name = parameter.name or ""
        if name in names and ctx.get_parameter_source(name) is ParameterSource.COMMANDLINE:
            raise click.UsageError(f"{parameter.opts[0]} does not go with {option}")


def for_daemon(path: str) -> str:
    """A file that is here goes by its full path, and any other by its name in a key folder."""
    return os.path.abspath(path) if os.path.exists(path) else path
