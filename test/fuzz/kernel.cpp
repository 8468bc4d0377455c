// Holds each kernel's `check` against what its implementations touch. An input picks a kernel, and
// builds a call that is nearly valid. If the check passes it, it runs on buffers of their exact
// sizes, and where its arithmetic is exact, it must give what the reference kernel gives.

#include "runtime/backends/Backend.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/core/Copy.h"
#include "runtime/core/Index.h"
#include "runtime/core/Program.h"
#include "runtime/kernels/Coding.h"
#include "runtime/kernels/Window.h"
#include "test/fuzz/Effort.h"
#include "test/fuzz/Fuzzer.h"

#include <fuzzer/FuzzedDataProvider.h>
#include <random>
#include <sanitizer/asan_interface.h>

using namespace nncc;
using enum ElementType;

namespace {

class CallMaker : FuzzedDataProvider {
public:
  using FuzzedDataProvider::FuzzedDataProvider;

  Call make() {
    call.kernel = allKernels()[ConsumeIntegralInRange<size_t>(0, allKernels().size() - 1)]->name;
    addOperands();
    addAttributes();
    for (Layout &input : call.inputs)
      input = disturbed(input);
    addResults(rarely() ? anyType() : pick({F32, call.inputs[0].type}));
    if (upTo(3) == 3)
      varyOperands();
    return call;
  }

  int64_t upTo(int64_t most) { return ConsumeIntegralInRange<int64_t>(0, most); }

private:
  template <typename T>
  T pick(std::initializer_list<T> choices) {
    return choices.begin()[upTo(choices.size() - 1)];
  }
  bool rarely() { return upTo(15) == 15; }
  ElementType anyType() {
    return static_cast<ElementType>(upTo(static_cast<int>(lastElementType)));
  }
  int64_t size() {
    return rarely() ? pick<int64_t>({0, 64, 100, 257})
                    : pick<int64_t>({1, 2, 3, 4, 5, 7, 8, 9, 16, 17, 33});
  }
  int64_t small(int64_t least) {
    return rarely() ? pick<int64_t>({-1, 0, 9, 100, 1 << 30, INT64_MAX}) : least + upTo(2);
  }
  Shape several(size_t count, int64_t least) {
    Shape values(count);
    std::ranges::generate(values, [&] { return small(least); });
    return values;
  }
  bool is(std::string_view part) const { return call.kernel.find(part) != std::string::npos; }

  Layout dense(ElementType type, const Shape &shape) {
    Shape order = upTo(1) ? rowMajorOrder(shape.size()) : channelsLastOrder(shape.size());
    if (rarely())
      std::ranges::shuffle(order, std::minstd_rand(upTo(255)));
    return Layout::dense(type, shape, order);
  }
  void add(ElementType type, const Shape &shape) { call.inputs.push_back(dense(type, shape)); }

  Layout disturbed(Layout layout) {
    if (rarely())
      layout.type = anyType();
    if (layout.rank() > 0 && rarely())
      layout.shape[upTo(layout.rank() - 1)] = size();
    while (layout.rank() > 0 && upTo(7) == 7)
      layout.strides[upTo(layout.rank() - 1)] *= pick({0, -1, 2});
    return layout;
  }

  void addResults(ElementType openType) {
    call.outputs = {Layout::rowMajor(openType, {})};
    Contract contract = inferResults(call);
    call.outputs.clear();
    for (const auto &[type, shape] : contract.results)
      call.outputs.push_back(dense(type, shape));
  }

  /// Changes what the compiler never would, but a plan may.
  void varyOperands() {
    Layout &any = call.inputs[upTo(call.inputs.size() - 1)];
    switch (upTo(5)) {
    case 0:
      for (ElementType type = anyType(); Layout &input : call.inputs)
        input.type = type;
      break;
    case 1:
      call.inputs.push_back(Layout(any));
      break;
    case 2:
      call.inputs.pop_back();
      break;
    case 3:
      any = dense(any.type, several(upTo(5), 1));
      break;
    case 4:
      any.packing = blocked(any.shape);
      break;
    default:
      // A result that is a slice of a larger tensor.
      for (int64_t &stride : call.outputs[0].strides)
        stride *= 2;
      return;
    }
    addResults(anyType());
  }

