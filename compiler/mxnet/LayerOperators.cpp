// Convolution, pooling, normalization, softmax and dropout.

#include "compiler/import/Layers.h"
#include "compiler/import/Tensors.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

using enum Function;
using nn::axesFrom;
using nn::sizeAlong;

/// Whether the `layout` attribute puts channels last. Throws unless the input has `rank` spatial
/// axes.
static bool isChannelsLast(Node &node, size_t rank) {
  require(rank >= 1 && rank <= 3, "expected a kernel with 1 to 3 axes, got {}", rank);
  require(std::cmp_equal(rankOf(node.input()), rank + 2),
          "a kernel with {} axes needs an input of rank {}, got {}; check --shape", rank, rank + 2,
          sizesOf(node.input()).str());
  std::string spatial = std::string("DHW").substr(3 - rank);
  std::string first = "NC" + spatial, last = "N" + spatial + "C";
  return node.choice("layout", {first, last}) == last;
}

static Value toChannelsFirst(Builder &b, Value tensor, bool isLast) {
  Shape order = rowMajorOrder(rankOf(tensor));
  std::rotate(order.begin() + 1, order.end() - 1, order.end());
  return isLast ? b.transpose(tensor, order) : tensor;
}

static Value fromChannelsFirst(Builder &b, Value tensor, bool isLast) {
  return isLast ? b.transpose(tensor, channelsLastOrder(rankOf(tensor))) : tensor;
}

static compose::Sliding readSliding(Node &node, size_t rank, Shape dilations) {
  // MXNet accepts 'same' pooling only with three zeros here, whatever the rank.
  Shape pads = node.integers("pad") == Shape(3) ? Shape(rank) : node.perAxis("pad", rank, 0);
  llvm::append_range(pads, Shape(pads));
  return {node.perAxis("stride", rank, 1), std::move(dilations), pads};
}

/// Replaces the padding and `adjustment` by those that give a deconvolution the size `target`.
static void padToTarget(const Shape &input, const Shape &kernel, const Shape &target,
                        compose::Sliding &sliding, Shape &adjustment) {
  for (size_t axis = 0; axis < kernel.size(); ++axis) {
    int64_t excess = sliding.strides[axis] * (input[axis + 2] - 1) +
                     sliding.dilations[axis] * (kernel[axis] - 1) + 1 - target[axis];
    require(excess >= 0, "the target shape {} is too large", formatShape(target));
    sliding.pads[axis] = sliding.pads[kernel.size() + axis] = ceilDiv(excess, 2);
    adjustment[axis] = excess % 2;
  }
}

static Value convolution(Node &node, Builder &b, bool isTransposed) {
  Shape kernel = node.integers("kernel");
  size_t rank = kernel.size();
  bool isLast = isChannelsLast(node, rank);
  Value input = toChannelsFirst(b, node.input(), isLast);
  int64_t channels = sizeAlong(input, 1), filters = node.integer("num_filter"),
          groups = node.integer("num_group", 1);
  require(groups > 0 && channels % groups == 0 && filters % groups == 0,
          "the group count must divide the {} input and {} output channels, got {}", channels,
          filters, groups);

  Shape shape =
      isTransposed ? Shape{channels, filters / groups} : Shape{filters, channels / groups};
  shape.insert(shape.end() - isLast, kernel.begin(), kernel.end());
  Value weight = toChannelsFirst(b, node.weight(1, shape, WeightRole::Matrix), isLast);
  Value bias = node.boolean("no_bias", isTransposed) ? Value()
                                                     : node.weight(2, {filters}, WeightRole::Shift);
  compose::Sliding sliding = readSliding(node, rank, node.perAxis("dilate", rank, 1));
  if (!isTransposed)
    return fromChannelsFirst(b, compose::convolution(b, input, weight, bias, sliding, groups),
                             isLast);

  Shape adjustment = node.perAxis("adj", rank, 0), target = node.perAxis("target_shape", rank, 0);
  if (target != Shape(rank))
    padToTarget(shapeOf(input), kernel, target, sliding, adjustment);
  return fromChannelsFirst(
      b, compose::transposedConvolution(b, input, weight, bias, sliding, adjustment, groups),
      isLast);
}

static Value fullyConnected(Node &node, Builder &b) {
  Value input = node.boolean("flatten", true) ? compose::flatten(b, node.input(), 1) : node.input();
  int64_t units = node.integer("num_hidden");
  Value weight = node.weight(1, {units, sizeAlong(input, -1)}, WeightRole::Matrix);
  return b.dense(input, weight,
                 node.boolean("no_bias") ? Value() : node.weight(2, {units}, WeightRole::Shift));
}

