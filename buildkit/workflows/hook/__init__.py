"""The git hook. All but `install` runs on every commit, and imports little."""