  /// The first axis in blocks, as most kernels pack a weight.
  Packing blocked(const Shape &shape) {
    require(!shape.empty(), "a scalar has no blocks");
    Packing packing = Packing::rowMajor(shape);
    packing.blockAxes = {0};
    packing.blockSizes = {pick<int64_t>({1, 4, 8, 16, 48, 64, 5})};
    for (int64_t &stride : packing.strides)
      stride *= packing.blockSizes[0];
    return packing;
  }

  void addOperands() {
    bool slides = is("conv") || is("pool");
    Shape shape(slides ? 3 + upTo(2) : is("roi") ? 4 : is("nms") ? 3 : 2 + upTo(2));
    std::ranges::generate(shape, [&] { return size(); });
    spatial = shape.size() - 2;
    axis = upTo(shape.size() - 1);
    if (is("determinant"))
      shape.back() = shape[spatial];
    ElementType type = pick({F32, F32, U8});
    add(type, shape);
    Shape other = shape;
    if (is("coded")) {
      addCodedOperands(shape);
    } else if (is("attention")) {
      addAttentionOperands(shape);
    } else if (is("weight_gradient")) {
      std::ranges::generate(other.begin() + 1, other.end(), [&] { return size(); });
      add(type, other);
    } else if (is("conv") || is("dense")) {
      addLayerOperands(type, shape);
    } else if (is("matmul")) {
      other.end()[-2] = std::exchange(other.back(), size());
      add(type == U8 ? I8 : F32, other);
    } else if (is("gather") || is("scatter")) {
      add(pick({I64, I32}), {other[axis] = size()});
      if (is("scatter"))
        add(type, other);
    } else if (is("roi")) {
      add(F32, {other[0] = size(), 4});
      add(I64, {other[0]});
    } else if (is("dropout")) {
      add(I64, {});
    } else if (is("apply_mask") || is("max_pool_gradient")) {
      other[axis] = is("mask") ? ceilDiv(shape[axis], 8) : shape[axis];
      add(U8, other);
    } else if (is("concat") || is("map")) {
      for (int64_t more = upTo(2); more > 0; --more) {
        other[axis] = pick<int64_t>({shape[axis], 1, size()});
        add(type, other);
      }
    }
  }

  void addCodedOperands(const Shape &shape) {
    const Coding coding{static_cast<Coding::Kind>(upTo(Coding::Int4)), size(), shape.back(),
                        pick<int64_t>({2, 16, 100}), upTo(3) == 3};
    call.attributes["coding"].integers = coding.attribute();
    call.inputs = {Layout::rowMajor(U8, Shape{coding.bytes()})};
    if (is("gather"))
      return add(pick({I64, I32}), {size()});
    Shape rows = shape;
    if (upTo(1)) {
      call.attributes["transposed"] = {};
      rows.back() = coding.rows;
    }
    call.inputs.insert(call.inputs.begin(), Layout::rowMajor(F32, rows));
  }

  void addAttentionOperands(Shape shape) {
    Shape scores = shape;
    call.inputs = {Layout::rowMajor(F32, shape)};
    shape.end()[-2] = scores.back() = size();
    call.inputs.push_back(Layout::rowMajor(F32, shape));
    shape.back() = size();
    call.inputs.push_back(Layout::rowMajor(F32, shape));
    for (int64_t terms = upTo(2); terms > 0; --terms) {
      add(pick({F32, Bool, I64}), scores);
      scores[upTo(scores.size() - 1)] = 1;
    }
    call.attributes["program"] = program(call.inputs.size() - 2);
    call.attributes["guard"].integers = {small(0)};
  }

  void addLayerOperands(ElementType type, const Shape &shape) {
    groups = is("conv") ? pick<int64_t>({1, 1, 2, std::max<int64_t>(shape[1], 1)}) : 1;
    isWinograd = is("conv") && upTo(3) == 3;
    Shape weight = is("conv") && upTo(1) ? Shape(spatial, pick({3, 1, 5}))
                                         : several(is("conv") ? spatial : 0, 1);
    weight.insert(weight.begin(), {groups * pick<int64_t>({1, size()}),
                                   is("conv") ? shape[1] / groups : shape.back()});
    call.inputs.push_back(Layout::rowMajor(type == U8 ? I8 : F32, weight));
    call.constantWeight = upTo(1);
    add(F32, type == U8 && upTo(1) ? Shape{2, weight[0]} : Shape{weight[0]});
    hasResidual = upTo(1);
  }

