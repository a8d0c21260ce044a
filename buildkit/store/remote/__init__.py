"""What leaves a store or enters it from outside. docs/guides/shared-cache.md has the formats."""
