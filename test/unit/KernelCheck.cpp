#include "test/unit/KernelCheck.h"

#include "runtime/backends/Workers.h"
#include "runtime/backends/cuda/Preparation.h"
#include "runtime/core/AlignedBuffer.h"
#include "runtime/core/Copy.h"
#include "runtime/core/Index.h"
#include "runtime/kernels/Kernel.h"

#include <cstring>
#include <numeric>
#include <random>

namespace nncc::test {
namespace {

/// A buffer that holds NaN patterns outside the elements of its layout.
struct Operand {
  explicit Operand(Layout described)
      : layout(std::move(described)), memory(layout.byteRange().second) {
    std::memset(memory.data(), 0xFF, layout.byteRange().second);
  }
  int64_t bytes() const { return layout.byteRange().second; }
  void *data() const { return memory.data() + layout.offset * sizeOf(layout.type); }

  Layout layout;
  AlignedBuffer memory;
};

/// With `NNCC_TEST_CUDA`, the cuda backend is checked in place of the cpu's.
cuda::Device *testedDevice() {
  static const auto device = getenv("NNCC_TEST_CUDA") ? cuda::Device::open() : nullptr;
  return device.get();
}

/// Copies the operands to the device, runs there, and copies them all back.
void runOnDevice(Implementation &implementation, const std::vector<Operand *> &operands,
                 size_t inputs) {
  cuda::Device &device = *testedDevice();
  std::map<Operand *, cuda::Device::Memory> copies;
  std::vector<void *> addresses;
  for (Operand *operand : operands) {
    auto [copy, isNew] = copies.try_emplace(operand);
    if (isNew) {
      copy->second = device.allocate(operand->bytes());
      device.copy(copy->second.get(), operand->memory.data(), operand->bytes());
    }
    addresses.push_back(copy->second.get() + operand->layout.offset * sizeOf(operand->layout.type));
  }
  cuda::Preparation preparation(device, /*timesEngines=*/false);
  cuda::Site site{preparation, implementation.scratchBytes};
  for (size_t i = 0; i + 1 < operands.size(); ++i) {
    const Layout &layout = operands[i]->layout;
    const int alignment = std::gcd(layout.offset * sizeOf(layout.type), cuda::widestAccess);
    (i < inputs ? site.inputs : site.outputs)
        .push_back({alignment, operands[i] == operands[inputs]});
  }
  implementation.prepareOn(site);
  preparation.compileKernels();
  implementation.prepare();
  implementation.run({std::span(addresses).first(inputs),
                      std::span(addresses).subspan(inputs, addresses.size() - inputs - 1),
                      addresses.back(), &device});
  for (const auto &[operand, copy] : copies)
    device.copy(operand->memory.data(), copy.get(), operand->bytes());
  device.wait();
  if (cuda::Fault fault = std::exchange(*device.fault, {}); fault.hasOccurred)
    fail("the index {} is outside an axis of size {}", fault.index, fault.size);
}

} // namespace

Call completeCall(const Case &test) {
  Layout like = test.like.value_or(test.inputs[0]);
  Call call{test.kernel, test.inputs, {like}, test.attributes, test.constantWeight};
  Contract contract = inferResults(call);
  call.outputs.clear();
  for (const auto &[type, shape] : contract.results)
    call.outputs.push_back(Layout::dense(
        type, shape, shape.size() == like.rank() ? like.order() : rowMajorOrder(shape.size())));
  return call;
}

static std::vector<Operand> makeInputs(const Case &test) {
  std::mt19937 generator(1);
  std::vector<Operand> inputs;
  for (const Layout &layout : test.inputs) {
    Operand &input = inputs.emplace_back(layout);
    int64_t position = 0;
    forEachIndex(layout.shape, [&](Dims index) {
      double random = holdsFloats(layout.type) ? generator() % 4001 / 1000.0 - 2 : generator() % 4;
      store(layout.type, input.data(), layout.offsetOf(index),
            test.value ? test.value(inputs.size() - 1, position++) : random);
    });
  }
  return inputs;
}

std::vector<double> run(const Target &target, const Case &test, std::optional<size_t> overwritten) {
  const Backend backend = target.backend;
  Call call = completeCall(test);
  std::vector<Operand> inputs = makeInputs(test), outputs(call.outputs.begin(), call.outputs.end());
  std::unique_ptr<Implementation> implementation = selectImplementation(target, call);
  if (backend != Backend::Reference) {
    EXPECT_NE(implementation->name, "reference");
  }
  if (const auto &packing = implementation->repacking) {
    Operand packed(plain({packing->storedElements()}, call.inputs[1].type));
    repack(packed.layout.type, inputs[1].data(), Packing::rowMajor(packing->shape), packed.data(),
           *packing);
    inputs[1] = std::move(packed);
  }
  std::vector<const void *> in;
  std::vector<void *> out;
  std::ranges::transform(inputs, std::back_inserter(in), &Operand::data);
  std::ranges::transform(outputs, std::back_inserter(out), &Operand::data);
  if (overwritten)
    out[0] = inputs[*overwritten].data();
  Operand scratch(plain({implementation->scratchBytes}, U8));
  if (backend == Backend::Cuda) {
    std::vector<Operand *> operands;
    for (auto *list : {&inputs, &outputs})
      for (Operand &operand : *list)
        operands.push_back(&operand);
    if (overwritten)
      operands[inputs.size()] = &inputs[*overwritten];
    operands.push_back(&scratch);
    runOnDevice(*implementation, operands, inputs.size());
  } else {
    implementation->prepare();
    implementation->execute({in, out, scratch.data()});
  }

  std::vector<double> values;
  for (size_t i = 0; i < out.size(); ++i)
    forEachIndex(call.outputs[i].shape, [&](Dims index) {
      values.push_back(load<double>(call.outputs[i].type, out[i], call.outputs[i].offsetOf(index)));
    });
  return values;
}

void expectClose(const std::vector<double> &actual, const std::vector<double> &expected,
                 double tolerance, double steps) {
  ASSERT_EQ(actual.size(), expected.size());
  for (size_t i = 0; i < actual.size(); ++i) {
    if (std::isfinite(expected[i]))
      ASSERT_NEAR(actual[i], expected[i], steps + tolerance * std::max(1.0, std::abs(expected[i])))
          << "at " << i;
    else
      ASSERT_TRUE(actual[i] == expected[i] || (std::isnan(actual[i]) && std::isnan(expected[i])))
          << actual[i] << " for " << expected[i] << " at " << i;
  }
}

void check(const Case &test, double tolerance, double steps) {
  SCOPED_TRACE(test.kernel + " of " + formatShape(test.inputs[0].shape));
  std::vector<double> expected = run({Backend::Reference}, test);
  if (testedDevice()) {
    const Call call = completeCall(test);
    const bool hasBfloats =
        std::ranges::count(call.inputs, BF16, &Layout::type) > 0 || call.outputs[0].type == BF16;
    const Target gpu = {.backend = Backend::Cuda,
                        .precision = hasBfloats ? Precision::Bf16 : Precision::F32};
    expectClose(run(gpu, test), expected, tolerance, steps);
    for (size_t input : verify(completeCall(test)).overwritable)
      expectClose(run(gpu, test, input), expected, tolerance, steps);
    return;
  }
  static const Crew crew(2);
  for (int threads : {1, 3}) {
    Crew::Shift shift(crew);
    expectClose(run(host(threads), test), expected, tolerance, steps);
    for (size_t input : verify(completeCall(test)).overwritable)
      for (const Target &target : {Target{Backend::Reference}, host(threads)})
        expectClose(run(target, test, input), expected, tolerance, steps);
  }
}

Attributes window(size_t rank, int64_t stride, int64_t dilation, int64_t before, int64_t after,
                  Attributes more) {
  Shape pads(rank, before);
  pads.resize(2 * rank, after);
  more.insert({{"strides", ints(Shape(rank, stride))},
               {"dilations", ints(Shape(rank, dilation))},
               {"pads", ints(pads)}});
  return more;
}

} // namespace nncc::test
