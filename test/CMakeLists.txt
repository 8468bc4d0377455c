find_package(GTest CONFIG REQUIRED)
find_program(LIT lit REQUIRED)
find_program(PYTEST pytest REQUIRED)
find_program(FILECHECK FileCheck HINTS ${LLVM_TOOLS_BINARY_DIR} ${LLVM_INSTALL_PREFIX}/libexec/llvm REQUIRED)
cmake_path(GET FILECHECK PARENT_PATH llvm_utilities)

file(GLOB unit_sources CONFIGURE_DEPENDS unit/*.cpp)
add_executable(nncc-unit-tests ${unit_sources})
target_link_libraries(nncc-unit-tests PRIVATE nncc_api nncc_bands nncc_dialects GTest::gtest_main)
set_source_files_properties(unit/SharedPlanTest.cpp PROPERTIES
  COMPILE_DEFINITIONS NNCC_FROZEN_PLANS="${CMAKE_CURRENT_SOURCE_DIR}/compatibility/format-1")

# Stands for an application: plain C99, and only the public header and library.
add_executable(nncc-embedder e2e/embedder.c)
set_target_properties(nncc-embedder PROPERTIES C_STANDARD 99 C_EXTENSIONS OFF)
target_link_libraries(nncc-embedder PRIVATE nncc_runtime m)

find_package(OpenMP REQUIRED COMPONENTS C)
add_executable(nncc-host e2e/host.c)
set_target_properties(nncc-host PROPERTIES ENABLE_EXPORTS ON)
target_link_libraries(nncc-host PRIVATE nncc_runtime OpenMP::OpenMP_C ${CMAKE_DL_LIBS})

add_executable(nncc-fma-peak bench/fma-peak.cpp)
target_link_libraries(nncc-fma-peak PRIVATE nncc_backends nncc_highway)

add_test(NAME unit COMMAND nncc-unit-tests --gtest_brief=1)
if(TARGET nncc_onednn)
  set_tests_properties(unit PROPERTIES ENVIRONMENT NNCC_ONEDNN_LIBRARY=$<TARGET_FILE:nncc_onednn>)
endif()
foreach(isa AVX2 SSE41)
  add_test(NAME unit-${isa} COMMAND nncc-unit-tests --gtest_brief=1 --gtest_filter=Kernels.*)
  set_tests_properties(unit-${isa} PROPERTIES ENVIRONMENT ONEDNN_MAX_CPU_ISA=${isa})
endforeach()
if(TARGET nncc_cuda)
  file(GLOB stand_in_sources CONFIGURE_DEPENDS cuda/*.cpp)
  add_library(nncc_cuda_stand_in MODULE ${stand_in_sources})
  target_link_libraries(nncc_cuda_stand_in PRIVATE nncc_cuda_logic nncc_backends)
  target_compile_definitions(nncc_cuda_stand_in PRIVATE NNCC_HOST_COMPILER="${CMAKE_CXX_COMPILER}")
  set_target_properties(nncc_cuda_stand_in PROPERTIES CXX_VISIBILITY_PRESET hidden)
  # Once as on a GPU, and once with no engines and no NVRTC, which leaves the generic kernels.
  set(willing NNCC_STAND_IN=)
  set(generic NNCC_STAND_IN=greedy,nvrtc NNCC_NVRTC_LIBRARY=absent.so)
  foreach(behaviour willing generic)
    add_test(NAME unit-cuda-${behaviour} COMMAND nncc-unit-tests --gtest_brief=1 --gtest_filter=Kernels.*)
    set_tests_properties(unit-cuda-${behaviour} PROPERTIES ENVIRONMENT
      "NNCC_TEST_CUDA=1;${${behaviour}};NNCC_CUDA_LIBRARY=$<TARGET_FILE:nncc_cuda_stand_in>")
  endforeach()
  # It compiles each specialized kernel for the host.
  set_tests_properties(unit-cuda-willing PROPERTIES LABELS long)
endif()
add_test(NAME lit COMMAND ${LIT} --succinct --verbose ${CMAKE_CURRENT_SOURCE_DIR}
  --param output=${CMAKE_CURRENT_BINARY_DIR}/lit)
# One test for each file, so that the cores share them.
file(GLOB end_to_end RELATIVE ${CMAKE_CURRENT_SOURCE_DIR} CONFIGURE_DEPENDS e2e/test_*.py)
foreach(file ${end_to_end})
  add_test(NAME ${file} COMMAND ${PYTEST} --quiet -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/${file})
endforeach()
add_test(NAME compatibility COMMAND ${PYTEST} --quiet -p no:cacheprovider ${CMAKE_CURRENT_SOURCE_DIR}/compatibility)
set_tests_properties(lit ${end_to_end} compatibility PROPERTIES ENVIRONMENT_MODIFICATION
  "PATH=path_list_prepend:${llvm_utilities};PATH=path_list_prepend:${CMAKE_RUNTIME_OUTPUT_DIRECTORY}")
