# libnncc_onednn.so, which the runtime loads when a step needs oneDNN.
find_package(dnnl 3.13 CONFIG REQUIRED)
find_package(OpenMP REQUIRED COMPONENTS CXX)

file(GLOB sources CONFIGURE_DEPENDS *.cpp)
add_library(nncc_onednn MODULE ${sources})
target_link_libraries(nncc_onednn PRIVATE nncc_kernels DNNL::dnnl OpenMP::OpenMP_CXX)
target_link_options(nncc_onednn PRIVATE
  LINKER:--version-script=${CMAKE_CURRENT_SOURCE_DIR}/../../../cmake/exports.map)
nncc_install(onednn nncc_onednn)
