# libnncc_cuda.so, which the runtime loads for cuda plans. It needs only nvcc, cuDNN and the
# headers of {fmt}, and builds alone with `cmake -S runtime/backends/cuda/driver`.
if(NOT DEFINED PROJECT_NAME)
  cmake_minimum_required(VERSION 3.24)
  project(nncc_cuda LANGUAGES CXX)
  set(CMAKE_CXX_STANDARD 20)
endif()

# A GPU runs the code for an earlier one of its generation. Later generations translate the PTX.
if(NOT DEFINED CMAKE_CUDA_ARCHITECTURES)
  set(CMAKE_CUDA_ARCHITECTURES 75-real 80-real 90-real 100-real 120)
endif()
if(NOT DEFINED CMAKE_CUDA_HOST_COMPILER)
  set(CMAKE_CUDA_HOST_COMPILER ${CMAKE_CXX_COMPILER})
endif()
find_package(CUDAToolkit 12.8 REQUIRED GLOBAL)
if(NOT DEFINED CMAKE_CUDA_COMPILER)
  set(CMAKE_CUDA_COMPILER ${CUDAToolkit_NVCC_EXECUTABLE})
endif()
enable_language(CUDA)
set(CMAKE_CUDA20_EXTENSION_COMPILE_OPTION -std=c++20) # CMake knows this only from 3.25.2.
include(${CMAKE_CURRENT_LIST_DIR}/FindCudnn.cmake)
if(NOT CUDNN_INCLUDE_DIR OR NOT CUDNN_LIBRARY)
  message(FATAL_ERROR "cuDNN 9 was not found; set CUDNN_ROOT to the folder with its include and lib")
endif()

find_path(FMT_INCLUDE_DIR fmt/base.h REQUIRED)

# NVRTC is given these as text. Std.h stands for each standard header that the others include.
cmake_path(SET project_root NORMALIZE ${CMAKE_CURRENT_SOURCE_DIR}/../../../..)
set(device runtime/backends/cuda/specialize/device)
set(device_headers "")
foreach(name ${device}/Std.h ${device}/Tiles.h ${device}/Reduction.h ${device}/Window.h
             runtime/core/Portable.h runtime/core/Functions.def runtime/kernels/Dropout.h)
  file(READ ${project_root}/${name} contents)
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS ${project_root}/${name})
  string(APPEND device_headers "{\"${name}\", R\"header(${contents})header\"},\n")
endforeach()
foreach(name algorithm bit cmath cstdint limits type_traits)
  string(APPEND device_headers "{\"${name}\", \"#include <${device}/Std.h>\"},\n")
endforeach()
file(CONFIGURE OUTPUT DeviceHeaders.inc CONTENT "@device_headers@" @ONLY)

# All but the calls that need a GPU, for which the tests have a stand-in.
add_library(nncc_cuda_logic OBJECT
  CudaDevice.cpp Descriptor.cpp Graph.cpp KernelCache.cpp KernelCompiler.cpp Products.cpp)
target_include_directories(nncc_cuda_logic PUBLIC ${project_root} PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_include_directories(nncc_cuda_logic SYSTEM PUBLIC
  ${CUDNN_INCLUDE_DIR} ${CUDAToolkit_INCLUDE_DIRS} ${FMT_INCLUDE_DIR})
find_package(Threads REQUIRED)
target_link_libraries(nncc_cuda_logic PUBLIC ${CUDNN_LIBRARY} CUDA::cublasLt Threads::Threads ${CMAKE_DL_LIBS})

add_library(nncc_cuda MODULE Driver.cpp Launch.cu)
target_link_libraries(nncc_cuda PRIVATE nncc_cuda_logic)
target_compile_options(nncc_cuda PRIVATE
  $<$<COMPILE_LANGUAGE:CUDA>:--expt-relaxed-constexpr --threads=0 -Xfatbin=-compress-all --Werror=cross-execution-space-call>)
set_target_properties(nncc_cuda nncc_cuda_logic PROPERTIES CUDA_STANDARD 20
  POSITION_INDEPENDENT_CODE ON CXX_VISIBILITY_PRESET hidden CUDA_VISIBILITY_PRESET hidden)
install(TARGETS nncc_cuda LIBRARY DESTINATION lib COMPONENT cuda)

# The library holds NVIDIA's runtime. The toolkit's installer, conda and pip each put its licence
# elsewhere.
cmake_path(GET CUDAToolkit_BIN_DIR PARENT_PATH toolkit)
file(GLOB licences ${toolkit}/EULA.txt ${toolkit}/LICENSE /usr/share/doc/cuda-cudart*/copyright
     ${toolkit}/*/nvidia_cuda_runtime*/licenses/License.txt
     ${toolkit}/../../nvidia_cuda_runtime*/licenses/License.txt)
if(licences)
  list(GET licences 0 licence)
  install(FILES ${licence} DESTINATION share/licenses/nncc RENAME CUDA.txt COMPONENT cuda)
else()
  install(CODE [[message(WARNING "the CUDA toolkit's licence was not found; add it before you publish")]]
          COMPONENT cuda)
endif()
