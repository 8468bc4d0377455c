#ifndef NNCC_NN_DIALECT_TD
#define NNCC_NN_DIALECT_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/OpBase.td"

def NN_Dialect : Dialect {
  let name = "nn";
  let cppNamespace = "::nncc::nn";
  let summary = "A neural network on tensors of bounded size, with value semantics and no memory";
  let description = [{
    Tensors have the source model's logical shape: an image batch is NxCxHxW however it is stored.
    Where sizes vary, a type's shape has the planned ones, and its encoding is an `#nn.sizes`.
    The dialect is small on purpose. An operator that importers can compose has no op here.
  }];
  let useDefaultAttributePrinterParser = 1;
  let extraClassDeclaration = [{
    /// On an argument or a result of a function: its name in the source model.
    static constexpr llvm::StringLiteral nameAttribute = "nn.name";
    /// On a kernel op: the order in memory of its results' axes. Without it they are row-major.
    static constexpr llvm::StringLiteral orderAttribute = "nn.order";

    /// On a function: a smaller batch would not give just the first of its results.
    static constexpr llvm::StringLiteral readsBatchAttribute = "nn.reads_batch";

    /// On a function: it is no entry point, but a branch or a loop's body.
    static constexpr llvm::StringLiteral routineAttribute = "nn.routine";
    /// On a function: what its sizes must meet. See `nn::Requirement`.
    static constexpr llvm::StringLiteral requirementsAttribute = "nn.requirements";
    /// On a function: how its runs lengthen the state. See `nn::Growth`.
    static constexpr llvm::StringLiteral growthAttribute = "nn.growth";
    /// On an argument: slices cut it along its second axis.
    static constexpr llvm::StringLiteral tokensAttribute = "nn.tokens";
    /// On a layer: calibration has found that int8 would drown its result in noise.
    static constexpr llvm::StringLiteral noisyAttribute = "nn.noisy";
    /// On an op or an argument: the lowest and the highest value that calibration found.
    static constexpr llvm::StringLiteral rangeAttribute = "nn.range";
    /// On a layer that absorbed an `nn.quantize` with that attribute.
    static constexpr llvm::StringLiteral saturatesAttribute = "nn.saturates";

    /// The variable that makes each run's dropout differ.
    static constexpr llvm::StringLiteral seedName = "dropout_seed";

    /// A resource name that is not yet taken.
    std::string nextBlobName() { return "blob" + std::to_string(blobCount++); }

    std::string nextRoutineName() { return "routine" + std::to_string(routineCount++); }

    /// The memory of the blobs that are in use.
    ArrayPool arrays;

  private:
    std::atomic<unsigned> blobCount = 0, routineCount = 0;
  }];
}

def NN_Tensor : Type<CPred<"::nncc::isSupportedTensor($_self)">,
                     "statically shaped tensor of a supported type", "::mlir::RankedTensorType">;

def NN_FunctionAttr : AttrDef<NN_Dialect, "Function"> {
  let mnemonic = "function";
  let summary = "A scalar function, such as `<add>`";
  let parameters = (ins "::nncc::Function":$value);
  let hasCustomAssemblyFormat = 1;
  let returnType = "::nncc::Function";
  let convertFromStorage = "$_self.getValue()";
  let constBuilderCall = "::nncc::nn::FunctionAttr::get($_builder.getContext(), $0)";
}

def NN_SizesAttr : AttrDef<NN_Dialect, "Sizes"> {
  let mnemonic = "sizes";
  let summary = "Numbers that are known only at run time";
  let description = [{
    In `<"'n'[1..8] + 2", "3">`, the symbol `n` lies between 1 and 8. It comes from an input's shape,
    an `nn.measure` or a control op.
  }];
  let parameters = (ins AttrOrTypeParameter<"::nncc::Sizes", "", "const ::nncc::Sizes &">:$value);
  let hasCustomAssemblyFormat = 1;
}

def NN_Sizes : AnyAttrOf<[DenseI64ArrayAttr, NN_SizesAttr], "integers or sizes"> {
  let returnType = "::nncc::Sizes";
  let convertFromStorage = "::nncc::toSizes($_self)";
  let constBuilderCall = "::nncc::toAttribute($_builder.getContext(), $0)";
}

def NN_Size : Attr<Or<[I64Attr.predicate, And<[NN_Sizes.predicate,
                       CPred<"::nncc::toSizes($_self).size() == 1">]>]>, "an integer or a size"> {
  let returnType = "::nncc::Size";
  let convertFromStorage = "::nncc::toSizes($_self)[0]";
  let constBuilderCall = "::nncc::toAttribute($_builder.getContext(), ::nncc::Sizes{$0})";
}

def NN_ProgramAttr : AttrDef<NN_Dialect, "Program"> {
  let mnemonic = "program";
  let summary = "Straight-line scalar code";
  let description = [{
    In `<mul(x0, 0.5), add(t0, x1)>`, `xN` is an input and `tN` is the result of an earlier
    instruction. The last instruction gives the program's value.
  }];
  let parameters = (ins AttrOrTypeParameter<"::nncc::Program", "", "const ::nncc::Program &">:$value);
  let hasCustomAssemblyFormat = 1;
}

//===----------------------------------------------------------------------===//
// Interfaces. Passes ask these, and list no ops.
//===----------------------------------------------------------------------===//

