#include "dialects/nn/Variables.h"
#include "passes/Passes.h"
#include "runtime/kernels/Kernel.h"

#include "llvm/ADT/TypeSwitch.h"

namespace nncc {

#define GEN_PASS_DEF_LOWERTOPLANPASS
#include "passes/Passes.h.inc"

namespace {

class Lowering {
public:
  explicit Lowering(FuncOp function)
      : function(function), ops(function.getContext()),
        state(function->getParentOfType<mlir::ModuleOp>()) {}

  LogicalResult run() {
    mlir::Block &source = function.front();
    if (!llvm::all_of(source.getArgumentTypes(), isSupportedTensor))
      return function.emitError(
          "expected a network in the nn dialect, whose inputs are tensors of bounded size");
    if (state.bytes > 0)
      function->setAttr(plan::PlanDialect::stateBytesAttribute, ops.getI64IntegerAttr(state.bytes));
    mlir::Block *body = ops.createBlock(&function.getBody());
    for (Value argument : source.getArguments()) {
      SizedLayout layout = sizedLayoutOf(argument);
      tensors[argument] = {body->addArgument(typeFor(layout), argument.getLoc()), layout};
    }
    for (Operation &op : source)
      if (failed(diagnoseErrors(op.getLoc(), [&] { lower(&op); })))
        return failure();
    function.setType(ops.getFunctionType(body->getArgumentTypes(), body->back().getOperandTypes()));
    source.erase();
    return success();
  }

private:
  template <typename Op>
  Op numbered(Op reader) {
    positions.try_emplace(reader, positions.size());
    return reader;
  }

  /// Where a tensor is: in a buffer, or in an `nn.constant` that becomes a weight at each use.
  struct Tensor {
    Value root;
    SizedLayout layout;
  };

  mlir::Type typeFor(const SizedLayout &layout) {
    return plan::BufferType::get(ops.getContext(), layout);
  }

  Value materialize(const Tensor &tensor) {
    Value root = tensor.root;
    require(!replaced.contains(root), "a variable is read after it has been assigned");
    if (auto constant = root.getDefiningOp<nn::ConstantOp>())
      root = ops.create<plan::WeightOp>(root.getLoc(), typeFor(rowMajorLayout(root)),
                                        constant.getValue());
    if (plan::sizedLayoutOf(root) == tensor.layout)
      return root;
    return numbered(ops.create<plan::ViewOp>(root.getLoc(), typeFor(tensor.layout), root));
  }

  Tensor copyToRowMajor(const Tensor &tensor, Location location) {
    SizedLayout layout = SizedLayout::rowMajor(tensor.layout.type, tensor.layout.shape);
    mlir::NamedAttribute program(
        "program", nn::ProgramAttr::get(ops.getContext(), Program::of(Function::Identity)));
    return {call(location, "map", materialize(tensor), program, layout).getResult(0), layout};
  }

  plan::CallOp call(Location location, StringRef kernel, ValueRange inputs,
                    ArrayRef<mlir::NamedAttribute> parameters, ArrayRef<SizedLayout> results) {
    auto types =
        llvm::map_to_vector(results, [&](const SizedLayout &layout) { return typeFor(layout); });
    mlir::NamedAttribute attributes[] = {{"kernel", ops.getStringAttr(kernel)},
                                         {"parameters", ops.getDictionaryAttr(parameters)}};
    return numbered(ops.create<plan::CallOp>(location, types, inputs, attributes));
  }

  void lower(Operation *op) {
    llvm::TypeSwitch<Operation *>(op)
        .Case([&](nn::ConstantOp constant) {
          tensors[constant] = {constant, rowMajorLayout(constant)};
        })
        .Case([&](nn::ParameterOp parameter) {
          tensors[parameter] = {variable(parameter.getName(), parameter),
                                rowMajorLayout(parameter)};
        })
        .Case([&](nn::ViewOp view) { lowerView(view); })
        .Case([&](nn::KernelOp) { lowerKernel(op); })
        .Case([&](nn::ControlOp) { lowerKernel(op); })
        .Case([&](nn::MeasureOp measure) { lowerMeasure(measure); })
        .Case([&](nn::AssignOp assign) { lowerAssign(assign); })
        .Case([&](nn::PauseOp pause) { lowerPause(pause); })
        .Case([&](mlir::func::ReturnOp) { lowerReturn(op); })
        .Default([&](Operation *) {
          fail("'{}' has no form in a plan", op->getName().getStringRef().str());
        });
    for (Value result : op->getResults())
      if (outlivesItsVariable(result))
        tensors[result] = copyToRowMajor(tensors[result], op->getLoc());
  }

  /// Whether it is a view of a variable that is handed on whole, perhaps after that has changed.
  bool outlivesItsVariable(Value value) {
    auto source = tensors[value].root.getDefiningOp<plan::VariableOp>();
    return source && llvm::any_of(value.getUsers(), [&](Operation *user) {
             auto assign = dyn_cast<nn::AssignOp>(user);
             return assign ? variables.lookup(assign.getName()) != source
                           : isa<mlir::func::ReturnOp>(user);
           });
  }

  /// The one buffer for a variable, which has the type of `like`.
  plan::VariableOp variable(StringRef name, Value like) {
    int64_t offset = state.offsetOf(name, like.getType());
    plan::VariableOp &buffer = variables[name];
    if (!buffer)
      buffer = ops.create<plan::VariableOp>(like.getLoc(), typeFor(rowMajorLayout(like)), offset);
    return buffer;
  }

  void lowerView(nn::ViewOp op) {
    Tensor input = tensors[op->getOperand(0)];
    if (!op.getView(input.layout))
      input = copyToRowMajor(input, op.getLoc());
    tensors[op->getResult(0)] = {input.root, *op.getView(input.layout)};
  }

