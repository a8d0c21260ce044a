# The prover: libgroth16.so (target groth16) and libgroth16_cuda.a (target groth16_cuda).
# Without a CUDA compiler both are built with the CPU backend alone.
cmake_minimum_required(VERSION 3.25)
project(groth16 CXX)

option(GROTH16_WERROR "Treat warnings as errors" OFF)

include(CheckLanguage)
check_language(CUDA)
if(CMAKE_CUDA_COMPILER)
  enable_language(CUDA)
endif()

if(NOT CMAKE_BUILD_TYPE)
  set(CMAKE_BUILD_TYPE Release)
endif()
foreach(language CXX CUDA)
  set(CMAKE_${language}_STANDARD 17)
  set(CMAKE_${language}_VISIBILITY_PRESET hidden)
endforeach()
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CUDA_RUNTIME_LIBRARY Static) # So that the library loads where there is no driver.
find_package(Threads REQUIRED)

# Beside csrc/ in a checkout, and beside prover/ in an installed package.
find_path(BUILDKIT_HEADERS buildkit_fingerprint.h REQUIRED NO_DEFAULT_PATH
  PATHS ${PROJECT_SOURCE_DIR}/../buildkit/include ${PROJECT_SOURCE_DIR}/../../buildkit/include)

add_library(groth16_objects OBJECT
  api/circuits.cpp api/kernels.cpp api/library.cpp api/proving.cpp api/rapidsnark.cpp
  api/rapidsnark_verifier.cpp api/tools.cpp api/verifying.cpp
  formats/bellman_key.cpp formats/compressed_proof.cpp formats/container.cpp formats/r1cs.cpp
  formats/reader.cpp formats/wtns.cpp formats/zkey.cpp
  gpu/devices.cpp
  groth16/constraints.cpp groth16/cpu_backend.cpp groth16/key_check.cpp groth16/matrices.cpp
  groth16/packing.cpp groth16/prover.cpp groth16/recording.cpp groth16/verifier.cpp
  groth16/witness.cpp
  msm/cpu_msm.cpp
  support/cpu_quota.cpp support/files.cpp support/mapping.cpp support/parallel.cpp
  tools/bench.cpp tools/bench_inputs.cpp tools/bench_kernels.cpp tools/bench_proof.cpp
  tools/setup.cpp tools/synthetic.cpp)
target_include_directories(groth16_objects PRIVATE . include ${BUILDKIT_HEADERS})
target_compile_definitions(groth16_objects PRIVATE GROTH16_CUDA=$<BOOL:${CMAKE_CUDA_COMPILER}>)

# The hot loops are unrolled by hand, so -O3 only lengthens the build. Vectorised limbs stall on
# store forwarding, which costs a quarter of the time.
target_compile_options(groth16_objects PRIVATE
  "$<$<COMPILE_LANGUAGE:CXX>:-Wall;-Wextra;-fno-tree-vectorize;$<$<CONFIG:Release>:-O2>>"
  "$<$<COMPILE_LANGUAGE:CUDA>:-Xcompiler=-Wall,-Wextra>")
set_target_properties(groth16_objects PROPERTIES COMPILE_WARNING_AS_ERROR ${GROTH16_WERROR})

if(CMAKE_CUDA_COMPILER)
  # The slowest units come first, so that they start first.
  foreach(group bls12381_g2 bls12381_g1 bn254_g2 bn254_g1)
    foreach(stage reduce tables halve accumulate)
      list(APPEND msm_units msm/units/${group}_${stage}.cu)
    endforeach()
  endforeach()
  list(REMOVE_ITEM msm_units msm/units/bn254_g1_halve.cu) # Halving does not pay in that group.
  get_target_property(host_sources groth16_objects SOURCES)
  set_property(TARGET groth16_objects PROPERTY SOURCES
    ${msm_units} msm/plan.cpp msm/sort.cu ntt/cuda_ntt.cu
    gpu/card.cpp gpu/probe.cu gpu/runtime.cpp gpu/sharing.cpp gpu/upload.cpp
    groth16/cuda_backend.cpp groth16/device_layout.cpp groth16/quotient_kernels.cu
    groth16/unpack_kernels.cu
    ${host_sources})
  target_include_directories(groth16_objects SYSTEM PRIVATE ${CMAKE_CUDA_TOOLKIT_INCLUDE_DIRECTORIES})
endif()

add_library(groth16 SHARED $<TARGET_OBJECTS:groth16_objects>)
add_library(groth16_cuda STATIC $<TARGET_OBJECTS:groth16_objects>)
foreach(library groth16 groth16_cuda)
  target_include_directories(${library} INTERFACE include)
  target_link_libraries(${library} PRIVATE Threads::Threads ${CMAKE_DL_LIBS})
endforeach()
# Our cudart stays ours: the process may hold another, such as CuPy's.
target_link_options(groth16 PRIVATE LINKER:--exclude-libs,ALL LINKER:--no-undefined)
target_link_options(groth16 PRIVATE LINKER:-z,nodelete) # It installs a signal handler.
