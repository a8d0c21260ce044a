"""Guesses by name what a file is, for the times when no build has said."""

UNITS = (".c", ".cc", ".cpp", ".cxx", ".c++", ".cu", ".s", ".S")
HEADERS = (".h", ".hh", ".hpp", ".hxx", ".cuh", ".inc", ".inl", ".ipp", ".tcc")
C_FAMILY = (*UNITS, *HEADERS)
CMAKE = (".cmake", "CMakeLists.txt")
NATIVE = (*C_FAMILY, *CMAKE)
DEVICE_CODE = (".ptx", ".cubin", ".fatbin")
