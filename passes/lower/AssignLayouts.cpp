#include "dialects/nn/Builder.h"
#include "passes/Passes.h"

namespace nncc {

#define GEN_PASS_DEF_ASSIGNLAYOUTSPASS
#include "passes/Passes.h.inc"

/// The dense layer with a constant weight that alone reads `op`, if `op` flattens each item of a
/// batch that lies densely in `layout`.
static nn::DenseOp readerOfFlattened(Operation *op, const SizedLayout &layout) {
  if (!isa<nn::ReshapeOp>(op) || !op->hasOneUse() || layout.rank() < 3 ||
      !layout.shape.from(1).isFixed())
    return nullptr;
  const Shape order = layout.planned().order();
  if (order[0] != 0 || !layout.transposed(order).isRowMajor())
    return nullptr;
  auto dense = dyn_cast<nn::DenseOp>(*op->user_begin());
  Value flat = op->getResult(0);
  bool suits = dense && dense.getInput() == flat && rankOf(flat) == 2 &&
               sizesOf(flat)[0] == layout.shape[0] && nn::dependsOnlyOnConstants(dense.getWeight());
  return suits ? dense : nullptr;
}

/// As planned, unless it is dense only there, as a slice that can reach the end is.
static Layout typicalOf(const SizedLayout &layout) {
  Layout planned = layout.planned();
  if (!layout.isFixed() && planned.isDense() && !layout.transposed(planned.order()).isRowMajor())
    for (size_t axis = 0; axis < layout.rank(); ++axis)
      if (!layout.shape[axis].isFixed() && planned.shape[axis] > 2)
        --planned.shape[axis];
  return planned;
}

/// The order for `value` of least cost, where `natural` wins ties. A negative cost rules one out.
static std::optional<Shape> bestOrder(Value value, const Shape &natural,
                                      llvm::function_ref<int(const SizedLayout &)> costOf) {
  std::optional<Shape> best;
  int bestCost = std::numeric_limits<int>::max();
  auto settles = [&](const Shape &order) {
    int cost = costOf(SizedLayout::dense(typeOf(value), sizesOf(value), order));
    if (cost >= 0 && cost < bestCost)
      std::tie(best, bestCost) = std::tie(order, cost);
    return bestCost == 0;
  };
  constexpr size_t largestSearchedRank = 6;
  Shape order = rowMajorOrder(natural.size());
  bool isSettled = settles(natural) || settles(channelsLastOrder(order.size())) || settles(order);
  while (!isSettled && order.size() <= largestSearchedRank &&
         std::ranges::next_permutation(order).found)
    isSettled = settles(order);
  return best;
}

namespace {

class LayoutAssigner {
public:
  explicit LayoutAssigner(ImageOrder images) : images(images) {}

  void visit(Operation *op) {
    for (mlir::OpOperand &use : op->getOpOperands())
      if (isa<nn::KernelOp, nn::ViewOp>(op) && !accepts(use, layoutOf(use.get())))
        insertCopy(use);
    if (auto kernel = dyn_cast<nn::KernelOp>(op))
      return chooseResultOrder(kernel);
    if (auto view = dyn_cast<nn::ViewOp>(op)) {
      if (!view.getView(layoutOf(op->getOperand(0))))
        flattenAsStored(op);
      layouts[op->getResult(0)] = *view.getView(layoutOf(op->getOperand(0)));
    }
  }

private:
  /// Whether an image or a weight's gradient is as a GPU's convolution takes it. Products of bytes
  /// need the channels last.
  bool suitsConvolution(Operation *op, const Layout &layout) const {
    bool isFirst = images == ImageOrder::ChannelsFirst && holdsFloats(typeOf(op->getOperand(0)));
    return isFirst ? layout.isRowMajor() : layout.isChannelsLast();
  }

  bool canRead(nn::KernelOp op, unsigned operand, const Layout &layout) const {
    if (images == ImageOrder::ForCpu)
      return op.canRead(operand, layout);
    // A GPU's own kernels are specialized for whatever layouts they are given.
    auto product = dyn_cast<nn::ProductOp>(*op);
    if (!product)
      return true;
    bool isParameter = isa<nn::LinearOp>(*op) && nn::suitsParameter(operand, layout).has_value();
    return product.convolves() && !isParameter ? suitsConvolution(op, layout)
                                               : op.canRead(operand, layout);
  }

  bool canWrite(nn::KernelOp op, const Layout &layout, const Layout &input) const {
    if (images == ImageOrder::ForCpu)
      return op.canWrite(layout, input);
    auto product = dyn_cast<nn::ProductOp>(*op);
    if (!product)
      return true;
    return product.convolves() ? suitsConvolution(op, layout) : op.canWrite(layout, input);
  }

  bool accepts(mlir::OpOperand &use, const SizedLayout &layout) const {
    if (auto kernel = dyn_cast<nn::KernelOp>(use.getOwner()))
      return canRead(kernel, use.getOperandNumber(), typicalOf(layout));
    if (auto view = dyn_cast<nn::ViewOp>(use.getOwner()))
      return view.getView(layout) || readerOfFlattened(view, layout);
    return layout.isRowMajor();
  }

