# The runtime sees nothing else in the repository, and builds alone with `cmake -S runtime`.
if(NOT DEFINED PROJECT_NAME)
  cmake_minimum_required(VERSION 3.25)
  project(nncc_runtime LANGUAGES CXX)
endif()

find_package(dnnl 3.13 CONFIG REQUIRED)
find_package(flatbuffers CONFIG REQUIRED)
find_package(hwy CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)
find_path(ZIP_INCLUDE_DIR zip.h)
find_library(ZIP_LIBRARY zip)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)

file(GLOB core_sources CONFIGURE_DEPENDS core/*.cpp)
add_library(nncc_core STATIC ${core_sources})
target_include_directories(nncc_core SYSTEM PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_features(nncc_core PUBLIC cxx_std_20)
target_include_directories(nncc_core PUBLIC .. ${CMAKE_CURRENT_BINARY_DIR}/generated)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
add_library(nncc_kernels STATIC ${kernel_sources})
target_link_libraries(nncc_kernels PUBLIC nncc_core)

file(GLOB_RECURSE backend_sources CONFIGURE_DEPENDS backends/*.cpp)
add_library(nncc_backends STATIC ${backend_sources})
target_link_libraries(nncc_backends PUBLIC nncc_kernels OpenMP::OpenMP_CXX PRIVATE DNNL::dnnl hwy::hwy ${CMAKE_DL_LIBS})

set(schema_folder ${CMAKE_CURRENT_BINARY_DIR}/generated/runtime/schema)
add_custom_command(OUTPUT ${schema_folder}/plan_generated.h
  COMMAND flatbuffers::flatc --cpp --scoped-enums --gen-object-api -o ${schema_folder}
          ${CMAKE_CURRENT_SOURCE_DIR}/schema/plan.fbs
  DEPENDS schema/plan.fbs)
add_library(nncc_schema INTERFACE ${schema_folder}/plan_generated.h)
target_include_directories(nncc_schema SYSTEM INTERFACE
  $<TARGET_PROPERTY:flatbuffers::flatbuffers,INTERFACE_INCLUDE_DIRECTORIES>)

add_library(nncc_loader STATIC
  loader/Executable.cpp loader/Instance.cpp loader/Loops.cpp loader/Offload.cpp loader/Plan.cpp loader/Selection.cpp loader/Verify.cpp)
target_link_libraries(nncc_loader PUBLIC nncc_backends nncc_schema)

# What applications link: the C API and nothing else.
add_library(nncc_runtime SHARED loader/CApi.cpp)
target_include_directories(nncc_runtime PUBLIC include)
target_link_libraries(nncc_runtime PRIVATE nncc_loader)
target_link_options(nncc_runtime PRIVATE LINKER:--exclude-libs,ALL)
set_target_properties(nncc_runtime PROPERTIES SOVERSION 1)
install(TARGETS nncc_runtime)
install(DIRECTORY include/ TYPE INCLUDE)

set(NNCC_CUDA AUTO CACHE STRING "Whether to build the CUDA library: ON, OFF, or AUTO if nvcc and cuDNN are found")
if(NNCC_CUDA STREQUAL AUTO)
  find_package(CUDAToolkit 12 QUIET)
  include(cuda/FindCudnn.cmake)
  if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    set(NNCC_CUDA OFF)
  endif()
endif()
if(NNCC_CUDA)
  add_subdirectory(cuda)
endif()

# Files for the tools. The library above does not use them.
if(ZIP_LIBRARY)
  file(GLOB io_sources CONFIGURE_DEPENDS io/*.cpp)
  add_library(nncc_io STATIC ${io_sources})
  target_link_libraries(nncc_io PUBLIC nncc_core PRIVATE ${ZIP_LIBRARY})
  target_include_directories(nncc_io SYSTEM PRIVATE ${ZIP_INCLUDE_DIR})
endif()
