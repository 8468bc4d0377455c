# The runtime sees nothing else in the repository, and builds alone with `cmake -S runtime`.
if(NOT DEFINED PROJECT_NAME)
  cmake_minimum_required(VERSION 3.25)
  include(cmake/Version.cmake)
  set(CMAKE_BUILD_TYPE Release CACHE STRING "The kind of build")
  project(nncc_runtime VERSION ${nncc_version} LANGUAGES CXX)
  set(CMAKE_LIBRARY_OUTPUT_DIRECTORY ${PROJECT_BINARY_DIR}/lib)
endif()

option(NNCC_ONLY_REFERENCE "Build only the reference backend, which needs no other library" OFF)
option(NNCC_ONLY_CPU "Leave out the choice of kernels for a GPU, which refuses cuda plans" OFF)
option(NNCC_ONEDNN "Build the library through which the runtime loads oneDNN" ON)
set(NNCC_CUDA AUTO CACHE STRING "Whether to build the CUDA library: ON, OFF, or AUTO if nvcc and cuDNN are found")

find_program(FLATC flatc REQUIRED)
find_path(FLATBUFFERS_INCLUDE_DIR flatbuffers/flatbuffers.h REQUIRED)
find_path(FMT_INCLUDE_DIR fmt/base.h REQUIRED)
find_path(XXHASH_INCLUDE_DIR xxhash.h REQUIRED)

set(CMAKE_POSITION_INDEPENDENT_CODE ON)
set(CMAKE_CXX_VISIBILITY_PRESET hidden)
set(CMAKE_VISIBILITY_INLINES_HIDDEN ON)
# So that the linker can drop what nothing calls.
add_compile_options("$<$<COMPILE_LANGUAGE:CXX>:-ffunction-sections;-fdata-sections>")
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Scalar code then rounds as it does on x86.
  add_compile_options(-ffp-contract=off)
endif()

