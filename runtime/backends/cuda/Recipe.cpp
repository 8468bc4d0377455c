#include "runtime/backends/cuda/Recipe.h"

#include <numeric>

namespace nncc::cuda {

int Recipe::alignmentOf(const Operand &operand) const {
  int ofBuffer = widestAccess;
  if (site && operand.buffer == Tensor::Input)
    ofBuffer = site->inputs[operand.index].alignment;
  if (site && operand.buffer == Tensor::Output)
    ofBuffer = site->outputs[operand.index].alignment;
  return std::gcd(ofBuffer, operand.layout.offset * sizeOf(operand.layout.type));
}

Operand Recipe::temporary(ElementType type, Dims shape, Dims order) {
  Layout layout = Layout::dense(type, shape, order);
  layout.offset = usedBytes / sizeOf(type);
  usedBytes = alignUp(checkedAdd(usedBytes, layout.elements() * sizeOf(type)));
  scratchBytes = std::max(scratchBytes, usedBytes);
  return {Tensor::Scratch, 0, layout};
}

void Recipe::add(Task task) {
  if (branch)
    branch->push_back(std::move(task));
  else
    stages.push_back({{std::move(task)}});
}

void Recipe::launch(const Work &work, int64_t threads) {
  if (threads == 0)
    return;
  int64_t bytes = 0;
  std::visit(
      [&](const auto &kernel) {
        for (const Tensor &tensor : kernel.tensors)
          bytes += tensor.buffer == Tensor::None ? 0 : tensor.end - tensor.lowest;
      },
      work);
  auto enqueue = [work, threads](const Buffers &buffers) {
    Work bound = work;
    std::visit(
        [&](auto &kernel) {
          for (Tensor &tensor : kernel.tensors)
            tensor.data = addressOf(tensor, buffers);
          if constexpr (requires { kernel.check; }) {
            kernel.check.fault = buffers.device->fault;
            kernel.check.step = buffers.device->step;
          }
        },
        bound);
    buffers.device->launch(bound, threads);
  };
  add({enqueue, bytes});
}

void Recipe::launch(Specialized kernel) {
  int64_t bytes = 0;
  for (const Operand &operand : kernel.operands)
    bytes += operand.movedBytes();
  auto compiled = site ? site->preparation.requestKernel(kernel.source) : nullptr;
  auto enqueue = [compiled, size = kernel.size,
                  operands = std::move(kernel.operands)](const Buffers &buffers) {
    constexpr size_t mostOperands = 2 * Code::mostValues;
    std::array<void *, mostOperands> addresses{};
    for (size_t i = 0; i < operands.size(); ++i)
      addresses.at(i) = operands[i].address(buffers);
    buffers.device->launch(*compiled, size, {addresses.data(), operands.size()});
  };
  add({std::move(enqueue), bytes, /*isSpecialized=*/true, compiled});
}

void Recipe::specialize(const std::function<void()> &specialized,
                        const std::function<void()> &generic) {
  Stage stage;
  const int64_t before = usedBytes;
  branch = &stage.preferred;
  specialized();
  usedBytes = before;
  branch = stage.preferred.empty() ? &stage.preferred : &stage.otherwise;
  generic();
  usedBytes = before;
  branch = nullptr;
  stages.push_back(std::move(stage));
}

static std::array<const Operand *, 5> listOf(const Recipe::Operands &call) {
  return {&call.left, &call.right, &call.result, &call.residual, &call.bias};
}

Request Recipe::requestFor(const Problem &problem, std::span<const Operands> calls,
                           int64_t workspaceBytes) const {
  int alignment = widestAccess;
  for (const Operands &call : calls)
    for (const Operand *operand : listOf(call))
      alignment = std::min(alignment, alignmentOf(*operand));
  // A plan from another release may have room for more.
  const int64_t planned = site->scratchBytes - usedBytes - workspaceAlignment;
  return {problem, alignment, std::max(workspaceBytes, planned), precision != Precision::F32};
}

bool Recipe::suitsBestEngine(const Problem &problem, std::span<const Operands> calls,
                             int64_t workspaceBytes) const {
  return !site || site->preparation.fitsFirstChoice(requestFor(problem, calls, workspaceBytes));
}

static LibraryOperands<int64_t> sizesOf(const Recipe::Operands &call) {
  auto bytesOf = [](const Operand &operand) {
    auto [first, end] = operand.layout.byteRange();
    return operand.buffer == Tensor::None ? 0 : end - first;
  };
  return {bytesOf(call.left), bytesOf(call.right), bytesOf(call.result), 0, bytesOf(call.bias)};
}

static const char *libraryFor(const Recipe::Problem &problem) {
  const auto *product = std::get_if<MatmulProblem>(&problem);
  if (!product)
    return "cudnn";
  return product->factorType == ElementType::I8 ? "cublaslt:int8" : "cublaslt";
}

bool Recipe::callLibrary(const Problem &problem, std::span<const Operands> calls,
                         int64_t workspaceBytes, const Around &around) {
  std::shared_ptr<const LibraryCall> engine;
  if (site) {
    engine =
        site->preparation.findEngine(requestFor(problem, calls, workspaceBytes), sizesOf(calls[0]));
    if (!engine) {
      refusingLibrary = libraryFor(problem);
      return false;
    }
    report.engine = engine->engine;
  }
  library = libraryFor(problem);
  const int64_t workspaceAt = usedBytes;
  scratchBytes = std::max(scratchBytes, alignUp(workspaceAt + workspaceAlignment + workspaceBytes));

  for (size_t number = 0; number < calls.size(); ++number) {
    auto enqueue = [engine, workspaceAt, call = calls[number]](const Buffers &buffers) {
      std::byte *start = static_cast<std::byte *>(buffers.scratch) + workspaceAt;
      engine->enqueue(
          *buffers.device,
          {{call.left.address(buffers), call.right.address(buffers), call.result.address(buffers),
            call.residual.address(buffers), call.bias.address(buffers)},
           start + -reinterpret_cast<uintptr_t>(start) % workspaceAlignment});
    };
    int64_t bytes = 0;
    for (const Operand *operand : listOf(calls[number]))
      bytes += operand->movedBytes();
    auto call = [&] { add({enqueue, bytes}); };
    if (around)
      around(number, call);
    else
      call();
  }
  return true;
}

void Recipe::settle() {
  for (Stage &stage : stages) {
    auto failed = std::ranges::find_if(
        stage.preferred, [](const Task &task) { return task.kernel && !task.kernel->handle; });
    const bool fallsBack = failed != stage.preferred.end();
    if (fallsBack)
      report.fallback = failed->kernel->failure;
    std::ranges::move(fallsBack ? stage.otherwise : stage.preferred, std::back_inserter(tasks));
  }
  stages.clear();
  site = nullptr;

  report.launches = std::ssize(tasks);
  for (const Task &task : tasks)
    report.bytes += task.bytes;
  if (refusingLibrary && !library)
    report.fallback = text("{} has no engine for it in the planned workspace", refusingLibrary);

  if (library)
    name = library;
  else if (!report.fallback.empty())
    name = "cuda:fallback";
  else
    name = std::ranges::all_of(tasks, &Task::isSpecialized) ? "nvrtc" : "cuda";
}

void Recipe::enqueue(const Buffers &buffers) const {
  for (const Task &task : tasks)
    task.enqueue(buffers);
}

} // namespace nncc::cuda