  Attribute program(size_t inputs) {
    Program made;
    for (int64_t count = upTo(3); count >= 0; --count) {
      Function function = functionAt(upTo(63));
      std::vector<Program::Argument> arguments(arityOf(function));
      for (Program::Argument &argument : arguments)
        argument =
            upTo(3) == 3
                ? made.addLiteral(2)
                : Program::Argument{pick({Program::Argument::Input, Program::Argument::Result}),
                                    static_cast<int>(upTo(inputs - 1))};
      made.append(function, arguments);
    }
    return made.encode();
  }

  /// A kernel ignores those that are not its own.
  void addAttributes() {
    auto set = [&](const char *name, Shape values) {
      call.attributes[name].integers = std::move(values);
    };
    for (const char *name : {"strides", "dilations", "kernel", "bins"})
      set(name, several(spatial, 1));
    set("pads", several(2 * spatial, 0));
    set("counted_pads", several(2 * spatial, 0));
    set("output_padding", several(spatial, 0));
    set("groups", {groups});
    set("axis", {axis});
    Shape axes = rowMajorOrder(spatial + 2);
    std::erase_if(axes, [&](int64_t) { return upTo(1); });
    set("axes", axes);
    for (const char *name : {"count", "limit", "stream", "samples", "box_column", "score_column",
                             "class_column", "background_class", "taps", "sums"})
      set(name, {small(0)});
    set("combiner", {static_cast<int64_t>(
                        pick({Function::Add, Function::Mul, Function::Max, Function::Identity}))});
    for (const char *name : {"probability", "low", "high", "slope", "epsilon", "scale",
                             "overlap_threshold", "score_threshold"})
      call.attributes[name].floats = {pick({0.5f, 0.0f, -1.0f, 1.0f, 1e30f, NAN})};
    for (const char *name : {"log", "average", "smallest", "centred", "aligned", "largest",
                             "from_start", "across_classes", "narrow_weight"})
      if (upTo(1))
        set(name, {});
    if (call.inputs[0].type == U8)
      for (const char *name :
           {"pad_value", "input_zero", "output_zero", "output_scale", "residual_scale"})
        if (upTo(1))
          call.attributes[name].floats = {pick({1.0f, 128.0f, -1.0f, NAN})};
    if (isWinograd) {
      set("winograd", {});
      set("strides", Shape(spatial, 1));
      set("dilations", Shape(spatial, 1));
    }
    if (is("resample")) {
      set("sources", several(6, 0));
      call.attributes["weights"].floats.assign(6, 0.5f);
    } else if (is("roi_align_gradient")) {
      const Shape images = call.inputs[0].shape, &bins = call.sizes("bins", 2, 1);
      set("sizes", images);
      call.inputs[0] = dense(F32, {call.inputs[1].shape[0], images[1], bins[0], bins[1]});
    } else if (is("pool_gradient")) {
      set("sizes", Shape(spatial));
      for (int64_t &each : call.attributes["sizes"].integers)
        each = size();
      for (Layout &input : call.inputs) {
        Shape shape = call.integers("sizes");
        shape.insert(shape.begin(), input.shape.begin(), input.shape.begin() + 2);
        input =
            dense(input.type, Window::of(call, call.sizes("kernel", spatial, 1)).slideOver(shape));
      }
    } else if (is("map")) {
      if (upTo(3) == 3) {
        set("pieces", {small(1)});
        set("piece_axis", {axis});
      }
      call.attributes["program"] = program(call.inputs.size());
    } else if (hasResidual) {
      call.attributes["activation"] = Program::of(pick({Function::Relu, Function::Tanh})).encode();
      call.outputs = {call.inputs[0]};
      add(pick({F32, U8}), inferResults(call).results[0].shape);
    }
  }

