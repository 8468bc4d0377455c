#pragma once

#include "runtime/backends/cuda/work/AlongAxis.h"
#include "runtime/backends/cuda/work/Detection.h"
#include "runtime/backends/cuda/work/Elementwise.h"
#include "runtime/backends/cuda/work/Layers.h"

#include <variant>

namespace nncc::cuda {

using Work =
    std::variant<MapWork<float, floatLanes>, MapWork<float, 1>, MapWork<int64_t, 1>,
                 ReduceWork<float, floatLanes>, ReduceWork<float, 1>, ReduceWork<int64_t, 1>,
                 DropoutWork, PackMaskWork, ApplyMaskWork, GatherWork, ScatterWork, ScanWork,
                 TopKWork<float>, TopKWork<int64_t>, ResampleWork, PoolWork, PoolGradientWork,
                 LayerWork<float, float>, LayerWork<uint8_t, int8_t>, DepthwiseWork<float, float>,
                 DepthwiseWork<uint8_t, int8_t>, EpilogueWork, PatchWork, WeightGradientWork,
                 MatmulWork, IotaWork, NonZeroWork, RoiAlignWork, BoxNmsWork>;

static_assert(sizeof(Work) <= 4096 - sizeof(int64_t), "a kernel's arguments must fit in 4 kB");

} // namespace nncc::cuda
