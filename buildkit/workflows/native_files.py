"""Guesses by name which files a build reads, for the times when no build has said."""

SOURCES = (".c", ".cc", ".cpp", ".cxx", ".cu", ".s", ".S")
NATIVE = (*SOURCES, ".h", ".hh", ".hpp", ".hxx", ".cuh", ".inl", ".cmake", "CMakeLists.txt")
