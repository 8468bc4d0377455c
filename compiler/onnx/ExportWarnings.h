#pragma once

#include "mlir/IR/MLIRContext.h"

#include <string_view>

namespace onnx {
class ModelProto;
} // namespace onnx

namespace nncc::onnx {

inline constexpr std::string_view exportAdvice =
    "to train it as PyTorch would, use nncc.torch.Trainer, or export with dynamo=False, "
    "training=torch.onnx.TrainingMode.TRAINING and do_constant_folding=False";

/// Warns of what PyTorch's exporters have lost, or may have, that training needs.
void warnOfLosses(mlir::MLIRContext &context, const ::onnx::ModelProto &model);

} // namespace nncc::onnx
