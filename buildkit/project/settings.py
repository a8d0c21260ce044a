"""Finds a project, and resolves its settings and a command's options into one request."""

from __future__ import annotations

from buildkit.base import documents
from buildkit.base.errors import UsageError, suggestion

TYPE_CHECKING = False
if TYPE_CHECKING:
    from buildkit.base.documents import Document

DEFAULT_PROFILE = "release"
PRESET = "preset-"  # With a CMake preset's name after it, the profile that follows that preset.
BUILD_TYPES = {
    "release": "Release",
    "debug": "Debug",
    "relwithdebinfo": "RelWithDebInfo",
    "minsizerel": "MinSizeRel",
}


def _contents(path: str) -> bytes | None:
    try:
        return documents.read_bytes(path)
    except (FileNotFoundError, NotADirectoryError, IsADirectoryError):
        return None


def settings_file(folder: str) -> tuple[str, bytes] | None:
    """The path and contents of our settings in `folder`, if it has any."""
    data = _contents(path := f"{folder}/buildkit.toml")
    if data is None:
        data = _contents(path := f"{folder}/pyproject.toml")
        # Decoding imports too much for a start-up path. In any encoding, these are its letters.
        if data is None or b"tool.buildkit" not in data.replace(b"\0", b""):
            return None
    return path, data


def is_installed(root: str) -> bool:
    return not {"site-packages", "dist-packages"}.isdisjoint(root.split("/"))


class Options:
    """What a caller asks for. Whatever is left empty comes from the project's settings."""

    def __init__(
        self,
        targets: list[str] | None = None,
        profile: str | None = None,
        archs: list[str] | None = None,
        defines: dict[str, str] | None = None,
    ) -> None:
        self.targets, self.profile = targets or [], profile
        self.archs, self.defines = archs or [], defines or {}

    def command(self) -> str:
        """The command line that asks for the same."""
        import shlex

        words = ["buildkit", "build", *self.targets]
        if self.profile:
            option = "--preset" if self.profile.startswith(PRESET) else "--profile"
            words += [option, self.profile.removeprefix(PRESET)]
        words += ["--arch", ",".join(self.archs)] if self.archs else []
        return shlex.join([*words, *(f"-D{name}={value}" for name, value in self.defines.items())])


def profile_for(profile: str | None, preset: str | None) -> str | None:
    if profile and preset:
        cause = "a preset takes the place of a profile"
        raise UsageError("cannot use --profile with --preset", cause, "give one of them")
    return PRESET + preset if preset else profile


class Request:
    """Options with the settings applied. `key` covers all of it but the targets."""

    def __init__(self, settings: Document, options: Options) -> None:
        self.options = options
        usual = PRESET + settings["preset"] if "preset" in settings else DEFAULT_PROFILE
        self.profile: str = options.profile or settings.get("profile", usual)
        profiles = settings.get("profiles", {})
        is_preset = self.profile.startswith(PRESET) and self.profile not in profiles
        self.preset = self.profile.removeprefix(PRESET) if is_preset else None
        if not is_preset and self.profile not in profiles and self.profile not in BUILD_TYPES:
            raise UsageError(
                f"there is no profile {self.profile}",
                "it is neither built in nor in the project's settings (a preset needs --preset)",
                suggestion(self.profile, [*BUILD_TYPES, *profiles]),
            )
        own = profiles.get(self.profile, {})
        chosen = {**settings, **own}
        self.source: str = settings.get("source", ".")
        usual_type = "" if is_preset else BUILD_TYPES.get(self.profile, "Release")
        self.build_type: str = own.get("build-type") or usual_type
        self.archs: list[str] = options.archs or chosen.get("archs", [])
        self.targets: list[str] = sorted(set(options.targets or chosen.get("targets", [])))
        self.defines: dict[str, str] = {
            **settings.get("defines", {}),
            **own.get("defines", {}),
            **options.defines,
        }
        self.description = {
            "source": self.source,
            "profile": self.profile,
            "build_type": self.build_type,
            "archs": self.archs,
            "defines": self.defines,
        }
        self.key = documents.digest_value(self.description)[:24]


def load_settings(root: str, cache: str | None = None) -> Document:
    """The project's checked settings. `cache` names a file that saves parsing them again."""
    found = settings_file(root)
    if found is None:
        return {}
    digest = documents.digest_bytes(found[0].rpartition("/")[2].encode() + found[1])
    settings: Document | None = documents.read_cache(cache).get(digest) if cache else None
    if settings is None:
        from buildkit.project.settings_file import parse

        settings = parse(*found)
        if cache:
            documents.write_cache(cache, {digest: settings})
    return settings
