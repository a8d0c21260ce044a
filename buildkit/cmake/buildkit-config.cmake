# Puts buildkit's launcher under every compile and link of a CMake project that buildkit does not
# drive. Load it after project(): by find_package(buildkit), or as CMAKE_PROJECT_INCLUDE.
include_guard(GLOBAL)
get_filename_component(_buildkit_home "${CMAKE_CURRENT_LIST_DIR}" DIRECTORY)

# For buildkit_fingerprint.h.
add_library(buildkit::fingerprint INTERFACE IMPORTED GLOBAL)
set_target_properties(buildkit::fingerprint PROPERTIES
  INTERFACE_INCLUDE_DIRECTORIES "${_buildkit_home}/include")

if((DEFINED ENV{BUILDKIT_INSIDE} OR DEFINED ENV{BUILDKIT_ENTRY})
   AND NOT DEFINED ENV{BUILDKIT_REHEARSAL})
  return() # `buildkit build` and `buildkit run` are under the compilers already.
endif()

# scikit-build-core names its Python. Else take that of the environment that we are installed in.
if(Python_EXECUTABLE)
  set(_buildkit_python "${Python_EXECUTABLE}")
else()
  find_program(BUILDKIT_PYTHON NAMES python3 HINTS "${_buildkit_home}/../../../../bin" REQUIRED)
  set(_buildkit_python "${BUILDKIT_PYTHON}")
endif()

foreach(_buildkit_language C CXX CUDA)
  set(CMAKE_${_buildkit_language}_COMPILER_LAUNCHER
    "${_buildkit_python}" -IS "${_buildkit_home}/launcher.py")
endforeach()

# Before CMake 4.1 only this property reaches CUDA's links. It is shell text, so it is quoted here.
set(_buildkit_link "")
foreach(_buildkit_word IN LISTS CMAKE_CXX_COMPILER_LAUNCHER)
  string(REPLACE "'" "'\\''" _buildkit_word "${_buildkit_word}")
  string(REPLACE "$" "$$" _buildkit_word "${_buildkit_word}")
  string(APPEND _buildkit_link "'${_buildkit_word}' ")
endforeach()
set_property(GLOBAL PROPERTY RULE_LAUNCH_LINK "${_buildkit_link}")
