#include "passes/Passes.h"

namespace nncc {

#define GEN_PASS_DEF_LOWERTOPLANPASS
#include "passes/Passes.h.inc"

namespace {

class Lowering {
public:
  explicit Lowering(FuncOp function) : function(function), ops(function.getContext()) {}

  LogicalResult run() {
    mlir::Block &source = function.front();
    if (!llvm::all_of(source.getArgumentTypes(), isSupportedTensor))
      return function.emitError(
          "expected a network in the nn dialect, whose inputs are statically shaped tensors");
    mlir::Block *body = ops.createBlock(&function.getBody());
    for (Value argument : source.getArguments()) {
      Layout layout = rowMajorLayout(argument);
      tensors[argument] = {body->addArgument(typeFor(layout), argument.getLoc()), layout};
    }
    for (Operation &op : source)
      if (failed(lower(&op)))
        return failure();
    function.setType(ops.getFunctionType(body->getArgumentTypes(), body->back().getOperandTypes()));
    source.erase();
    return success();
  }

private:
  /// Where a tensor is: in a buffer, or in an `nn.constant` that becomes a weight at each use.
  struct Tensor {
    Value root;
    Layout layout;
  };

  mlir::Type typeFor(const Layout &layout) {
    return plan::BufferType::get(ops.getContext(), layout);
  }

  Value materialize(const Tensor &tensor) {
    Value root = tensor.root;
    if (auto constant = root.getDefiningOp<nn::ConstantOp>())
      root = ops.create<plan::WeightOp>(root.getLoc(), typeFor(rowMajorLayout(root)),
                                        constant.getValue());
    if (plan::layoutOf(root) == tensor.layout)
      return root;
    return ops.create<plan::ViewOp>(root.getLoc(), typeFor(tensor.layout), root);
  }

  Tensor copyToRowMajor(const Tensor &tensor, Location location) {
    Layout layout = Layout::rowMajor(tensor.layout.type, tensor.layout.shape);
    mlir::NamedAttribute program(
        "program", nn::ProgramAttr::get(ops.getContext(), Program::of(Function::Identity)));
    return {call(location, "map", materialize(tensor), program, layout).getResult(0), layout};
  }

  plan::CallOp call(Location location, StringRef kernel, ValueRange inputs,
                    ArrayRef<mlir::NamedAttribute> parameters, ArrayRef<Layout> results) {
    auto types =
        llvm::map_to_vector(results, [&](const Layout &layout) { return typeFor(layout); });
    mlir::NamedAttribute attributes[] = {{"kernel", ops.getStringAttr(kernel)},
                                         {"parameters", ops.getDictionaryAttr(parameters)}};
    return ops.create<plan::CallOp>(location, types, inputs, attributes);
  }

  LogicalResult lower(Operation *op) {
    if (isa<nn::ConstantOp>(op))
      tensors[op->getResult(0)] = {op->getResult(0), rowMajorLayout(op->getResult(0))};
    else if (auto view = dyn_cast<nn::ViewOp>(op))
      lowerView(view);
    else if (isa<nn::KernelOp>(op))
      lowerKernel(op);
    else if (isa<mlir::func::ReturnOp>(op))
      lowerReturn(op);
    else
      return op->emitOpError("has no form in an inference plan");
    return success();
  }

  void lowerView(nn::ViewOp op) {
    Tensor input = tensors[op->getOperand(0)];
    if (!op.getView(input.layout))
      input = copyToRowMajor(input, op.getLoc());
    tensors[op->getResult(0)] = {input.root, *op.getView(input.layout)};
  }

  void lowerKernel(Operation *op) {
    auto inputs = llvm::map_to_vector(op->getOperands(),
                                      [&](Value operand) { return materialize(tensors[operand]); });
    auto layouts = llvm::map_to_vector(op->getResults(), nn::resultLayout);
    plan::CallOp step =
        call(op->getLoc(), op->getName().stripDialect(), inputs, nn::kernelAttributes(op), layouts);
    for (auto [tensor, buffer] : llvm::zip(op->getResults(), step.getResults()))
      tensors[tensor] = {buffer, plan::layoutOf(buffer)};
  }

  void lowerReturn(Operation *op) {
    llvm::DenseSet<Value> returned;
    SmallVector<Value> results;
    for (Value operand : op->getOperands()) {
      Tensor tensor = tensors[operand];
      bool isOwnBuffer = tensor.root.getDefiningOp<plan::CallOp>() && tensor.layout.isRowMajor() &&
                         tensor.layout.elements() == plan::layoutOf(tensor.root).elements() &&
                         returned.insert(tensor.root).second;
      results.push_back(
          materialize(isOwnBuffer ? tensor : copyToRowMajor(tensor, operand.getLoc())));
    }
    ops.create<mlir::func::ReturnOp>(op->getLoc(), results);
  }

  FuncOp function;
  mlir::OpBuilder ops;
  llvm::DenseMap<Value, Tensor> tensors;
};

struct LowerToPlanPass : impl::LowerToPlanPassBase<LowerToPlanPass> {
  void runOnOperation() override {
    if (!getOperation().getBody().hasOneBlock()) {
      getOperation().emitError("a network is a function with one block");
      return signalPassFailure();
    }
    if (failed(Lowering(getOperation()).run()))
      signalPassFailure();
  }
};

} // namespace
} // namespace nncc
