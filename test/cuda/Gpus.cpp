#include "test/cuda/Gpus.h"

#include "test/cuda/HostMemory.h"

namespace nncc::cuda::stand_in {
namespace {

/// From NVIDIA's data sheets. `tools/dev gpu-check` saves cuDNN's own description of a real one.
struct Gpu {
  int architecture;
  const char *name;
  int processors, threadsEach, blocksEach, sharedKibibytes, cacheMebibytes, gigabytes, megahertz,
      memoryMegahertz;
};

constexpr Gpu gpus[] = {
    {75, "Tesla T4", 40, 1024, 16, 64, 4, 16, 1590, 5001},
    {80, "NVIDIA A100-SXM4-80GB", 108, 2048, 32, 163, 40, 80, 1410, 1593},
    {90, "NVIDIA H100 80GB HBM3", 132, 2048, 32, 227, 50, 80, 1980, 2619},
    {120, "NVIDIA GeForce RTX 5090", 170, 1536, 24, 99, 96, 32, 2407, 14001},
};

std::string propertiesOf(const Gpu &gpu) {
  return text(
      R"({{"deviceVer": {0}, "deviceName": "{1}", "multiProcessorCount": {2},
           "oriMultiProcessorCount": {2}, "maxThreadsPerSM": {3}, "maxCtasPerSM": {4},
           "maxSharedMemoryPerBlockOptin": {5}, "reservedSharedMemoryPerBlock": {6},
           "l2CacheSize": {7}, "totalGlobalMem": {8}, "smClockRateKHz": {9}, "memClockRateKHz": {10},
           "warpSize": 32, "maxSharedMemoryPerBlock": 49152, "maxRegistersPerSM": 65536,
           "regsPerBlock": 65536, "maxThreadsPerBlock": 1024, "maxBlockSize": [1024, 1024, 64],
           "maxGridSize": [2147483647, 65535, 65535], "pciDeviceId": 0, "isTccDriver": 0,
           "supportCoopLaunch": 1, "cudaDeviceId": 0, "driverVer": 13000}})",
      10 * gpu.architecture, gpu.name, gpu.processors, gpu.threadsEach, gpu.blocksEach,
      gpu.sharedKibibytes << 10, gpu.architecture >= 80 ? 1024 : 0, gpu.cacheMebibytes << 20,
      int64_t{gpu.gigabytes} << 30, 1000 * gpu.megahertz, 1000 * gpu.memoryMegahertz);
}

} // namespace

void describeGpu(driver::Context &context) {
  const char *setting = getenv("NNCC_STAND_IN_GPU");
  context.architecture = setting ? std::stoi(setting) : 90;
  const Gpu *gpu = std::ranges::find(gpus, context.architecture, &Gpu::architecture);
  expect(gpu != std::end(gpus), "NNCC_STAND_IN_GPU names a known GPU");
  const std::string json = propertiesOf(*gpu);
  context.cudnn.properties = Descriptor(CUDNN_BACKEND_DEVICEPROP_DESCRIPTOR)
                                 .set(CUDNN_ATTR_DEVICEPROP_JSON_REPRESENTATION, CUDNN_TYPE_CHAR,
                                      std::vector(json.c_str(), json.c_str() + json.size() + 1))
                                 .finalize();
}

} // namespace nncc::cuda::stand_in
