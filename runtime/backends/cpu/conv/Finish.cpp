#include "runtime/backends/cpu/conv/Finish.h"

namespace nncc::cpu::conv {

using enum LinearLayer::Input;

Finish Finish::of(const Call &call, const LinearLayer &layer) {
  Finish finish{.shiftsAt = layer.hasMultipliers ? call.inputs[Bias].shape[1] : 0,
                .writesBytes = call.outputs[0].type == ElementType::U8,
                .addsBytes = layer.hasResidual && call.inputs[Residual].type == ElementType::U8,
                .scale = layer.outputScale,
                .zero = layer.outputZero,
                .residualScale = layer.residualScale * layer.outputScale};
  if (Activation activation(layer.activation); activation.clamps()) {
    finish.low = activation.low() * finish.scale + finish.zero;
    finish.high = activation.high() * finish.scale + finish.zero;
  }
  if (finish.writesBytes)
    for (float *bound : {&finish.low, &finish.high})
      *bound = std::clamp(*bound, 0.0f, 255.0f);
  return finish;
}

bool Finish::suits(const Call &call, const LinearLayer &layer) {
  if (layer.hasResidual) {
    Layout residual = call.inputs[Residual];
    residual.type = call.outputs[0].type;
    if (!residual.isArrangedLike(call.outputs[0]))
      return false;
  }
  bool scales = layer.outputScale != 1 || layer.outputZero != 0 || layer.residualScale != 1;
  return call.inputs[Bias].isRowMajor() &&
         (layer.isInteger ? layer.outputScale > 0 && !Activation(layer.activation).needsPass()
                          : !scales);
}

} // namespace nncc::cpu::conv
