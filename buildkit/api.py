"""The public functions. `locate` runs at every import of a project, so it loads little."""

from __future__ import annotations

import os
import sys

from buildkit.base.errors import StaleBuildError, UsageError
from buildkit.freshness.records import judge_target
from buildkit.observe.facts import describe
from buildkit.project import option_values, settings
from buildkit.store.projects import Project

TYPE_CHECKING = False
if TYPE_CHECKING:
    from collections.abc import Iterable, Mapping
    from types import ModuleType

    from buildkit.base.results import Artifact, BuildResult

    PathLike = str | os.PathLike[str]


def build(
    root: PathLike,
    targets: Iterable[str] = (),
    *,
    profile: str | None = None,
    archs: Iterable[str | int] = (),
    defines: Mapping[str, str] | None = None,
    jobs: int | None = None,
) -> BuildResult:
    """Does what `buildkit build` does in `root`, with progress on standard error.

    Raises BuildkitError if the build fails.
    """
    options = settings.Options(
        [targets] if isinstance(targets, str) else list(targets),
        profile,
        option_values.parse_archs(archs if isinstance(archs, str) else " ".join(map(str, archs))),
        dict(defines or {}),
    )
    return _build(Project(os.fspath(root)), options, jobs)


def _build(project: Project, options: settings.Options, jobs: int | None = None) -> BuildResult:
    from buildkit.base.errors import from_os_error
    from buildkit.drivers.cmake import driver

    try:
        outcome = driver.build(project, options, jobs)
    except OSError as error:
        raise from_os_error(error) from error
    print(outcome.summary(), file=sys.stderr)
    return outcome.result()


def locate(root: PathLike, target: str) -> Artifact | None:
    """The stored build of `target` that matches the sources in `root`.

    It is of the profile last built. The caller's toolchain and environment are not compared.
    Returns None if there is no build yet, or if `root` is an installed package that has since been
    upgraded. Raises StaleBuildError if the sources have changed, unless BUILDKIT_AUTO=1, which
    builds them. BUILDKIT_PIN names a build to return whatever the sources say.
    """
    project = Project(os.fspath(root))
    if pin := os.environ.get("BUILDKIT_PIN"):
        from buildkit.freshness.pins import pinned

        return pinned(project, pin, target)
    verdict = judge_target(project, target)
    project.digests.save()
    if verdict is None or not verdict.reasons:
        return verdict.artifact if verdict else None
    options = verdict.options
    if os.environ.get("BUILDKIT_AUTO") == "1":
        _build(project, options)
        record = project.last_record()
        manifest = record.manifest(target) if record else None
        return record.artifact(manifest) if record and manifest else None
    if settings.is_installed(project.root):
        return None
    raise StaleBuildError(
        f"the build of {target} does not match the sources in {project.root}",
        describe(verdict.reasons),
        f"run `{options.command()}` there, or set BUILDKIT_AUTO=1",
    )


def assert_fresh(library: PathLike | ModuleType, root: PathLike | None = None) -> str:
    """Returns the fingerprint of a library, program or extension module that matches its sources.

    Raises StaleBuildError if it does not match, or if nothing shows that it does. `root` is the
    project root; by default it is found from the library, or else from the current folder.
    """
    from buildkit.binary.contents import Binary
    from buildkit.binary.elf import FormatError
    from buildkit.freshness.judge import Judge
    from buildkit.freshness.verdict import FRESH, STALE

    given = library if isinstance(library, str | os.PathLike) else library.__file__ or ""
    path, binary, damage = os.path.realpath(given), None, ""
    try:
        binary = Binary(path)
    except OSError as error:
        raise StaleBuildError(
            f"cannot check {path}", error.strerror or "", "build it again"
        ) from None
    except FormatError as error:
        damage = str(error)  # Or PTX, a wheel or another file that an observed build made.
    if root is not None and not os.path.isdir(root):
        raise UsageError(f"cannot check {path}", f"{root} is not a folder", "pass the project root")
    judge = Judge()
    named = None if root is None else os.path.realpath(root)
    verdict = judge.file(path, binary, root=named)
    if verdict.state != FRESH and (running := judge.use_run_so_far()):
        verdict = judge.file(path, binary, [running], named)  # As for what torch has just built.
    digests = judge.project(verdict.root).digests
    if verdict.state == FRESH:
        return (binary and binary.fingerprint) or digests.file(path) or ""
    if damage and not verdict.step:
        raise StaleBuildError(f"cannot check {path}", damage, "build it again")
    verb = "does not match" if verdict.state == STALE else "cannot be shown to match"
    anew = "build it again with `buildkit build`, or with your own command after `buildkit run --`"
    raise StaleBuildError(
        f"{path} {verb} the sources in {verdict.root}",
        describe(verdict.reasons),
        f"run `{verdict.fix}`" if verdict.fix else anew,
    )
