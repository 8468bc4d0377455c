#include "runtime/backends/cuda/Device.h"

#include <cstdlib>
#include <dlfcn.h>
#include <filesystem>

#define NAME_OF(symbol) #symbol
#define EXPANDED_NAME_OF(symbol) NAME_OF(symbol)

namespace nncc::cuda {

/// It is looked for beside this code, in the `lib` next to this code's folder, and then as any
/// other.
static std::string findLibrary() {
  if (const char *path = secure_getenv("NNCC_CUDA_LIBRARY"))
    return path;
  constexpr const char *name = "libnncc_cuda.so";
  Dl_info own{};
  dladdr(reinterpret_cast<void *>(&findLibrary), &own);
  std::error_code ignored;
  for (const char *neighbour : {own.dli_fname ? own.dli_fname : "", "/proc/self/exe"})
    for (const char *folder : {".", "../lib"})
      if (auto file = std::filesystem::canonical(neighbour, ignored); !file.empty())
        if (auto path = file.parent_path() / folder / name; std::filesystem::exists(path, ignored))
          return path;
  return name;
}

std::unique_ptr<Device> Device::open(void *stream) {
  // It stays loaded, since CUDA does not survive being unloaded.
  void *library = dlopen(findLibrary().c_str(), RTLD_NOW | RTLD_LOCAL);
  void *entry = library ? dlsym(library, EXPANDED_NAME_OF(NNCC_OPEN_DEVICE)) : nullptr;
  if (!entry)
    throw DeviceError(
        text("the plan is for cuda, but nncc's CUDA library cannot be loaded ({}); build "
             "nncc where nvcc and cuDNN are, or compile with --target cpu",
             dlerror()));
  return std::unique_ptr<Device>(reinterpret_cast<Device *(*)(void *)>(entry)(stream));
}

} // namespace nncc::cuda