static compose::Pooling readPooling(Node &node, const Sizes &input) {
  size_t rank = input.size() - 2;
  compose::Pooling pooling{node.integers("kernel"), readSliding(node, rank, Shape(rank, 1)),
                           Sizes(rank)};
  std::string rounding = node.choice("pooling_convention", {"valid", "full", "same"});
  if (node.poolingRoundsUp && !node.has("pooling_convention"))
    rounding = "full";
  require(rounding != "same" || pooling.sliding.pads == Sizes(2),
          "'same' pooling must be 1-D, with no padding");
  for (size_t axis = 0; axis < rank && rounding != "valid"; ++axis) {
    int64_t stride = pooling.sliding.strides[axis];
    require(stride > 0, "the stride must be positive, got {}", stride);
    const Size &size = input[axis + 2];
    const Size room = size + 2 * pooling.sliding.pads[axis] - pooling.kernel[axis];
    const Size steps = rounding == "full" ? ceilDiv(room, stride) : ceilDiv(size, stride) - 1;
    pooling.overhang[axis] = max(steps * stride - room, 0);
  }
  return pooling;
}

static Value pooling(Node &node, Builder &b) {
  bool isGlobal = node.boolean("global_pool"),
       countsPadding = node.boolean("count_include_pad", true);
  bool isLast = isChannelsLast(node, isGlobal ? std::max<int64_t>(rankOf(node.input()) - 2, 0)
                                              : node.integers("kernel").size());
  Value input = toChannelsFirst(b, node.input(), isLast);
  std::string type = node.choice("pool_type", {"max", "avg", "sum", "lp"});
  node.ignore({"p_value", "kernel", "stride", "pad", "pooling_convention"});
  int64_t power = type == "lp" ? node.integer("p_value") : 1;
  require(power >= 1 && power <= 3, "p_value must be 1, 2 or 3, got {}", power);
  if (power > 1)
    input = b.map(Pow, {input, static_cast<double>(power)});

  Value result;
  if (isGlobal) {
    Shape axes = axesFrom(2, rankOf(input));
    result = type == "avg" ? b.mean(input, axes) : b.reduce(type == "max" ? Max : Add, input, axes);
  } else {
    compose::Pooling window = readPooling(node, sizesOf(input));
    result = type == "max"   ? compose::maxPool(b, input, window)
             : type == "avg" ? compose::averagePool(b, input, window, countsPadding)
                             : compose::sumPool(b, input, window);
  }
  return fromChannelsFirst(b, power > 1 ? b.map(power == 2 ? Sqrt : Cbrt, result) : result, isLast);
}

static Value adaptiveAveragePooling(Node &node, Builder &b) {
  Shape sizes = node.integers("output_size");
  require(sizes.size() <= 2, "output_size has at most 2 values, got {}", sizes.size());
  sizes.resize(2, sizes.empty() ? 1 : sizes[0]);
  return compose::adaptiveAveragePool(b, node.input(), sizes);
}

static Value batchNorm(Node &node, Builder &b) {
  node.ignore({"momentum", "use_global_stats", "output_mean_var", "ndev", "key", "min_calib_range",
               "max_calib_range"});
  int64_t axis = node.integer("axis", 1);
  Shape shape = {sizeAlong(node.input(), axis)};
  bool fixesGamma = node.boolean("fix_gamma", true);
  // MXNet wants even an unused gamma among the weights that training saves.
  if (fixesGamma && node.mode.trains)
    node.anyWeight(1, shape, WeightRole::Scale);
  Value gamma = fixesGamma ? b.full(shape, 1) : node.weight(1, shape, WeightRole::Scale);
  Value beta = node.weight(2, shape, WeightRole::Shift),
        mean = node.weight(3, shape, WeightRole::Shift);
  Value variance = node.weight(4, shape, WeightRole::Scale);
  if (node.symbol.version < 900 && !node.has("fix_gamma"))
    mlir::emitWarning(b.location, "gamma is taken as 1, as by today's MXNet, but files from 2015 "
                                  "learned it; if this is one, add \"fix_gamma\": \"False\"");
  training::markStatistic(mean);
  training::markStatistic(variance);
  float epsilon = node.real("eps", 1e-3);
  if (node.mode.trains && !node.boolean("use_global_stats"))
    return training::batchNorm(b, node.input(), gamma, beta, mean, variance, axis, epsilon,
                               node.real("momentum", 0.9));
  return compose::batchNorm(b, node.input(), gamma, beta, mean, variance, axis, epsilon);
}

/// Applies the node's gamma and beta along `axis`, each repeated over `span` positions.
static Value withGammaAndBeta(Node &node, Builder &b, Value normalized, int64_t axis,
                              int64_t span = 1) {
  node.ignore({"output_mean_var"});
  Shape shape = {sizeAlong(normalized, axis) / span};
  Value gamma = compose::repeat(b, node.weight(1, shape, WeightRole::Scale), 0, span);
  return compose::scaleAndShift(
      b, normalized, gamma, compose::repeat(b, node.weight(2, shape, WeightRole::Shift), 0, span),
      axis);
}

static Value instanceNorm(Node &node, Builder &b) {
  Value input = node.input();
  return withGammaAndBeta(
      node, b, b.normalize(input, axesFrom(2, rankOf(input)), node.real("eps", 1e-3)), 1);
}

