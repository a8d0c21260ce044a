"""What we know of other build tools: where outputs lie, and how to word a fix."""
