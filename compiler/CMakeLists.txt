find_package(nlohmann_json CONFIG REQUIRED)

nncc_mlir_library(nncc_compiler
  nncc_loader nncc_passes nlohmann_json::nlohmann_json MLIRParser MLIRTransforms)
