// Convolution, pooling and normalization.

#include "compiler/onnx/LayerOperators.h"

#include "compiler/import/Tensors.h"
#include "compiler/onnx/ExportWarnings.h"

namespace nncc::onnx {

using enum Function;
using nn::axesFrom;
using nn::sizeAlong;

static void warnOfTraining(Node &node, const char *consequence) {
  mlir::emitWarning(node.location, text("it is in training mode, {}; for inference, call "
                                        "model.eval() before exporting",
                                        consequence));
}

static int64_t extentOf(const compose::Sliding &sliding, const Shape &kernel, size_t axis) {
  return checkedMul(kernel[axis] - 1, sliding.dilations[axis]) + 1;
}

static void splitPadding(compose::Sliding &sliding, size_t axis, const Size &total,
                         bool extraGoesLast) {
  const Size half = floorDiv(total, 2);
  sliding.pads[axis] = extraGoesLast ? half : total - half;
  sliding.pads[sliding.strides.size() + axis] = total - sliding.pads[axis];
}

/// Some exporters leave it empty.
static std::string readAutoPad(Node &node) {
  return node.string("auto_pad", "").empty()
             ? "NOTSET"
             : node.choice("auto_pad", {"NOTSET", "VALID", "SAME_UPPER", "SAME_LOWER"});
}

/// Reads the attributes as they are, and returns `auto_pad` too.
static std::pair<compose::Sliding, std::string> readWindow(Node &node, Value input, size_t rank) {
  require(rank >= 1 && std::cmp_equal(rankOf(input), rank + 2),
          "a kernel with {} axes does not suit a {} input", rank, sizesOf(input).str());
  std::string mode = readAutoPad(node);
  Sizes pads = node.perAxis("pads", 2 * rank, 0);
  return {{node.perAxis("strides", rank, 1), node.perAxis("dilations", rank, 1),
           mode == "NOTSET" ? pads : Sizes(2 * rank)},
          mode};
}

compose::Sliding readSliding(Node &node, Value input, const Shape &kernel) {
  auto [sliding, mode] = readWindow(node, input, kernel.size());
  for (size_t axis = 0; axis < kernel.size() && mode.starts_with("SAME"); ++axis) {
    const Size size = nn::extentAlong(input, axis + 2);
    const int64_t stride = sliding.strides[axis];
    const Size total =
        (ceilDiv(size, stride) - 1) * stride + extentOf(sliding, kernel, axis) - size;
    splitPadding(sliding, axis, max(total, 0), mode == "SAME_UPPER");
  }
  return sliding;
}

Shape readKernel(Node &node, Value weight) {
  Shape kernel = shapeOf(weight);
  require(kernel.size() > 2, "a {} weight has no kernel", formatShape(kernel));
  kernel.erase(kernel.begin(), kernel.begin() + 2);
  require(!node.has("kernel_shape") || node.integers("kernel_shape") == kernel,
          "kernel_shape differs from the weight's, {}", formatShape(kernel));
  return kernel;
}

static Value convolution(Node &node, Builder &b) {
  Value input = node.input(0), weight = node.input(1);
  return compose::convolution(b, input, weight, node.optionalInput(2),
                              readSliding(node, input, readKernel(node, weight)),
                              node.integer("group", 1));
}

static Value transposedConvolution(Node &node, Builder &b) {
  Value input = node.input(0), weight = node.input(1);
  Shape kernel = readKernel(node, weight), target = node.integers("output_shape");
  size_t rank = kernel.size();
  auto [sliding, mode] = readWindow(node, input, rank);
  Shape extra = node.perAxis("output_padding", rank, 0);
  require(target.empty() || target.size() >= rank, "output_shape must have {} sizes", rank);
  for (size_t axis = 0; axis < rank && (!target.empty() || mode.starts_with("SAME")); ++axis) {
    const Size size = nn::extentAlong(input, axis + 2), stride = sliding.strides[axis];
    const Size wanted = target.empty() ? size * stride : target[target.size() - rank + axis];
    const int64_t total =
        (stride * (size - 1) + extra[axis] + extentOf(sliding, kernel, axis) - wanted).fixed();
    // A larger result than the kernel reaches is extended at the far edge.
    extra[axis] -= std::min<int64_t>(total, 0);
    splitPadding(sliding, axis, std::max<int64_t>(total, 0), mode == "SAME_UPPER");
  }
  return compose::transposedConvolution(b, input, weight, node.optionalInput(2), sliding, extra,
                                        node.integer("group", 1));
}

static compose::Pooling readPooling(Node &node) {
  Shape kernel = node.integers("kernel_shape");
  compose::Pooling pooling{kernel, readSliding(node, node.input(), kernel), Sizes(kernel.size())};
  pooling.roundsUp = node.flag("ceil_mode") && readAutoPad(node) == "NOTSET";
  for (size_t axis = 0; axis < kernel.size() && pooling.roundsUp; ++axis) {
    const auto &[strides, dilations, pads] = pooling.sliding;
    const Size reach = pads[axis] + nn::extentAlong(node.input(), axis + 2);
    const Size room = reach + pads[kernel.size() + axis] - extentOf(pooling.sliding, kernel, axis);
    require(room.planned() > -2 * strides[axis], "a {} window does not fit in the {} input",
            formatShape(kernel), sizesOf(node.input()).str());
    const Size lastStart = ceilDiv(room, Size(strides[axis])) * strides[axis];
    // A window that would start in the padding at the end is left out.
    pooling.overhang[axis] = indicateLess(lastStart, reach) * (lastStart - room);
  }
  return pooling;
}

static Value lpNorm(Builder &b, Value input, double order, llvm::function_ref<Value(Value)> sum) {
  return b.map(Pow, {sum(b.map(Pow, {b.map(Abs, input), order})), 1 / order});
}

static void addPooling(OperatorTable &table) {
  table.add("MaxPool", [](Node &node, Builder &b) {
    const bool isColumnMajor = node.flag("storage_order");
    const compose::Pooling pooling = readPooling(node);
    return SmallVector{
        compose::maxPool(b, node.input(), pooling),
        node.outputCount > 1 ? placesOfMaxima(b, node.input(), pooling, isColumnMajor) : Value()};
  });
  table.add("AveragePool", [](Node &node, Builder &b) {
    return compose::averagePool(b, node.input(), readPooling(node), node.flag("count_include_pad"));
  });
  table.add("LpPool", [](Node &node, Builder &b) {
    return lpNorm(b, node.input(), node.integer("p", 2),
                  [&](Value x) { return compose::sumPool(b, x, readPooling(node)); });
  });
  table.add("GlobalAveragePool", [](Node &node, Builder &b) {
    return b.mean(node.input(), axesFrom(2, rankOf(node.input())));
  });
  table.add("GlobalMaxPool", [](Node &node, Builder &b) {
    return b.reduce(Max, node.input(), axesFrom(2, rankOf(node.input())));
  });
  table.add("GlobalLpPool", [](Node &node, Builder &b) {
    return lpNorm(b, node.input(), node.integer("p", 2),
                  [&](Value x) { return b.reduce(Add, x, axesFrom(2, rankOf(x))); });
  });
}

/// The mean and the variance over `axes`.
static std::pair<Value, Value> moments(Builder &b, Value input, const Shape &axes) {
  Value mean = b.mean(input, axes), centred = b.sub(input, mean);
  return {mean, b.mean(b.mul(centred, centred), axes)};
}

static Data trainingBatchNorm(Node &node, Builder &b, float epsilon, float momentum) {
  Value input = node.input(), scale = node.input(1), bias = node.input(2);
  Value result;
  if (node.mode.trains)
    result = training::batchNorm(b, input, scale, bias, node.input(3), node.input(4), 1, epsilon,
                                 momentum);
  else if (node.mode.hasVariables)
    result = compose::batchNorm(b, input, scale, bias, node.input(3), node.input(4), 1, epsilon);
  else
    warnOfTraining(node, "and so uses each batch's own statistics");
  Shape axes = axesFrom(2, rankOf(node.input()));
  axes.push_back(0);
  auto [mean, variance] = moments(b, node.input(), axes);
  auto updated = [&](size_t running, Value current) {
    return b.add(b.mul(node.input(running), momentum),
                 b.mul(compose::ravel(b, current), 1 - momentum));
  };
  if (!result)
    result = compose::scaleAndShift(b, b.normalize(input, axes, epsilon), scale, bias, 1);
  return SmallVector{result, updated(3, mean), updated(4, variance)};
}

static Data batchNorm(Node &node, Builder &b) {
  float epsilon = node.real("epsilon", 1e-5), momentum = node.real("momentum", 0.9);
  bool isPerChannel = node.flag("spatial", true);
  training::markStatistic(node.input(3));
  training::markStatistic(node.input(4));
  if (node.opset < 7    ? !node.flag("is_test")
      : node.opset < 14 ? node.outputCount > 1
                        : node.flag("training_mode")) {
    require(isPerChannel, "spatial=0 is not supported in training mode");
    return trainingBatchNorm(node, b, epsilon, momentum);
  }
  if (node.mode.trains)
    mlir::emitWarning(b.ops.getUnknownLoc(),
                      text("a batch norm is in inference mode, so it will train with its stored "
                           "statistics; {}",
                           exportAdvice));
  SmallVector<Value> inputs = {node.input(0), node.input(1), node.input(2), node.input(3),
                               node.input(4)};
  if (!isPerChannel) {
    inputs[0] = compose::flatten(b, inputs[0], 1);
    require(
        elementCount(shapeOf(inputs[1])) == sizeAlong(inputs[0], 1),
        "spatial=0 needs statistics for each position of a {} input, but they have shape {}; if "
        "they are for each channel, set spatial=1 or compile the original model",
        formatShape(shapeOf(node.input())), formatShape(shapeOf(inputs[1])));
    for (Value &statistic : llvm::drop_begin(inputs))
      statistic = compose::ravel(b, statistic);
  }
  return b.reshape(
      compose::batchNorm(b, inputs[0], inputs[1], inputs[2], inputs[3], inputs[4], 1, epsilon),
      sizesOf(node.input()));
}

static Data layerNormalization(Node &node, Builder &b) {
  node.ignore({"stash_type"});
  Value input = node.input();
  Shape axes = axesFrom(nn::resolveAxis(node.integer("axis", -1), rankOf(input)), rankOf(input));
  float epsilon = node.real("epsilon", 1e-5);
  Value result = b.mul(b.normalize(input, axes, epsilon), node.input(1));
  if (Value bias = node.optionalInput(2))
    result = b.add(result, bias);
  if (node.outputCount == 1)
    return result;
  auto [mean, variance] = moments(b, input, axes);
  return SmallVector{result, mean, b.div(1, b.map(Sqrt, b.add(variance, epsilon)))};
}

static Value groupNorm(Node &node, Builder &b) {
  node.ignore({"stash_type"});
  int64_t groups = node.integer("num_groups");
  Value normalized = compose::groupNorm(b, node.input(), groups, node.real("epsilon", 1e-5));
  // Opset 18 has a scale for each group, and later ones for each channel.
  int64_t span = node.opset < 21 ? sizeAlong(normalized, 1) / groups : 1;
  return compose::scaleAndShift(b, normalized, compose::repeat(b, node.input(1), 0, span),
                                compose::repeat(b, node.input(2), 0, span), 1);
}

static Data dropout(Node &node, Builder &b) {
  bool hasSeed = node.has("seed");
  float ratio = node.real("ratio", 0.5);
  bool isTraining = node.opset < 7 ? !node.flag("is_test")
                                   : node.optionalInput(2) && node.constantScalar<int64_t>(2);
  if (isTraining && node.optionalInput(1))
    ratio = node.constantScalar<float>(1);
  if (isTraining && node.mode.trains)
    return training::dropout(b, node.input(), ratio);
  if (!isTraining || ratio == 0 || node.mode.hasVariables)
    return SmallVector{
        node.input(),
        b.full(sizesOf(node.input()), 1, node.opset < 10 ? ElementType::F32 : ElementType::Bool)};
  require(!hasSeed, "it asks for a seeded random mask; call model.eval() before exporting");
  warnOfTraining(node, "but is compiled as for inference, and drops nothing");
  return node.input();
}

void addLayerOperators(OperatorTable &table) {
  table.add("Conv", convolution);
  table.add("ConvTranspose", transposedConvolution);
  addPooling(table);
  table.add("BatchNormalization", batchNorm);
  table.add("LayerNormalization", layerNormalization);
  table.add("GroupNormalization", groupNorm);
  table.add("InstanceNormalization", [](Node &node, Builder &b) {
    Value normalized =
        b.normalize(node.input(), axesFrom(2, rankOf(node.input())), node.real("epsilon", 1e-5));
    return compose::scaleAndShift(b, normalized, node.input(1), node.input(2), 1);
  });
  table.add("LpNormalization", [](Node &node, Builder &b) {
    Value norm = lpNorm(b, node.input(), node.integer("p", 2),
                        [&](Value x) { return b.reduce(Add, x, {node.integer("axis", -1)}); });
    // Dividing by zero would spoil the gradient even of a quotient that is not used.
    return b.div(node.input(), b.select(norm, norm, INFINITY));
  });
  table.add("MeanVarianceNormalization", [](Node &node, Builder &b) {
    // The standard's definition takes the mean's square from that of the squares, which cancel.
    auto [mean, variance] =
        moments(b, node.input(), node.has("axes") ? node.integers("axes") : Shape{0, 2, 3});
    return b.div(b.sub(node.input(), mean), b.add(b.map(Sqrt, variance), 1e-9));
  });
  table.add("LRN", [](Node &node, Builder &b) {
    return compose::localResponseNorm(b, node.input(), node.integer("size"),
                                      node.real("alpha", 1e-4), node.real("beta", 0.75),
                                      node.real("bias", 1));
  });
  table.add("Dropout", dropout,
            "In training mode it has no mask output, and without --train drops nothing");
}

} // namespace nncc::onnx
