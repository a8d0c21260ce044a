"""A project as it lies on disk: its root, settings, names for paths, and the toolchain."""
