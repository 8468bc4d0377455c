#include "passes/quantize/Narrowing.h"

namespace nncc {

std::optional<Coding::Kind> storedKindOf(Operation *constant) {
  auto stored = constant->getAttrOfType<mlir::IntegerAttr>(storedAttribute);
  if (!stored || (stored.getInt() != Coding::F16 && stored.getInt() != Coding::Bf16))
    return std::nullopt;
  return static_cast<Coding::Kind>(stored.getInt());
}

std::string summarize(const std::string &label, const Losses &losses) {
  Loss total;
  const Loss *worst = &losses.front().second;
  for (const Loss &loss : llvm::make_second_range(losses)) {
    total.bytesBefore += loss.bytesBefore;
    total.bytesAfter += loss.bytesAfter;
    total.squares += loss.squares;
    total.squaredErrors += loss.squaredErrors;
    worst = loss.percent() > worst->percent() ? &loss : worst;
  }
  return text(
      "{}: {:.1f} MB become {:.1f} MB, with an error of {:.2f}%, and at most {:.2f}% in '{}'\n",
      label, total.bytesBefore / 1e6, total.bytesAfter / 1e6, total.percent(), worst->percent(),
      worst->name);
}

} // namespace nncc