def NN_KernelOp : OpInterface<"KernelOp"> {
  let cppNamespace = "::nncc::nn";
  let description = [{
    An op that is one call of the runtime's kernel of the same name, with the same attributes. The
    kernel's `check` is the op's shape rule and verifier, and its reference version folds the op.
    Every kernel is right on any layout; the methods say where it is also fast.
  }];
  let methods = [
    InterfaceMethod<"Whether an operand may stay in `layout`.", "bool", "canRead",
      (ins "unsigned":$operand, "const ::nncc::Layout &":$layout), "", "return true;">,
    InterfaceMethod<"Whether the result may have `layout`, given the first operand's.", "bool",
      "canWrite", (ins "const ::nncc::Layout &":$layout, "const ::nncc::Layout &":$input), "",
      "return true;">,
    StaticInterfaceMethod<"See `SizeRules.h`. Without a rule, it takes only fixed sizes.",
      "::nncc::Sizes", "inferSizes", (ins "::nncc::nn::SizeQuery &":$query)>,
  ];
  let verify = "return ::nncc::nn::verifyKernelOp($_op);";
}

def NN_ViewOp : OpInterface<"ViewOp"> {
  let cppNamespace = "::nncc::nn";
  let description = "An op that only looks at its operand's elements in another way.";
  let methods = [
    InterfaceMethod<"The result's layout in the operand's buffer, if strides can express it.",
      "std::optional<::nncc::SizedLayout>", "getView", (ins "const ::nncc::SizedLayout &":$input)>,
  ];
}

def NN_ControlOp : OpInterface<"ControlOp"> {
  let cppNamespace = "::nncc::nn";
  let description = "An op that runs routines, which take and give row-major tensors.";
}

def NN_DifferentiableOp : OpInterface<"DifferentiableOp"> {
  let cppNamespace = "::nncc::nn";
  let description = "An op that can pass its results' gradients on to its operands.";
  let methods = [
    InterfaceMethod<"Called if some result has a gradient. It may replace the op, or throw.", "void",
      "differentiate", (ins "::nncc::nn::Backward &":$backward)>,
  ];
}
defvar NN_Differentiable = DeclareOpInterfaceMethods<NN_DifferentiableOp>;

def NN_IntegerOp : OpInterface<"IntegerOp"> {
  let cppNamespace = "::nncc::nn";
  let description = "An op that can work on quantized tensors, or that converts them.";
  let methods = [
    InterfaceMethod<"What it does to the integers.", "::nncc::nn::IntegerRole", "getIntegerRole">,
    InterfaceMethod<"Whether its first operand's grid may have a zero point.", "bool",
      "takesZeroPoint", (ins), "", "return true;">,
    InterfaceMethod<"Its result on other operands, with the elements of `like`.", "::mlir::Value",
      "buildOnIntegers", (ins "::nncc::nn::Builder &":$builder, "::mlir::ValueRange":$operands,
                              "::mlir::Value":$like), "",
      "return ::nncc::nn::cloneOn($_op, builder, operands, like);">,
    InterfaceMethod<[{
      Writes out the arithmetic that its quantized types stand for, or throws. Returns what replaces
      it, if anything does.
    }], "::mlir::Value", "expandQuantization", (ins "::nncc::nn::Builder &":$builder), "",
      "return nullptr;">,
  ];
}
/// `methods` are those that the op defines besides its role, in IntegerRules.cpp.
class NN_Integers<list<string> methods = []> : DeclareOpInterfaceMethods<NN_IntegerOp, methods>;

def NN_ProductOp : OpInterface<"ProductOp"> {
  let cppNamespace = "::nncc::nn";
  let description = "An op that sums products of its first two operands. On a GPU, a library runs it.";
  let methods = [
    InterfaceMethod<"Whether it slides a window over images.", "bool", "convolves", (ins), "",
      "return false;">,
  ];
}

def NN_WideResultOp : OpInterface<"WideResultOp"> {
  let cppNamespace = "::nncc::nn";
  let description = "An op whose results, such as long sums, lose too much when stored as bfloat16.";
}

def NN_LinearOp : OpInterface<"LinearOp"> {
  let cppNamespace = "::nncc::nn";
  let description = [{
    A layer that computes `activation(input * weight + bias + residual)`. Its weight's first axis
    is the output channel, and its second is the input channel within a group.
  }];
  let methods = [
    InterfaceMethod<"", "::mlir::OpOperand &", "getInputMutable">,
    InterfaceMethod<"", "::mlir::OpOperand &", "getWeightMutable">,
    InterfaceMethod<"", "::mlir::OpOperand &", "getBiasMutable">,
    InterfaceMethod<"", "::mlir::MutableOperandRange", "getResidualMutable">,
    InterfaceMethod<"", "::nncc::nn::ProgramAttr", "getActivationAttr">,
    InterfaceMethod<"", "void", "setActivationAttr", (ins "::nncc::nn::ProgramAttr":$activation)>,
    InterfaceMethod<"The axis of the input and of the result that holds channels.", "int64_t",
      "getChannelAxis">,
    InterfaceMethod<"Whether each result sees all of the weight, and no padding.", "bool",
      "appliesWholeWeight">,
  ];
  let extraClassDeclaration = [{
    ::mlir::Value getInput() { return getInputMutable().get(); }
    ::mlir::Value getWeight() { return getWeightMutable().get(); }
    ::mlir::Value getBias() { return getBiasMutable().get(); }
    ::mlir::Value getResidual() {
      return getResidualMutable().empty() ? ::mlir::Value() : getResidualMutable()[0].get();
    }
    ::mlir::Value getResult() { return getOperation()->getResult(0); }
  }];
}

#endif
