// Loads a plan, with its checksum repaired, and runs each entry point.

#include "runtime/core/Checksum.h"
#include "runtime/loader/Instance.h"
#include "test/fuzz/Effort.h"
#include "test/fuzz/Fuzzer.h"

#include <cstring>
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
  auto run = [&](size_t entry) {
    std::vector<std::vector<std::byte>> buffers;
    for (size_t i = 0; const TensorInfo &tensor : plan.entries[entry].inputs)
      instance.bindInput(entry, i++, buffers.emplace_back(tensor.bytes()));
    for (size_t i = 0; const TensorInfo &tensor : plan.entries[entry].outputs)
      instance.bindOutput(entry, i++, buffers.emplace_back(tensor.bytes()));
    instance.checkBindings(entry);
    instance.run(entry);
  };
  if (std::optional<size_t> init = plan.findEntry(initEntryName))
    run(*init);
  for (size_t entry = 0; entry < plan.entries.size(); ++entry)
    mayRefuse([&] { run(entry); });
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