static Value layerNorm(Node &node, Builder &b) {
  int64_t axis = node.integer("axis", -1);
  return withGammaAndBeta(node, b, b.normalize(node.input(), {axis}, node.real("eps", 1e-5)), axis);
}

static Value groupNorm(Node &node, Builder &b) {
  int64_t groups = node.integer("num_groups", 1), channels = sizeAlong(node.input(), 1);
  Value normalized = compose::groupNorm(b, node.input(), groups, node.real("eps", 1e-5));
  // MXNet 1 has a gamma for each group, and MXNet 2 one for each channel.
  Value gamma =
      node.anyWeight(1, {node.symbol.version < 20000 ? groups : channels}, WeightRole::Scale);
  return withGammaAndBeta(node, b, normalized, 1,
                          shapeOf(gamma) == Shape{channels} ? 1 : channels / groups);
}

static Value l2Normalization(Node &node, Builder &b) {
  Value input = node.input();
  std::string mode = node.choice("mode", {"instance", "channel", "spatial"});
  Shape axes = mode == "channel" ? Shape{1} : axesFrom(mode == "instance" ? 1 : 2, rankOf(input));
  Value squares = b.reduce(Add, b.mul(input, input), axes);
  return b.div(input, b.map(Sqrt, b.add(squares, node.real("eps", 1e-10))));
}

static Value localResponseNorm(Node &node, Builder &b) {
  int64_t size = node.integer("nsize");
  require(size % 2 == 1, "nsize must be odd, got {}", size);
  return compose::localResponseNorm(b, node.input(), size, node.real("alpha", 1e-4),
                                    node.real("beta", 0.75), node.real("knorm", 2));
}

static Value softmax(Node &node, Builder &b, Value input, bool takeLog) {
  require(node.type("dtype", ElementType::F32) == ElementType::F32, "dtype must be a float type");
  if (node.has("temperature"))
    input = b.div(input, node.real("temperature"));
  int64_t axis = node.integer("axis", -1);
  if (!node.boolean("use_length"))
    return b.softmax(input, {axis}, takeLog);
  Value lengths = compose::unsqueeze(b, node.input(1), {axis});
  Value isInside = b.map(Less, {compose::positionsAlong(b, input, axis, typeOf(lengths)), lengths});
  return b.select(isInside, b.softmax(b.select(isInside, input, -INFINITY), {axis}, takeLog), 0);
}

static Value dropout(Node &node, Builder &b) {
  double probability = node.real("p", 0.5);
  Shape sharedAxes = node.integers("axes");
  bool isAlwaysOn = node.choice("mode", {"training", "always"}) == "always";
  require(probability == 0 || !isAlwaysOn,
          "mode 'always' is random at inference; export the model with mode 'training'");
  Value input = node.input();
  if (!node.mode.trains)
    return input;
  if (sharedAxes.empty())
    return training::dropout(b, input, probability);
  Shape shape = shapeOf(input);
  for (int64_t axis : nn::resolveAxes(sharedAxes, shape.size()))
    shape[axis] = 1;
  return b.mul(input, training::dropout(b, b.full(shape, 1), probability));
}

void addLayerOperators(OperatorTable &table) {
  table.add("Convolution Convolution_v1 _npx_convolution",
            [](Node &node, Builder &b) { return convolution(node, b, false); });
  table.add("Deconvolution _npx_deconvolution",
            [](Node &node, Builder &b) { return convolution(node, b, true); });
  table.add("FullyConnected _npx_fully_connected", fullyConnected);
  table.add("Pooling Pooling_v1 _npx_pooling", pooling);
  table.add("_contrib_AdaptiveAvgPooling2D", adaptiveAveragePooling);

  table.add("BatchNorm BatchNorm_v1 CuDNNBatchNorm _contrib_SyncBatchNorm _npx_batch_norm "
            "_npx_sync_batch_norm",
            batchNorm);
  table.add("InstanceNorm _npx_instance_norm", instanceNorm);
  table.add("LayerNorm _npx_layer_norm", layerNorm);
  table.add("GroupNorm _npx_group_norm", groupNorm);
  table.add("L2Normalization", l2Normalization);
  table.add("LRN", localResponseNorm);

  table.add("softmax _npx_softmax",
            [](Node &node, Builder &b) { return softmax(node, b, node.input(), false); });
  table.add("log_softmax _npx_log_softmax",
            [](Node &node, Builder &b) { return softmax(node, b, node.input(), true); });
  table.add("softmin", [](Node &node, Builder &b) {
    return softmax(node, b, b.map(Neg, node.input()), false);
  });
  table.add("SoftmaxActivation", [](Node &node, Builder &b) {
    return b.softmax(node.input(),
                     {node.choice("mode", {"instance", "channel"}) == "channel" ? 1 : -1});
  });
  table.add("Dropout _npx_dropout", dropout);
}

} // namespace nncc::mxnet
