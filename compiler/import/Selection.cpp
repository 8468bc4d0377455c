#include "compiler/import/Selection.h"

namespace nncc::compose {

Value positionsOfTrue(nn::Builder &b, SizeReader &sizes, Value vector) {
  auto op = b.kernel<nn::NonZeroOp>(b.cast(vector, ElementType::Bool));
  const Size length = nn::extentAlong(vector, 0);
  const Value found = b.reshape(op.getCount(), {});
  if (nn::variableSources(vector, 1).empty())
    return b.slice(op.getPositions(), 0, 0, nn::evaluate(found).values<int64_t>()[0]);
  const Size count = sizes.measure(found, {0, length.bounds().most});
  return b.slice(op.getPositions(), 0, 0,
                 count.planned() > length.planned() ? min(count, length) : count);
}

SmallVector<Value> unravel(nn::Builder &b, Value positions, const Sizes &shape) {
  SmallVector<Value> coordinates(shape.size());
  for (size_t axis = shape.size(); axis-- > 0;) {
    coordinates[axis] = axis == 0 ? positions : b.map(Function::Mod, {positions, shape[axis]});
    positions = b.div(positions, shape[axis]);
  }
  return coordinates;
}

} // namespace nncc::compose
