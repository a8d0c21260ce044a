"""A command that takes its own arguments, and then another command after `--`."""

from __future__ import annotations

import click


class WithTrailingCommand(click.Command):
    """Passes what follows the first `--` to the callback, as `argv`."""

    usage = "-- COMMAND..."

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        at = args.index("--") if "--" in args else len(args)
        rest = super().parse_args(ctx, args[:at])
        ctx.params["argv"] = args[at + 1 :]
        return rest

    def collect_usage_pieces(self, ctx: click.Context) -> list[str]:
        return [*super().collect_usage_pieces(ctx), self.usage]


class WithOptionalTrailingCommand(WithTrailingCommand):
    usage = "[-- COMMAND...]"
