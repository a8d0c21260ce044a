# The prover's readers and its CPU backend under libFuzzer, ASan and UBSan. It needs clang.
cmake_minimum_required(VERSION 3.25)
project(fuzz CXX)

set(CMAKE_CXX_STANDARD 17)
set(csrc ${PROJECT_SOURCE_DIR}/../../../csrc)
include_directories(${csrc} ${csrc}/include)
add_compile_definitions(GROTH16_CUDA=0)
add_compile_options(-O1 -gline-tables-only -Wall -Wextra -Werror
  -fsanitize=address,undefined -fno-sanitize-recover=all)

# Coverage of arithmetic would only slow the search, and lead it nowhere.
add_library(unguided OBJECT
  ${csrc}/gpu/devices.cpp ${csrc}/groth16/cpu_backend.cpp ${csrc}/groth16/prover.cpp
  ${csrc}/groth16/verifier.cpp ${csrc}/msm/cpu_msm.cpp ${csrc}/support/cpu_quota.cpp
  ${csrc}/support/files.cpp ${csrc}/support/mapping.cpp ${csrc}/support/parallel.cpp)

file(GLOB formats CONFIGURE_DEPENDS ${csrc}/formats/*.cpp)
add_executable(fuzzer targets.cpp mutator.cpp ${formats}
  ${csrc}/groth16/constraints.cpp ${csrc}/groth16/matrices.cpp ${csrc}/groth16/witness.cpp)
target_compile_options(fuzzer PRIVATE -fsanitize=fuzzer)
target_link_options(fuzzer PRIVATE -fsanitize=fuzzer,address,undefined)
target_link_libraries(fuzzer PRIVATE unguided ${CMAKE_DL_LIBS})
