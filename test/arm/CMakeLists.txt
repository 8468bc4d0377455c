# The runtime's unit tests for 64-bit Arm. `tools/dev test-arm` builds this, and runs it in QEMU.
cmake_minimum_required(VERSION 3.25)
include(../../runtime/cmake/Version.cmake)
project(nncc_arm VERSION ${nncc_version} LANGUAGES CXX)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
file(REAL_PATH ../.. root)
add_subdirectory(${root}/runtime runtime EXCLUDE_FROM_ALL)

find_path(GOOGLETEST src/gtest-all.cc
  PATHS ENV NNCC_GOOGLETEST /usr/src/googletest PATH_SUFFIXES googletest NO_CMAKE_FIND_ROOT_PATH)
if(NOT GOOGLETEST)
  message(FATAL_ERROR "This needs GoogleTest's source: install Debian's googletest, or set NNCC_GOOGLETEST")
endif()

set(tests ConvolutionTest KernelCheck KernelTest LayoutTest SharedPlanTest ThreadsTest TrainingKernelTest
          TransformerKernelTest)
list(TRANSFORM tests REPLACE ".+" "${root}/test/unit/\\0.cpp")
add_executable(nncc-unit-tests ${tests} ${GOOGLETEST}/src/gtest-all.cc ${GOOGLETEST}/src/gtest_main.cc)
target_include_directories(nncc-unit-tests SYSTEM PRIVATE ${GOOGLETEST} ${GOOGLETEST}/include)
target_compile_definitions(nncc-unit-tests PRIVATE NNCC_FROZEN_PLANS="${root}/test/compatibility/format-1")
target_compile_options(nncc-unit-tests PRIVATE -O1)
target_link_libraries(nncc-unit-tests PRIVATE nncc_api -static-libstdc++ -static-libgcc)