  /// How many copies `use`, and the readers of any view that it makes, would need.
  int copiesFor(mlir::OpOperand &use, const SizedLayout &layout) const {
    if (!accepts(use, layout))
      return 1;
    int count = 0;
    if (auto view = dyn_cast<nn::ViewOp>(use.getOwner()))
      if (std::optional<SizedLayout> seen = view.getView(layout))
        for (mlir::OpOperand &next : view->getUses())
          count += copiesFor(next, *seen);
    return count;
  }

  SizedLayout layoutOf(Value value) const {
    auto found = layouts.find(value);
    return found == layouts.end() ? sizedLayoutOf(value) : found->second;
  }

  void setOrder(Operation *op, const Shape &order) {
    op->setAttr(nn::NNDialect::orderAttribute,
                mlir::DenseI64ArrayAttr::get(op->getContext(), order));
    for (Value result : op->getResults())
      layouts[result] = nn::resultLayout(result);
  }

  /// The order of the operand with the most distinct elements, other than a constant.
  Shape naturalOrder(Operation *op) const {
    size_t rank = rankOf(op->getResult(0));
    Shape order = rowMajorOrder(rank);
    int64_t most = 0;
    for (Value operand : op->getOperands()) {
      const Layout layout = layoutOf(operand).planned();
      int64_t distinct = 1;
      for (auto [size, stride] : llvm::zip(layout.shape, layout.strides))
        distinct *= stride == 0 ? 1 : size;
      if (layout.rank() == rank && distinct > most && !operand.getDefiningOp<nn::ConstantOp>())
        std::tie(order, most) = std::pair(layout.order(), distinct);
    }
    return order;
  }

  void chooseResultOrder(nn::KernelOp op) {
    Value result = op->getResult(0);
    const Layout input =
        op->getNumOperands() > 0 ? layoutOf(op->getOperand(0)).planned() : Layout();
    std::optional<Shape> order =
        bestOrder(result, naturalOrder(op), [&](const SizedLayout &layout) {
          if (!canWrite(op, layout.planned(), input))
            return -1;
          int copies = 0;
          for (mlir::OpOperand &use : result.getUses())
            copies += copiesFor(use, layout);
          return copies;
        });
    if (order && !SizedLayout::dense(typeOf(result), sizesOf(result), *order).isRowMajor())
      setOrder(op, *order);
  }

  void insertCopy(mlir::OpOperand &use) {
    Value source = use.get();
    for (Value copy : copies[source])
      if (accepts(use, layoutOf(copy)))
        return use.assign(copy);
    std::optional<Shape> order =
        bestOrder(source, layoutOf(source).planned().order(), [&](const SizedLayout &layout) {
          return accepts(use, layout) ? copiesFor(use, layout) : -1;
        });
    if (!order)
      return;
    mlir::OpBuilder ops(use.getOwner());
    nn::Builder builder(ops, source.getLoc());
    auto copy = builder.kernel<nn::MapOp>(
        source, builder.attribute("program", Program::of(Function::Identity)), typeOf(source));
    setOrder(copy, *order);
    copies[source].push_back(copy);
    use.assign(copy);
  }

  void flattenAsStored(Operation *reshape) {
    SizedLayout layout = layoutOf(reshape->getOperand(0));
    nn::DenseOp dense = readerOfFlattened(reshape, layout);
    mlir::OpBuilder ops(reshape);
    nn::Builder builder(ops, reshape->getLoc());
    Shape order = layout.planned().order();
    // Not through the builder, which would fold this into a transpose that has been visited.
    Value image = reshape->getOperand(0);
    Value stored = ops.create<nn::TransposeOp>(
        reshape->getLoc(),
        tensorType(cast<mlir::ShapedType>(image.getType()).getElementType(),
                   layout.shape.permuted(order)),
        image, order);
    layouts[stored] = layout.transposed(order);
    reshape->setOperand(0, stored);

    // The walk has yet to come to these.
    ops.setInsertionPoint(dense);
    Value weight = dense.getWeight();
    layout.shape[0] = shapeOf(weight)[0];
    dense.getWeightMutable().assign(builder.reshape(
        builder.transpose(builder.reshape(weight, layout.shape), order), shapeOf(weight)));
  }

  ImageOrder images;
  llvm::DenseMap<Value, SizedLayout> layouts;
  llvm::DenseMap<Value, SmallVector<Value>> copies;
};

struct AssignLayoutsPass : impl::AssignLayoutsPassBase<AssignLayoutsPass> {
  using AssignLayoutsPassBase::AssignLayoutsPassBase;

  void runOnOperation() override {
    LayoutAssigner assigner(images);
    for (Operation &op : getOperation().getOps())
      assigner.visit(&op);
  }
};

} // namespace
} // namespace nncc