  void lowerKernel(Operation *op) {
    auto inputs = llvm::map_to_vector(op->getOperands(), [&](Value operand) {
      const Tensor tensor = tensors[operand];
      const bool needsCopy = isa<nn::ControlOp>(op) && !tensor.layout.isRowMajor();
      return materialize(needsCopy ? copyToRowMajor(tensor, op->getLoc()) : tensor);
    });
    auto layouts = llvm::map_to_vector(op->getResults(), nn::resultLayout);
    plan::CallOp step =
        call(op->getLoc(), op->getName().stripDialect(), inputs, nn::kernelAttributes(op), layouts);
    for (auto [tensor, buffer] : llvm::zip(op->getResults(), step.getResults()))
      tensors[tensor] = {buffer, plan::sizedLayoutOf(buffer)};
  }

  void lowerMeasure(nn::MeasureOp op) {
    Value copy = copyToRowMajor(tensors[op.getInput()], op.getLoc()).root;
    copy.getDefiningOp<plan::CallOp>().setDefinesAttr(op.getSymbolAttr());
  }

  /// Whether `tensor` is the whole of a call's row-major result, with no home yet.
  bool isFreeBuffer(const Tensor &tensor) const {
    return tensor.root.getDefiningOp<plan::CallOp>() && tensor.layout.isRowMajor() &&
           tensor.layout.offset == 0 &&
           tensor.layout.shape.product() == plan::sizedLayoutOf(tensor.root).shape.product() &&
           elementCount(tensor.layout.shape.most()) >=
               elementCount(plan::sizedLayoutOf(tensor.root).shape.most()) &&
           !housed.contains(tensor.root);
  }

  /// Whether `call` is the last to read `old`, if it does at all, and may write over it.
  bool mayReplace(plan::CallOp call, Value old) const {
    if (!call.isKernel() || call.getDefines())
      return false;
    std::vector<size_t> allowed = verify(call.getCall()).overwritable;
    for (auto [index, input] : llvm::enumerate(call.getInputs()))
      if (plan::rootOf(input) == old && !llvm::is_contained(allowed, index))
        return false;
    return call.getNumResults() == 1 && llvm::all_of(old.getUsers(), [&](Operation *user) {
             return positions.at(user) <= positions.at(call);
           });
  }

  void lowerAssign(nn::AssignOp op) {
    plan::VariableOp old = variable(op.getName(), op.getValue());
    require(!replaced.contains(old), "a variable is assigned twice");
    Tensor tensor = tensors[op.getValue()];
    // A view of the old value takes two copies, since the first cannot be written over its source.
    if (tensor.root == old)
      tensor = copyToRowMajor(tensor, op.getLoc());
    if (!isFreeBuffer(tensor) || !mayReplace(tensor.root.getDefiningOp<plan::CallOp>(), old))
      tensor = copyToRowMajor(tensor, op.getLoc());
    tensor.root.getDefiningOp<plan::CallOp>().setAssigns(old.getOffset());
    housed.insert(tensor.root);
    replaced.insert(old);
  }

  void addResult(Value value, bool mustCopy) {
    Tensor tensor = tensors[value];
    if (mustCopy || !isFreeBuffer(tensor))
      tensor = copyToRowMajor(tensor, value.getLoc());
    housed.insert(tensor.root);
    results.push_back(materialize(tensor));
  }

  void lowerPause(nn::PauseOp op) {
    ValueRange outputs = op->getBlock()->getTerminator()->getOperands();
    require(!std::exchange(hasPaused, true) && op.getInputs() <= function.getNumArguments() &&
                op.getOutputs() <= outputs.size() &&
                llvm::all_of(outputs.take_front(op.getOutputs()),
                             [&](Value output) { return tensors.contains(output); }),
            "a function pauses at most once, and after it has computed the outputs that it names");
    // The caller's buffers are out of reach afterwards, so later steps need their own copies.
    for (Value output : outputs.take_front(op.getOutputs()))
      addResult(output, /*mustCopy=*/true);
    for (Operation &earlier : *ops.getBlock())
      housed.insert(earlier.result_begin(), earlier.result_end());
    ops.create<plan::PauseOp>(op.getLoc(), op.getNext(), op.getInputs(), op.getOutputs());
  }

  void lowerReturn(Operation *op) {
    for (Value output : op->getOperands().drop_front(results.size()))
      addResult(output, /*mustCopy=*/false);
    ops.create<mlir::func::ReturnOp>(op->getLoc(), results);
  }

  FuncOp function;
  mlir::OpBuilder ops;
  nn::StateLayout state;
  llvm::DenseMap<Value, Tensor> tensors;
  llvm::StringMap<plan::VariableOp> variables;
  /// Results that can no longer become an output or a variable, and variables' former values.
  llvm::DenseSet<Value> housed, replaced;
  /// `isBeforeInBlock` would number the whole block again after each insertion.
  llvm::DenseMap<Operation *, size_t> positions;
  SmallVector<Value> results;
  bool hasPaused = false;
};

struct LowerToPlanPass : impl::LowerToPlanPassBase<LowerToPlanPass> {
  void runOnOperation() override {
    if (!getOperation().getBody().hasOneBlock()) {
      getOperation().emitError("a network is a function with one block");
      return signalPassFailure();
    }
    LogicalResult result = failure();
    (void)diagnoseErrors(getOperation().getLoc(), [&] { result = Lowering(getOperation()).run(); });
    if (failed(result))
      signalPassFailure();
  }
};

} // namespace
} // namespace nncc
