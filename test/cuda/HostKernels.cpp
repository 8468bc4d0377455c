// Specialized kernels, compiled for the host from the very text that NVRTC gets.

#include "runtime/backends/cuda/driver/KernelCompiler.h"
#include "test/cuda/Blocks.h"
#include "test/cuda/HostMemory.h"
#include "test/cuda/HostStream.h"

#include <dlfcn.h>
#include <filesystem>
#include <fstream>
#include <map>

namespace nncc::cuda {
namespace {

using namespace stand_in;
namespace fs = std::filesystem;

/// What NVRTC has built in. Only one block runs at a time, so a static variable is shared memory.
constexpr const char *builtIns = R"(
struct Thread { unsigned block, number; void (*synchronize)(); float (*exchange)(float, int); };
static Thread *thread;
struct Index { unsigned x; };
#define blockIdx Index{thread->block}
#define threadIdx Index{thread->number}
#define __global__
#define __forceinline__ inline
#define __launch_bounds__(...)
#define __shared__ static
#define __syncthreads() thread->synchronize()
#define __shfl_xor_sync(mask, value, bits) thread->exchange(value, bits)
#define __fdividef(a, b) ((a) / (b))
#define memcpy __builtin_memcpy
extern "C" {
float fabsf(float), floorf(float), ceilf(float), nearbyintf(float), roundf(float), truncf(float),
    sqrtf(float), cbrtf(float), expf(float), expm1f(float), logf(float), log1pf(float), erff(float),
    sinf(float), cosf(float), tanf(float), asinf(float), acosf(float), atanf(float), sinhf(float),
    coshf(float), tanhf(float), asinhf(float), acoshf(float), atanhf(float), fmodf(float, float),
    powf(float, float), fmaxf(float, float), copysignf(float, float), ldexpf(float, int);
int ilogbf(float);
}
template <typename Argument>
static void call(void (*kernel)(Argument), void *const *addresses) {
  kernel(*reinterpret_cast<const Argument *>(addresses));
}
)";

void writeFile(const fs::path &path, std::string_view contents) {
  fs::create_directories(path.parent_path());
  std::ofstream(path, std::ios::binary) << contents;
}

/// All in one library, since starting the compiler is much of its time. A vector that is not
/// aligned stops the program, as it would on a GPU.
std::vector<Entry> compileForHost(std::span<const std::string> sources) {
  std::string name = fs::temp_directory_path() / "nncc-stand-in-XXXXXX";
  expect(mkdtemp(name.data()) != nullptr, "there is a temporary folder");
  const fs::path folder = name;
  for (const DeviceHeader &header : deviceHeaders())
    writeFile(folder / header.name, header.text);
  std::string all = builtIns;
  for (size_t i = 0; i < sources.size(); ++i)
    all += text(R"(
#define Problem Problem{0}
#define nnccKernel kernel{0}
{1}
extern "C" [[gnu::visibility("default")]] void entry{0}(Thread *given, void *const *addresses) {{
  thread = given;
  call(nncc::device::nnccKernel, addresses);
}}
#undef Problem
#undef nnccKernel
)",
                i, sources[i]);
  writeFile(folder / "kernels.cpp", all);

  const std::string command =
      text("cd '{}' && '{}' -std=c++20 -O{} -w -pipe -nostdinc -nostdlib -I. -shared -fPIC "
           "-fvisibility=hidden -fno-exceptions -fsanitize=alignment -fsanitize-trap=alignment "
           "kernels.cpp -o kernels.so",
           folder.string(), NNCC_HOST_COMPILER, isTold("optimized") ? 2 : 0);
  // NOLINTNEXTLINE(bugprone-command-processor)
  expect(std::system(command.c_str()) == 0, "the kernels compile for the host");
  void *library = dlopen((folder / "kernels.so").c_str(), RTLD_NOW | RTLD_LOCAL);
  expect(library != nullptr, "the kernels load");
  fs::remove_all(folder);
  std::vector<Entry> entries(sources.size());
  for (size_t i = 0; i < sources.size(); ++i)
    entries[i] = reinterpret_cast<Entry>(dlsym(library, text("entry{}", i).c_str()));
  return entries;
}

/// Null until the kernel is about to run, by when its neighbours are known too.
std::map<std::string, Entry> entries;
std::mutex entriesMutex;

Entry entryFor(const std::string &source) {
  std::lock_guard lock(entriesMutex);
  if (!entries.at(source)) {
    std::vector<std::string> missing;
    for (const auto &[other, entry] : entries)
      if (!entry)
        missing.push_back(other);
    const std::vector<Entry> compiled = compileForHost(missing);
    for (size_t i = 0; i < missing.size(); ++i)
      entries[missing[i]] = compiled[i];
  }
  return entries.at(source);
}

} // namespace

/// For tests that look at a kernel's code: writes what NVRTC makes of it, or else the reason.
extern "C" __attribute__((visibility("default"))) bool
nncc_stand_in_compile(const char *source, int architecture, const char *path) {
  const KernelImage image = compileKernels(std::array{std::string(source)}, architecture)[0];
  writeFile(path, image.code + image.failure);
  return image.failure.empty();
}

std::vector<CompiledKernel> driver::compile(const Context &context,
                                            std::span<const std::string> sources) {
  std::vector<KernelImage> images(sources.size());
  if (isTold("nvrtc"))
    images = compileKernels(sources, context.architecture);
  std::vector<CompiledKernel> kernels;
  for (size_t i = 0; i < sources.size(); ++i) {
    if (const char *folder = getenv("NNCC_STAND_IN_SOURCES"))
      writeFile(fs::path(folder) / text("{}.cu", std::hash<std::string>()(sources[i])), sources[i]);
    CompiledKernel &kernel = kernels.emplace_back(nullptr, images[i].failure);
    if (!kernel.failure.empty())
      continue;
    kernel.handle = std::make_shared<std::string>(sources[i]);
    std::lock_guard lock(entriesMutex);
    entries.try_emplace(sources[i]);
  }
  return kernels;
}

void driver::launch(const Context &context, const CompiledKernel &kernel, Launch size,
                    std::span<void *const> addresses) {
  Stream::of(context).enqueue([source = std::static_pointer_cast<std::string>(kernel.handle), size,
                               held = std::vector(addresses.begin(), addresses.end())] {
    for (void *address : held)
      Extent checked(address, 1, 1);
    runBlocks(entryFor(*source), size, held.data());
  });
}

} // namespace nncc::cuda
