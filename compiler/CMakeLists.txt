find_package(nlohmann_json CONFIG REQUIRED)
find_package(Protobuf CONFIG REQUIRED)
find_package(ONNX CONFIG REQUIRED)

add_subdirectory(io)
nncc_mlir_library(nncc_compiler
  nncc_io nncc_loader nncc_passes nlohmann_json::nlohmann_json MLIRParser MLIRTransforms
  ONNX::onnx ONNX::onnx_proto protobuf::libprotobuf)
install(DIRECTORY licenses/ DESTINATION share/licenses/nncc COMPONENT compiler)
