"""Benchmark results as a table or a picture."""

import io
import textwrap
from collections.abc import Iterator
from typing import Any

from prover import _native, _output
from prover._errors import BadInputError, require_extra

_LAYOUT = "{:<7}{:<10}{:>5}{:>11}{:>10}{:>10}{:>9}{:>9}{:>9}"
_COLUMNS = ("work", "curve", "size", "median ms", "min", "max", "load ms", "host MiB", "GPU MiB")


def local_result(
    rows: list[dict[str, Any]], device: int | None, expected_proofs: int | None
) -> dict[str, Any]:
    info = _native.info()
    return {
        "fingerprint": info["fingerprint"],
        "card": info["devices"][device or 0]["name"] if rows[0]["backend"] == "cuda" else None,
        "threads": info["cpu"]["threads"],
        "precompute": expected_proofs is None,
        "results": rows,
    }


def _machine(result: dict[str, Any]) -> str:
    return str(
        result["card"] or (f"CPU, {result['threads']} threads" if "threads" in result else "CPU")
    )


def _notes(row: dict[str, Any]) -> Iterator[str]:
    yield from (f"{name}={ms:.2f}" for name, ms in row["phases"].items() if name != "total")
    if "batch_ms" in row:
        yield f"batch_of_{row['batch']}={row['batch_ms']:.1f}"
    if "batch_busy_share" in row:
        yield f"busy={row['batch_busy_share']:.0%}"
    if "pageable_ms" in row:
        yield f"pageable={row['pageable_ms']:.2f}"
    if row.get("upload_bytes"):
        yield f"upload={row['upload_bytes'] / 2**20:.0f}MiB"
    if row.get("streamed"):
        yield f"streamed, {row['resident_share']:.0%} resident"


def table(result: dict[str, Any]) -> Iterator[str]:
    yield f"fingerprint {result['fingerprint']}"
    yield _machine(result)
    yield _LAYOUT.format(*_COLUMNS)
    for row in result["results"]:
        times = (f"{row[name]:.3f}" for name in ("median_ms", "min_ms", "max_ms"))
        peaks = (row.get(name) for name in ("peak_host_bytes", "peak_device_bytes"))
        memory = ("-" if peak is None else peak >> 20 for peak in peaks)
        size, load = f"2^{row['log_size']}", f"{row['load_ms']:.0f}"
        yield _LAYOUT.format(row["work"], row["curve"], size, *times, load, *memory)
        yield from ("    " + line for line in textwrap.wrap(" ".join(_notes(row)), 76))


def _picture_format(path: str) -> str:
    return path.rpartition(".")[2].lower()


def check_plot(path: str) -> None:
    """Says now what would otherwise fail after the benchmarks have run."""
    if _picture_format(path) not in ("png", "svg", "pdf"):
        raise BadInputError(path, "its format is unknown", "end the name in .png, .svg or .pdf")
    require_extra("plot", "matplotlib")
    _output.check_destinations([path], [])


def draw(result: dict[str, Any], path: str) -> bytes:
    from matplotlib.figure import Figure

    series: dict[str, list[tuple[int, float]]] = {}
    for row in result["results"]:
        label = f"{row['work']}, {row['curve']}"
        series.setdefault(label, []).append((1 << row["log_size"], row["median_ms"]))
    figure = Figure(figsize=(8, 5), layout="constrained")
    axes = figure.subplots()
    for label, points in series.items():
        axes.plot(*zip(*sorted(points), strict=True), marker="o", label=label)
    axes.set_xscale("log", base=2)
    axes.set_yscale("log")
    axes.set(xlabel="size", ylabel="median time (ms)")
    axes.set_title(f"{_machine(result)}; build {result['fingerprint'][:12]}")
    axes.grid(alpha=0.3)
    figure.legend(loc="outside right upper")
    picture = io.BytesIO()
    figure.savefig(picture, format=_picture_format(path), dpi=120)
    return picture.getvalue()
