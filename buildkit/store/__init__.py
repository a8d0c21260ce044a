"""The per-user, content-addressed store. docs/formats.md describes its layout."""
