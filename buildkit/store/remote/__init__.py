"""What leaves a store or enters it from outside. docs/shared-cache.md describes the formats."""
