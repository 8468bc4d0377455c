cmake_minimum_required(VERSION 3.25)
include(runtime/cmake/Version.cmake)
project(nncc VERSION ${nncc_version} LANGUAGES C CXX)

set(CMAKE_CXX_STANDARD 20)
set(CMAKE_CXX_STANDARD_REQUIRED ON)
set(CMAKE_CXX_EXTENSIONS OFF)
set(CMAKE_CXX_SCAN_FOR_MODULES OFF)
set(CMAKE_CXX_FLAGS_RELEASE "-O2 -DNDEBUG")
set(CMAKE_EXPORT_COMPILE_COMMANDS ON)
set(CMAKE_RUNTIME_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/bin)
set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
set(CMAKE_INSTALL_RPATH_USE_LINK_PATH ON)
add_compile_options("$<$<COMPILE_LANGUAGE:C,CXX>:-Wall;-Wextra;-Wno-unused-parameter>"
  $<$<COMPILE_LANG_AND_ID:CXX,GNU>:-Wno-dangling-reference>) # It flags every accessor of an MLIR handle.
add_link_options(LINKER:--gc-sections LINKER:--as-needed)

add_subdirectory(runtime)
include(cmake/Mlir.cmake)
add_subdirectory(dialects)
add_subdirectory(passes)
add_subdirectory(compiler)
add_subdirectory(tools)

enable_testing()
add_subdirectory(test)