  Call call;
  int64_t spatial = 0, axis = 0, groups = 1;
  bool hasResidual = false, isWinograd = false;
};

/// Memory of exactly an operand's extent. It holds small integers, some of which are in range as
/// indices, or else any bits at all.
class Buffer {
public:
  Buffer(const Layout &layout, std::mt19937 &random, bool holdsAnyBits)
      : before(-layout.byteRange().first), bytes(before + layout.byteRange().second),
        memory(bytes) {
    if (holdsAnyBits)
      std::generate_n(memory.data(), bytes,
                      [&] { return static_cast<std::byte>(random() % 3 ? random() : 0xFF); });
    else
      for (int64_t i = 0, limit = random() % 2 ? 2 : 120; i < bytes / sizeOf(layout.type); ++i)
        store<int64_t>(layout.type, memory.data(), i, random() % limit - limit / 2 + 1);
    ASAN_POISON_MEMORY_REGION(memory.data() + bytes, alignUp(bytes + 1) - bytes);
  }
  void *address() const { return memory.data() + before; }

private:
  int64_t before, bytes;
  AlignedBuffer memory;
};

/// The first result's values. The same seed gives the same inputs.
std::vector<double> run(const Call &call, Implementation &implementation, size_t seed,
                        bool onAnyBits) {
  std::mt19937 random(seed);
  std::vector<Buffer> buffers;
  std::vector<void *> addresses;
  auto allocate = [&](const Layout &layout) {
    return buffers.emplace_back(layout, random, onAnyBits).address();
  };
  std::ranges::transform(call.inputs, std::back_inserter(addresses), allocate);
  std::ranges::transform(call.outputs, std::back_inserter(addresses), allocate);
  if (const auto &packing = implementation.repacking) {
    const Layout &weight = call.inputs[1];
    void *packed = allocate(Layout::rowMajor(weight.type, Shape{packing->storedElements()}));
    repack(weight.type, std::exchange(addresses[1], packed),
           weight.packing.value_or(Packing::rowMajor(packing->shape)), packed, *packing);
  }
  implementation.prepare();
  implementation.execute(
      {std::span(addresses).first(call.inputs.size()),
       std::span(addresses).last(call.outputs.size()),
       allocate(Layout::rowMajor(U8, Shape{alignUp(implementation.scratchBytes)}))});

  const Layout &result = call.outputs[0];
  std::vector<double> values;
  forEachIndex(result.shape, [&](Dims index) {
    values.push_back(
        load<double>(result.type, addresses[call.inputs.size()], result.offsetOf(index)));
  });
  return values;
}

/// Whether, on small integers, no rounding can set two implementations far apart.
bool isNearlyExact(const Call &call, Work work) {
  for (const auto &[name, attribute] : call.attributes)
    if (name.ends_with("scale") && attribute.floats != std::vector{1.0f} &&
        call.inputs[0].type == U8)
      return false;
  // A program magnifies rounding, and a coded weight's bytes may be any floats.
  if (call.kernel == "attention" || call.has("coding"))
    return false;
  if (call.has("activation") || call.has("output_zero") || call.has("input_zero"))
    return false;
  return work != Work::Elements || (call.inputs[0].type != F32 && call.outputs[0].type != F32);
}

void requireClose(const std::vector<double> &actual, const std::vector<double> &expected,
                  const Call &call) {
  double largest = 0;
  for (double value : expected)
    largest = std::max(largest, std::abs(value));
  // Winograd's method cancels terms that are much larger than any result.
  const double allowed = call.outputs[0].type == F32 ? 1e-3 * largest + call.has("winograd")
                                                     : call.kernel == "avg_pool";
  for (size_t i = 0; i < expected.size(); ++i)
    if (std::abs(actual[i] - expected[i]) > allowed) {
      std::fputs(
          text("'{}' gives {} for {} at {}\n", call.kernel, actual[i], expected[i], i).c_str(),
          stderr);
      std::abort();
    }
}

} // namespace

void nncc::fuzz(Bytes input) {
  CallMaker maker(input.data(), input.size());
  Target target{maker.upTo(3) ? Backend::Cpu : Backend::Reference, hostIsa(),
                1 + static_cast<int>(maker.upTo(1))};
  const Call call = maker.make();
  const Work work = verify(call).work;
  constexpr double onVectors = 3e6, onReference = 1e5;
  if (effortOf(call) > (target.backend == Backend::Cpu ? onVectors : onReference))
    return;
  if (maker.upTo(3) == 3)
    target.isa = Isa::Baseline;
  std::unique_ptr<Implementation> implementation = selectImplementation(target, call);
  // Such a plan would have an arena that large, and say so.
  if (implementation->scratchBytes > 1e8)
    return;

  const bool onAnyBits = maker.upTo(3) == 3;
  const std::vector<double> actual = run(call, *implementation, input.size(), onAnyBits);
  if (!onAnyBits && effortOf(call) <= onReference && isNearlyExact(call, work))
    requireClose(actual,
                 run(call, *selectImplementation({Backend::Reference}, call), input.size(), false),
                 call);
}
