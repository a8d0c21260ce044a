# `PROVER_PREBUILT=1 pip wheel .`: buildkit builds the library, and the wheel gets it with a manifest.
cmake_minimum_required(VERSION 3.25)
project(prebuilt NONE)

set(BUILDKIT_ARGS "" CACHE STRING "More arguments for `buildkit build`, such as --arch=80,90")
separate_arguments(arguments UNIX_COMMAND "${BUILDKIT_ARGS}")
execute_process(
  COMMAND ${Python_EXECUTABLE} -m buildkit build groth16 --json ${arguments}
  WORKING_DIRECTORY ${PROJECT_SOURCE_DIR}/../..
  OUTPUT_VARIABLE result
  COMMAND_ERROR_IS_FATAL ANY)
string(JSON library GET "${result}" artifacts 0 path)
string(JSON fingerprint GET "${result}" artifacts 0 fingerprint)

file(SHA256 ${library} sha256)
file(WRITE ${PROJECT_BINARY_DIR}/manifest.json
  "{\"version\": 1, \"fingerprint\": \"${fingerprint}\", \"sha256\": \"${sha256}\"}\n")
install(FILES ${library} ${PROJECT_BINARY_DIR}/manifest.json DESTINATION prover/prebuilt)