file(GLOB core_sources CONFIGURE_DEPENDS core/*.cpp)
add_library(nncc_core STATIC ${core_sources})
target_include_directories(nncc_core SYSTEM PUBLIC ${FMT_INCLUDE_DIR} PRIVATE ${XXHASH_INCLUDE_DIR})
target_compile_features(nncc_core PUBLIC cxx_std_20)
target_include_directories(nncc_core PUBLIC .. ${CMAKE_CURRENT_BINARY_DIR}/generated)

file(GLOB kernel_sources CONFIGURE_DEPENDS kernels/*.cpp)
add_library(nncc_kernels STATIC ${kernel_sources})
target_link_libraries(nncc_kernels PUBLIC nncc_core)

# The loader refers to these, with or without a GPU.
set(device_sources backends/cuda/Device.cpp backends/cuda/Preparation.cpp)
if(NNCC_ONLY_REFERENCE)
  file(GLOB backend_sources CONFIGURE_DEPENDS backends/*.cpp backends/threads/*.cpp)
  add_library(nncc_backends STATIC ${backend_sources} ${device_sources})
  target_compile_definitions(nncc_backends PRIVATE NNCC_ONLY_REFERENCE)
  set(NNCC_ONLY_CPU ON)
  set(NNCC_ONEDNN OFF)
else()
  find_path(HIGHWAY_INCLUDE_DIR hwy/highway.h REQUIRED)
  add_library(nncc_highway INTERFACE)
  target_include_directories(nncc_highway SYSTEM INTERFACE ${HIGHWAY_INCLUDE_DIR})
  file(GLOB_RECURSE backend_sources CONFIGURE_DEPENDS backends/*.cpp)
  list(FILTER backend_sources EXCLUDE REGEX "/backends/(cpu/onednn|cuda/driver)/")
  if(NNCC_ONLY_CPU)
    list(FILTER backend_sources EXCLUDE REGEX "/backends/cuda/")
    list(APPEND backend_sources ${device_sources})
  endif()
  add_library(nncc_backends STATIC ${backend_sources})
  target_link_libraries(nncc_backends PRIVATE nncc_highway)
  # Allocating registers loop by loop, GCC spills the weights of some tiles, which halves their speed.
  set_source_files_properties(backends/cpu/conv/ByteProduct.cpp PROPERTIES
    COMPILE_OPTIONS $<$<CXX_COMPILER_ID:GNU>:-fira-region=one>)
  # Their loops are the compiler's to vectorize. The pragma needs no OpenMP library.
  set_source_files_properties(backends/cpu/Dropout.cpp backends/cpu/Lines.cpp backends/cpu/TypedRows.cpp PROPERTIES
    COMPILE_OPTIONS "-fopenmp-simd;-fno-trapping-math;$<$<CXX_COMPILER_ID:Clang>:-Wno-pass-failed>")
endif()
if(NNCC_ONLY_CPU)
  set_source_files_properties(backends/Backend.cpp PROPERTIES COMPILE_DEFINITIONS NNCC_ONLY_CPU)
  set(NNCC_CUDA OFF)
endif()
find_package(Threads REQUIRED)
target_link_libraries(nncc_backends PUBLIC nncc_kernels PRIVATE Threads::Threads ${CMAKE_DL_LIBS})

file(GLOB schedule_sources CONFIGURE_DEPENDS bands/*.cpp)
add_library(nncc_schedule STATIC ${schedule_sources})
target_link_libraries(nncc_schedule PUBLIC nncc_backends)

set(schema_folder ${CMAKE_CURRENT_BINARY_DIR}/generated/runtime/schema)
add_custom_command(OUTPUT ${schema_folder}/plan_generated.h
  COMMAND ${FLATC} --cpp --scoped-enums --gen-object-api -o ${schema_folder}
          ${CMAKE_CURRENT_SOURCE_DIR}/schema/plan.fbs
  DEPENDS schema/plan.fbs)
add_library(nncc_schema INTERFACE ${schema_folder}/plan_generated.h)
target_include_directories(nncc_schema SYSTEM INTERFACE ${FLATBUFFERS_INCLUDE_DIR})

file(GLOB loader_sources CONFIGURE_DEPENDS loader/*.cpp)
list(FILTER loader_sources EXCLUDE REGEX "/CApi.cpp$")
add_library(nncc_loader STATIC ${loader_sources})
target_link_libraries(nncc_loader PUBLIC nncc_schedule nncc_schema)
if(CMAKE_SYSTEM_PROCESSOR STREQUAL aarch64)
  # Such machines are often short of storage too, and little time goes into these.
  foreach(library nncc_kernels nncc_loader nncc_schedule)
    target_compile_options(${library} PRIVATE -Os)
  endforeach()
endif()

# What applications link: the C API and nothing else.
add_library(nncc_api OBJECT loader/CApi.cpp)
target_include_directories(nncc_api PUBLIC include)
target_link_libraries(nncc_api PUBLIC nncc_loader)
add_library(nncc_runtime SHARED)
target_include_directories(nncc_runtime PUBLIC include)
target_link_libraries(nncc_runtime PRIVATE nncc_api)
target_link_options(nncc_runtime PRIVATE
  LINKER:--gc-sections LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/cmake/exports.map)
set_target_properties(nncc_runtime PROPERTIES SOVERSION 1)
include(cmake/Package.cmake)

if(NNCC_ONEDNN)
  add_subdirectory(backends/cpu/onednn)
endif()

if(NNCC_CUDA STREQUAL AUTO)
  find_package(CUDAToolkit 12.8 QUIET)
  include(backends/cuda/driver/FindCudnn.cmake)
  if(NOT CUDAToolkit_NVCC_EXECUTABLE OR NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
    set(NNCC_CUDA OFF)
  endif()
endif()
if(NNCC_CUDA)
  add_subdirectory(backends/cuda/driver)
  if(NNCC_BUNDLE_FROM)
    target_link_options(nncc_cuda PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
  endif()
endif()
