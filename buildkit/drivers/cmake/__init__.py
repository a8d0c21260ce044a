"""Builds a CMake project: CMake describes, we decide what must run, and Ninja schedules it."""
