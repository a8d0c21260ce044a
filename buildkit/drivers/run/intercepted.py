"""What an intercepted compiler becomes: `python -IS intercepted.py COMPILER ARGUMENT...`."""

import io
import os
import sys


def main(argv: list[str]) -> int:
    from buildkit.compile import command, launcher

    environment = os.environ
    if os.path.basename(argv[0]) == "sccache" and not (argv[1:] and command.family_of(argv[1])):
        os.execv(argv[0], argv)  # It is caching rustc, whose linker is still ours to catch.
    # The step sees the environment that it would see without `buildkit run`, and so has its keys.
    theirs = environment.pop("LD_PRELOAD", "").replace(environment.pop("BUILDKIT_PRELOAD", ""), "")
    if theirs.strip(" :"):
        environment["LD_PRELOAD"] = theirs.strip(" :")
    argv = command.without_caches(argv)
    if any(word.startswith("conftest.") for word in argv):  # One of autoconf's trials.
        os.execvp(argv[0], argv)
    if "CARGO_CRATE_NAME" in environment and "-nodefaultlibs" in _expanded(argv):
        from buildkit.drivers.run import rust_link

        return rust_link.link(argv, _expanded(argv))
    if "CARGO_MANIFEST_DIR" in environment and "OUT_DIR" in environment:
        environment["BUILDKIT_TREE"] = environment["OUT_DIR"]  # Its name holds a hash of features.
        _hold_back_messages(argv)
    elif os.path.exists("build.ninja") and not os.path.exists("CMakeCache.txt"):
        environment["BUILDKIT_TREE"] = os.getcwd()
    sys.argv[1:] = argv
    return launcher.main()


class _Muted:
    """Drops the compiler's bytes, and passes our own text on."""

    def __init__(self, stream: io.TextIOBase) -> None:
        self.buffer, self.write, self.flush = io.BytesIO(), stream.write, stream.flush


def _hold_back_messages(argv: list[str]) -> None:
    """cargo would repeat or hide them; `run` prints each once. A script's trials keep theirs."""
    from buildkit.compile import command
    from buildkit.drivers.run.journal import is_held_back
    from buildkit.project.layout import Layout

    parsed, out = command.parse(argv, os.getcwd()), os.path.realpath(os.environ["OUT_DIR"])
    source = Layout("/", out).name(parsed.sources[0]) if parsed and parsed.sources else ""
    if parsed and is_held_back(parsed.kind, source, out):
        sys.stdout, sys.stderr = _Muted(sys.stdout), _Muted(sys.stderr)  # type: ignore[arg-type]


def _expanded(argv: list[str]) -> list[str]:
    """rustc moves a long command into a file, one argument to a line."""
    if len(argv) != 2 or not argv[1].startswith("@"):
        return argv
    with open(argv[1][1:], errors="surrogateescape") as file:
        return [argv[0], *(line.rstrip("\n").replace("\\ ", " ") for line in file)]


if __name__ == "__main__":
    here = os.path.dirname(os.path.abspath(__file__))
    sys.path[:] = [*(entry for entry in sys.path if entry != here), here.rsplit("/", 3)[0]]
    sys.exit(main(sys.argv[1:]))
