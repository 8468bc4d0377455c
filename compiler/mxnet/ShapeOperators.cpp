// Operators that only rearrange elements.

#include "compiler/import/Layers.h"
#include "compiler/mxnet/Operators.h"

namespace nncc::mxnet {

static Value sliceAxis(Node &node, Builder &b) {
  int64_t axis = node.integer("axis"), size = nn::sizeAlong(node.input(), axis);
  auto resolve = [&](int64_t position) { return position < 0 ? position + size : position; };
  int64_t begin = resolve(node.integer("begin")), end = resolve(node.integer("end", size));
  return b.slice(node.input(), axis, begin, end - begin);
}

void addShapeOperators(OperatorTable &table) {
  table.add("Flatten flatten _npx_batch_flatten",
            [](Node &node, Builder &b) { return compose::flatten(b, node.input(), 1); });
  table.add("slice_axis", sliceAxis);
  table.add("Concat concat", [](Node &node, Builder &b) {
    node.ignore({"num_args"});
    return b.concat(node.inputs(), node.integer("dim", 1));
  });
}

} // namespace nncc::mxnet
