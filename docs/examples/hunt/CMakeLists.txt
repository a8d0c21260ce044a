cmake_minimum_required(VERSION 3.20)
project(hunt CUDA)
set(BLOCK 256 CACHE STRING "Threads in a block")
set(UNROLL 1 CACHE STRING "Rounds to unroll")
set(REGISTERS 64 CACHE STRING "Registers for a thread")
add_executable(bench bench.cu)
target_compile_definitions(bench PRIVATE
  BLOCK=${BLOCK} UNROLL=${UNROLL} REGISTERS=${REGISTERS})
