#include "runtime/backends/Widened.h"

#include "runtime/core/Index.h"

namespace nncc {
namespace {

class Widened final : public Implementation {
public:
  Widened(const Target &target, const Call &call)
      : inner(selectImplementation(target, call.widened())) {
    name = inner->name;
    repacking = inner->repacking;
    scratchBytes = alignUp(inner->scratchBytes);
    for (Layout input : call.inputs) {
      if (repacking && inputs.size() == 1)
        input.packing = repacking;
      inputs.push_back(reserveCopy(std::move(input)));
    }
    for (const Layout &output : call.outputs)
      outputs.push_back(reserveCopy(output));
  }

  void prepare() override { inner->prepare(); }

  void run(const Buffers &buffers) const override {
    std::vector<const void *> wideInputs(buffers.inputs.begin(), buffers.inputs.end());
    std::vector<void *> wideOutputs(buffers.outputs.begin(), buffers.outputs.end());
    for (size_t i = 0; i < inputs.size(); ++i)
      if (const std::optional<Copy> &copy = inputs[i]) {
        wideInputs[i] = copy->in(buffers);
        for (int64_t at = copy->lowest; at < copy->end; ++at)
          copy->in(buffers)[at] = load<float>(copy->layout.type, buffers.inputs[i], at);
      }
    for (size_t i = 0; i < outputs.size(); ++i)
      if (outputs[i])
        wideOutputs[i] = outputs[i]->in(buffers);

    inner->run({wideInputs, wideOutputs, buffers.scratch});

    // A result may be a slice, whose gaps belong to others.
    for (size_t i = 0; i < outputs.size(); ++i)
      if (const std::optional<Copy> &copy = outputs[i])
        forEachIndex(copy->layout.shape, [&](Dims index) {
          int64_t at = copy->layout.offsetOf(index);
          store(copy->layout.type, buffers.outputs[i], at, copy->in(buffers)[at]);
        });
  }

private:
  /// It keeps the operand's strides or packing, and so spans the same elements around the first.
  struct Copy {
    float *in(const Buffers &buffers) const {
      return static_cast<float *>(buffers.scratch) + first;
    }

    Layout layout;
    int64_t lowest, end, first;
  };

  std::optional<Copy> reserveCopy(Layout operand) {
    if (!isNarrowFloat(operand.type))
      return std::nullopt;
    operand.offset = 0;
    const int64_t lowest = operand.byteRange().first / sizeOf(operand.type),
                  end = operand.byteRange().second / sizeOf(operand.type),
                  first = scratchBytes / sizeOf(ElementType::F32) - lowest;
    scratchBytes = alignUp(checkedAdd(scratchBytes, checkedMul(end - lowest, sizeof(float))));
    return Copy{std::move(operand), lowest, end, first};
  }

  std::unique_ptr<Implementation> inner;
  std::vector<std::optional<Copy>> inputs, outputs;
};

} // namespace

std::unique_ptr<Implementation> selectWidened(const Target &target, const Call &call) {
  return std::make_unique<Widened>(target, call);
}

} // namespace nncc
