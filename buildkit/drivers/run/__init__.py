"""Drives `buildkit run`: makes another build tool redo what is stale, and traces it."""
