// Loads a plan, with its checksum repaired, and runs each entry point.

#include "runtime/core/Checksum.h"
#include "runtime/loader/Instance.h"
#include "test/fuzz/Effort.h"
#include "test/fuzz/Fuzzer.h"

#include <cstring>
#include <future>
#include <random>

using namespace nncc;

static void repairChecksum(std::span<std::byte> file) {
  uint32_t header = 0;
  if (file.size() < alignment)
    return;
  std::memcpy(&header, file.data(), sizeof header);
  uint64_t sum =
      Checksum()
          .add(file.first(std::min<size_t>(alignUp(header + sizeof header), file.size())))
          .value();
  std::memcpy(&file[file.size() - 2 * sizeof sum], &sum, sizeof sum);
}

static bool isQuick(const Plan &plan) {
  constexpr double most = 2e7;
  double effort = plan.arenaBytes;
  for (const Entry &entry : plan.entries) {
    for (const Step &step : entry.steps)
      effort += (effortOf(step.call) + 100) * step.turns.end * entry.batch / step.samples;
    for (const auto *tensors : {&entry.inputs, &entry.outputs})
      for (const TensorInfo &tensor : *tensors)
        effort += tensor.bytes() + entry.batch;
  }
  return effort < most && plan.backend != Backend::Cuda;
}

namespace {
/// Cancels a run that goes on for long, as one with a damaged jump may for ever.
class Deadline {
public:
  Deadline(Instance &instance, bool isNeeded) {
    if (isNeeded)
      watcher = std::async(std::launch::async, [&instance, hasEnded = end.get_future()] {
        while (hasEnded.wait_for(std::chrono::milliseconds(100)) == std::future_status::timeout)
          instance.cancel();
      });
  }
  ~Deadline() { end.set_value(); }

private:
  std::promise<void> end;
  std::future<void> watcher;
};
} // namespace

void nncc::fuzz(Bytes input) {
  AlignedBuffer copy(input.size());
  std::span file(copy.data(), input.size());
  std::ranges::copy(std::as_bytes(input), file.begin());
  repairChecksum(file);
  Plan plan(file);
  if (!isQuick(plan))
    return;
  Executable executable(plan);
  Instance instance(executable, /*threads=*/0);
  auto run = [&](size_t entry, int64_t shrinking = 1) {
    const Entry &described = plan.entries[entry];
    GivenShapes shapes;
    for (const TensorInfo &tensor : described.inputs)
      for (size_t axis = 0; axis < tensor.sizes.size(); ++axis) {
        const AxisInfo range(described, tensor, axis);
        shapes[tensor.name].push_back(range.least + (range.most - range.least) / shrinking);
      }
    instance.setShapes(entry, shapes);
    RunSizes sizes(described, shapes);
    std::vector<std::vector<std::byte>> buffers;
    for (size_t i = 0; const TensorInfo &tensor : described.inputs)
      instance.bindInput(entry, i++, buffers.emplace_back(sizes.bytesOf(tensor)));
    for (size_t i = 0; const TensorInfo &tensor : described.outputs)
      instance.bindOutput(entry, i++, buffers.emplace_back(sizes.bytesOf(tensor)));
    instance.checkBindings(entry);
    Deadline deadline(instance, described.varies());
    instance.run(entry);
  };
  if (std::optional<size_t> init = plan.findEntry(initEntryName))
    run(*init);
  for (size_t entry = 0; entry < plan.entries.size(); ++entry)
    for (int64_t shrinking : {1, 3})
      if (shrinking == 1 || plan.entries[entry].varies())
        mayRefuse([&] { run(entry, shrinking); });
}

extern "C" size_t LLVMFuzzerMutate(uint8_t *data, size_t size, size_t room);

/// Most changes of bytes stop at the FlatBuffer's verifier. Small 64-bit numbers are the sizes,
/// strides and offsets that only the later checks guard.
extern "C" size_t LLVMFuzzerCustomMutator(uint8_t *data, size_t size, size_t room, unsigned seed) {
  std::mt19937 random(seed);
  std::span words(reinterpret_cast<int64_t *>(data), size / sizeof(int64_t));
  if (words.empty() || random() % 4 == 0)
    return LLVMFuzzerMutate(data, size, room);
  for (int attempt = 0; attempt < 100; ++attempt)
    if (int64_t &word = words[random() % words.size()]; word >= 0 && word < 1 << 20) {
      const int64_t choices[] = {
          0, -word, word - 1, word + 1, word / 2, 2 * word, int64_t{1} << random() % 63, INT64_MIN};
      word = choices[random() % std::size(choices)];
      break;
    }
  return size;
}
