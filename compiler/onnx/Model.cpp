#include "compiler/onnx/Model.h"

#include "compiler/onnx/Graph.h"
#include "compiler/onnx/InputSizes.h"

#include <nlohmann/json.hpp>

namespace nncc::onnx {

using Json = nlohmann::ordered_json;
using ::onnx::ModelProto;

ModelProto parse(StringRef contents, const std::string &path) {
  require(std::in_range<int32_t>(contents.size()),
          "cannot read '{}': an ONNX file has at most 2 GiB; save its weights as external data",
          path);
  ModelProto model;
  require(model.ParseFromString(contents) && model.has_graph() && model.opset_import_size() > 0,
          "cannot read '{}': it is truncated or is not an ONNX model; copy or export it again",
          path);
  return model;
}

Metadata readMetadata(const ModelProto &model) {
  Metadata metadata = {
      {"nncc:description", model.doc_string()},
      {"nncc:domain", model.domain()},
      {"nncc:graph_description", model.graph().doc_string()},
      {"nncc:graph_name", model.graph().name()},
      {"nncc:producer_name", model.producer_name()},
      {"nncc:version", model.has_model_version() ? std::to_string(model.model_version()) : ""}};
  std::erase_if(metadata, [](const auto &item) { return item.second.empty(); });
  for (const auto &property : model.metadata_props())
    metadata[property.key()] = property.value();
  return metadata;
}

static Json describe(const ::onnx::ValueInfoProto &value) {
  const auto &tensor = value.type().tensor_type();
  Json shape = Json::array(), symbols = Json::array();
  for (auto [axis, size] : llvm::enumerate(tensor.shape().dim())) {
    const bool isStated = size.has_dim_value() && size.dim_value() >= 0;
    shape.push_back(isStated                   ? Json(size.dim_value())
                    : size.dim_param().empty() ? Json()
                                               : Json(size.dim_param()));
    symbols.push_back(isStated ? Json() : Json(symbolAt(value, axis)));
  }
  return {{"name", value.name()},
          {"type", StringRef(::onnx::TensorProto::DataType_Name(tensor.elem_type())).lower()},
          {"shape", tensor.has_shape() ? shape : Json()},
          {"symbols", tensor.has_shape() ? symbols : Json()}};
}

/// Tensors may lie anywhere: in subgraphs, in attributes and in functions.
static void addDataFiles(const google::protobuf::Message &message, Names &files) {
  if (const auto *tensor = google::protobuf::DynamicCastMessage<::onnx::TensorProto>(&message)) {
    for (const auto &field : tensor->external_data())
      if (field.key() == "location" && tensor->data_location() == ::onnx::TensorProto::EXTERNAL)
        files.insert(field.value());
    return;
  }
  const google::protobuf::Reflection &reflection = *message.GetReflection();
  std::vector<const google::protobuf::FieldDescriptor *> fields;
  reflection.ListFields(message, &fields);
  for (const auto *field : fields) {
    if (!field->message_type())
      continue;
    if (!field->is_repeated())
      addDataFiles(reflection.GetMessage(message, field), files);
    else
      for (int i = 0; i < reflection.FieldSize(message, field); ++i)
        addDataFiles(reflection.GetRepeatedMessage(message, field, i), files);
  }
}

std::string describe(const ModelProto &model) {
  Names weights, files;
  for (const auto &initializer : model.graph().initializer())
    weights.insert(initializer.name());
  addDataFiles(model, files);
  Json inputs = Json::array(), optional = Json::array(), outputs = Json::array();
  for (const auto &input : model.graph().input())
    (weights.contains(input.name()) ? optional : inputs).push_back(describe(input));
  for (const auto &output : model.graph().output())
    outputs.push_back(describe(output));
  return Json({{"inputs", inputs},
               {"optional_inputs", optional},
               {"outputs", outputs},
               {"metadata", readMetadata(model)},
               {"data_files", files}})
      .dump(2, ' ', false, Json::error_handler_t::replace);
}

} // namespace nncc::onnx
