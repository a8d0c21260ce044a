"""The per-user, content-addressed store. docs/internals/formats.md describes its layout."""
