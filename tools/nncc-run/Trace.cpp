#include "tools/nncc-run/Trace.h"

#include "runtime/core/Copy.h"

#include <mutex>

namespace nncc {
namespace {

class Tracer final : public Instance::Observer {
public:
  explicit Tracer(io::OutputFile &file) : archive(file) {}

  void after(const Task &task, const Buffers &buffers) override {
    const Layout &layout = task.step->call.outputs[0];
    auto [array, data] = Array::allocate(layout.type, layout.shape);
    if (array.elements() > 0)
      copyElements(buffers.outputs[0], layout, data, Layout::rowMajor(layout.type, layout.shape));
    if (layout.type == ElementType::F16 || layout.type == ElementType::BF16)
      array = array.as(ElementType::F32);
    // An archive's names are limited, and the last nodes say what the result is.
    constexpr size_t longest = 1 << 15;
    const std::string &nodes = task.step->name;
    // Lanes run at once.
    const std::lock_guard lock(mutex);
    io::addArray(
        archive,
        text("{}:{}", count++, nodes.substr(nodes.size() - std::min(nodes.size(), longest))),
        array);
  }

  io::ZipWriter archive;

private:
  std::mutex mutex;
  int64_t count = 0;
};

} // namespace

void runAndTrace(Session &session, size_t entry, const std::string &path) {
  if (session.plan.backend == Backend::Cuda)
    throw UsageError("--trace is for plans that run on a CPU");
  Tracer tracer(session.createFile(path));
  session.instance.run(entry, &tracer);
  tracer.archive.finish();
}

} // namespace nncc
