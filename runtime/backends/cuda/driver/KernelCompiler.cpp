#include "runtime/backends/cuda/driver/KernelCompiler.h"

#include "runtime/backends/cuda/Device.h"
#include "runtime/backends/cuda/driver/KernelCache.h"

#include <cuda.h>
#include <nvrtc.h>

#include <atomic>
#include <dlfcn.h>
#include <future>

namespace nncc::cuda {

std::span<const DeviceHeader> deviceHeaders() {
  static constexpr DeviceHeader headers[] = {
#include "DeviceHeaders.inc"
  };
  return headers;
}

namespace {

/// It is loaded only now, so that a machine without it still runs plans. It stays loaded.
void *openNvrtc() {
  const char *given = secure_getenv("NNCC_NVRTC_LIBRARY");
  const std::string usual = "libnvrtc.so." + std::to_string(CUDA_VERSION / 1000);
  void *library = dlopen(given ? given : usual.c_str(), RTLD_NOW | RTLD_LOCAL);
  if (!library)
    throw DeviceError(std::string("NVRTC cannot be loaded (") + dlerror() + ")");
  return library;
}

class Nvrtc {
public:
  explicit Nvrtc(int architecture) : library(openNvrtc()) {
    int count = 0, major = 0, minor = 0;
#define CALL(function, ...) call<decltype(function)>(#function, __VA_ARGS__)
    CALL(nvrtcGetNumSupportedArchs, &count);
    std::vector<int> known(count);
    CALL(nvrtcGetSupportedArchs, known.data());
    std::erase_if(known, [&](int other) { return other > architecture; });
    if (known.empty())
      throw DeviceError("NVRTC does not compile for sm_" + std::to_string(architecture));
    // The driver translates PTX for a GPU that this NVRTC does not know.
    const int nearest = std::ranges::max(known);
    givesPtx = nearest != architecture;
    target = (givesPtx ? "--gpu-architecture=compute_" : "--gpu-architecture=sm_") +
             std::to_string(nearest);

    CALL(nvrtcVersion, &major, &minor);
    std::string allHeaders;
    for (const DeviceHeader &header : deviceHeaders()) {
      names.push_back(header.name);
      texts.push_back(header.text);
      allHeaders += header.text;
    }
    setting = "NVRTC " + std::to_string(major) + "." + std::to_string(minor) + " " + target + " " +
              std::to_string(std::hash<std::string>()(allHeaders)) + "\n";
  }

  /// All that the code depends on.
  std::string keyFor(const std::string &source) const { return setting + source; }

  std::string compile(const std::string &source) const {
    nvrtcProgram program = nullptr;
    CALL(nvrtcCreateProgram, &program, source.c_str(), "kernel.cu", static_cast<int>(names.size()),
         texts.data(), names.data());
    auto destroy = [&](nvrtcProgram *owned) {
      find<decltype(nvrtcDestroyProgram)>("nvrtcDestroyProgram")(owned);
    };
    const std::unique_ptr<nvrtcProgram, decltype(destroy)> owner(&program, destroy);

    const std::array options = {target.c_str(), "--std=c++20",
                                "--device-as-default-execution-space"};
    size_t bytes = 0;
    std::string output;
    try {
      CALL(nvrtcCompileProgram, program, static_cast<int>(options.size()), options.data());
    } catch (const DeviceError &error) {
      CALL(nvrtcGetProgramLogSize, program, &bytes);
      output.resize(bytes);
      CALL(nvrtcGetProgramLog, program, output.data());
      throw DeviceError(error.what() +
                        (": " + output.substr(0, output.find_first_of({'\n', '\0'}))));
    }
    if (givesPtx) {
      CALL(nvrtcGetPTXSize, program, &bytes);
      output.resize(bytes);
      CALL(nvrtcGetPTX, program, output.data());
    } else {
      CALL(nvrtcGetCUBINSize, program, &bytes);
      output.resize(bytes);
      CALL(nvrtcGetCUBIN, program, output.data());
    }
#undef CALL
    return output;
  }

private:
  template <typename Function>
  Function *find(const char *name) const {
    void *function = dlsym(library, name);
    if (!function)
      throw DeviceError(std::string("NVRTC lacks ") + name);
    return reinterpret_cast<Function *>(function);
  }

  template <typename Function>
  void call(const char *name, auto... arguments) const {
    if (nvrtcResult result = find<Function>(name)(arguments...); result != NVRTC_SUCCESS)
      throw DeviceError(std::string("NVRTC failed with ") +
                        find<decltype(nvrtcGetErrorString)>("nvrtcGetErrorString")(result));
  }

  void *library;
  bool givesPtx;
  std::string target, setting;
  std::vector<const char *> names, texts;
};

/// Where no more threads can be had, the caller does the work alone.
void forEachOnSeveralThreads(size_t count, const std::function<void(size_t)> &body) {
  constexpr size_t mostThreads = 16;
  std::atomic<size_t> next = 0;
  auto work = [&] {
    for (size_t index = next++; index < count; index = next++)
      body(index);
  };
  std::vector<std::future<void>> helpers;
  while (helpers.size() + 1 <
         std::min<size_t>({count, mostThreads, std::thread::hardware_concurrency()}))
    helpers.push_back(std::async(std::launch::async | std::launch::deferred, work));
  work();
  for (std::future<void> &helper : helpers)
    helper.get();
}

} // namespace

std::vector<KernelImage> compileKernels(std::span<const std::string> sources, int architecture) {
  std::vector<KernelImage> images(sources.size());
  std::optional<Nvrtc> nvrtc;
  try {
    nvrtc.emplace(architecture);
  } catch (const DeviceError &error) {
    std::ranges::fill(images, KernelImage{"", error.what()});
    return images;
  }

  const KernelCache cache;
  std::atomic<bool> hasGrown = false;
  forEachOnSeveralThreads(sources.size(), [&](size_t i) {
    const std::string key = nvrtc->keyFor(sources[i]);
    if (std::optional<std::string> cached = cache.find(key)) {
      images[i].code = std::move(*cached);
      return;
    }
    try {
      images[i].code = nvrtc->compile(sources[i]);
      cache.add(key, images[i].code);
      hasGrown = true;
    } catch (const DeviceError &error) {
      images[i].failure = error.what();
    }
  });
  if (hasGrown)
    cache.trim();
  return images;
}

} // namespace nncc::cuda
