cmake_minimum_required(VERSION 3.25)
set(CMAKE_CUDA_ARCHITECTURES 80 CACHE STRING "")
project(scale LANGUAGES CXX CUDA)

find_package(buildkit REQUIRED) # The one line: every compile and link is now cached and stamped.

find_package(Python REQUIRED COMPONENTS Interpreter Development.Module)
python_add_library(scale MODULE WITH_SOABI module.cpp scale.cu)
install(TARGETS scale DESTINATION .)
