import click

from prover import _native
from prover.cli import _common


@click.command("info", short_help="Show the library's fingerprint, backends and GPUs.")
@_common.json_option()
def command() -> None:
    """Show which library is loaded, and what it can use on this machine.

    \b
    Example:
      prover info --json
    """
    info = _native.info()
    archs = ", ".join(f"sm_{arch}" for arch in info["archs"])
    _common.report(
        info,
        f"fingerprint  {info['fingerprint']}",
        f"library      {info['library']}",
        f"archs        {archs if info['cuda_compiled'] else 'none: no CUDA was compiled'}",
        f"backends     {', '.join(info['backends'])}",
        f"auto         {info['auto']['backend']} ({info['auto']['reason']})",
        f"cpu          {info['cpu']['threads']} threads{', adx' if info['cpu']['adx'] else ''}",
        *(
            f"gpu {gpu['index']:<9}{gpu['name']}, sm_{gpu['arch']}, {gpu['memory'] / 2**30:.1f} GiB"
            for gpu in info["devices"]
        ),
    )
