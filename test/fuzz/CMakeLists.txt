# The runtime, its tests and the parsers under sanitizers. `tools/dev sanitize` builds this with Clang.
cmake_minimum_required(VERSION 3.25)
include(../../runtime/cmake/Version.cmake)
project(nncc_sanitized VERSION ${nncc_version} LANGUAGES C CXX)

set(SANITIZER address CACHE STRING "address, with undefined behaviour and fuzzers, or thread")
set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(NNCC_CUDA OFF CACHE STRING "")
set(NNCC_ONEDNN OFF CACHE BOOL "")
file(REAL_PATH ../.. root)

set(checks -fsanitize=thread)
if(SANITIZER STREQUAL address)
  set(checks -fsanitize=address,undefined,fuzzer-no-link -fno-sanitize-recover=all)
endif()
# Comparisons and indirect calls are too many to trace in kernels.
add_compile_options(${checks} -O1 -gline-tables-only -D_GLIBCXX_ASSERTIONS -Wno-unused-command-line-argument
                    -fno-sanitize-coverage=trace-cmp,indirect-calls,stack-depth)
add_link_options(${checks})
add_subdirectory(${root}/runtime runtime EXCLUDE_FROM_ALL)
add_subdirectory(${root}/compiler/io io EXCLUDE_FROM_ALL)
add_subdirectory(${root}/passes/memory/search search EXCLUDE_FROM_ALL)
add_subdirectory(${root}/passes/tile/bands bands EXCLUDE_FROM_ALL)
find_package(GTest CONFIG REQUIRED)
set_source_files_properties(${root}/test/unit/SharedPlanTest.cpp PROPERTIES
  COMPILE_DEFINITIONS NNCC_FROZEN_PLANS="${root}/test/compatibility/format-1")

if(SANITIZER STREQUAL thread)
  add_executable(nncc-unit-tests ${root}/test/unit/SharedPlanTest.cpp ${root}/test/unit/ThreadsTest.cpp)
  target_link_libraries(nncc-unit-tests PRIVATE nncc_api GTest::gtest_main)
  return()
endif()

file(GLOB unit_sources CONFIGURE_DEPENDS ${root}/test/unit/*.cpp)
list(FILTER unit_sources EXCLUDE REGEX SizeTest) # It needs the dialects.
add_executable(nncc-unit-tests ${unit_sources})
target_link_libraries(nncc-unit-tests PRIVATE nncc_api nncc_bands GTest::gtest_main)

find_package(LLVM 21.1 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)
add_library(parsers STATIC ${root}/compiler/calibration/RangeTable.cpp ${root}/compiler/mxnet/Attributes.cpp
                           ${root}/compiler/mxnet/Params.cpp ${root}/compiler/mxnet/Symbol.cpp)
target_link_libraries(parsers PUBLIC nncc_io LLVMSupport nlohmann_json::nlohmann_json)
foreach(library parsers nncc_io nncc_loader)
  target_compile_options(${library} PRIVATE -Xclang -fsanitize-coverage-trace-cmp)
endforeach()

file(GLOB fuzzers CONFIGURE_DEPENDS *.cpp)
foreach(source ${fuzzers})
  cmake_path(GET source STEM name)
  add_executable(fuzz-${name} ${source})
  target_link_libraries(fuzz-${name} PRIVATE parsers nncc_loader -fsanitize=fuzzer)
endforeach()
