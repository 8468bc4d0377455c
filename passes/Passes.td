#ifndef NNCC_PASSES_TD
#define NNCC_PASSES_TD

include "mlir/Pass/PassBase.td"

class FunctionPass<string name> : Pass<name, "::mlir::func::FuncOp">;

//===----------------------------------------------------------------------===//
// simplify/
//===----------------------------------------------------------------------===//

def SimplifyPass : FunctionPass<"nn-simplify"> {
  let summary = "Remove needless work, and recognize operators that arrive in pieces";
  let description = [{
    Expects maps of one instruction, and sees only constants that are already folded. Afterwards no
    op is dead, no view is of a like view, and no map reads a broadcast.
  }];
}

def FoldConstantsPass : Pass<"nn-fold-constants", "::mlir::ModuleOp"> {
  let summary = "Evaluate ops whose operands are all constant, with the reference kernels";
  let description = [{
    A weight's memory is released with its last use. Broadcasts stay, as do ops that would make a
    constant both large and much larger than its sources. An `nn.parameter` is not a constant.
  }];
}

def ExpandBatchNormPass : FunctionPass<"nn-expand-batch-norm"> {
  let summary = "Turn each batch norm into a multiplication and an addition";
}

def FoldAffinePass : FunctionPass<"nn-fold-affine"> {
  let summary = "Fold per-channel scales and shifts into a neighbouring layer's weight and bias";
  let description = [{
    This is what removes batch norms and added biases. The layer before is preferred. The layer
    after takes a shift only if it has no padding, which the shift would not reach. A value with
    other readers stays, and so does any weight that is not constant.
  }];
}

def FuseEpiloguesPass : FunctionPass<"nn-fuse-epilogues"> {
  let summary = "Move a residual addition and then an activation into the layer before them";
  let description = "A result with other readers stays: fusing would compute the layer twice.";
}

def FuseElementwisePass : FunctionPass<"nn-fuse-elementwise"> {
  let summary = "Merge chains of float maps into one pass over memory";
  let description = [{
    Scalar constants become literals. A map stays if it has other readers or is broadcast by its
    reader, since either would repeat its work.
  }];
}

//===----------------------------------------------------------------------===//
// quantize/
//===----------------------------------------------------------------------===//

def LowerInt8Pass : FunctionPass<"nn-lower-int8"> {
  let summary = "Run layers on quantized types";
  let description = [{
    Expects fused epilogues. Float layers whose tensors have an `nn.range` first get the quantize and
    dequantize ops that a quantized model arrives with, if int8 would speed them up. Then each layer
    between such ops takes a uint8 input and a per-channel int8 weight, and absorbs the quantize after
    it. Pooling and concatenation between two of them work on the integers.
  }];
  let options = [
    Option<"force", "force", "bool", "false", "Quantize layers even if they would not be faster">,
    ListOption<"keepFloat", "keep-float", "std::string", "Nodes to leave in float">,
    Option<"weightLimit", "weight-limit", "int", "127", "The largest magnitude of a new weight">,
  ];
  let dependentDialects = ["::mlir::quant::QuantDialect"];
}

def FuseDequantizeConvPass : FunctionPass<"nn-fuse-dequantize-conv"> {
  let summary = "Let an int8 layer whose result is only dequantized write floats";
  let description = [{
    The rounding to 8 bits disappears, and so does the clipping unless the model relies on it. A
    result stays int8 if any reader needs that, or if all are additions that go straight on to int8.
  }];
}

def ExpandQuantizationPass : FunctionPass<"nn-expand-quantization"> {
  let summary = "Write out the arithmetic that quantized types stand for";
  let description = [{
    Afterwards no type is quantized. Conversions are maps, and each layer has its multipliers, with
    all zero points folded into its shifts.
  }];
}

//===----------------------------------------------------------------------===//
// lower/
//===----------------------------------------------------------------------===//

def AssignLayoutsPass : FunctionPass<"nn-assign-layouts"> {
  let summary = "Choose the order in memory of each result's axes";
  let description = [{
    Afterwards every kernel's operands are in layouts that it is fast on, and every reshape is free.
    A result is written in the order that its readers need if its kernel can do so; a copy is added
    only where none can. A dense layer reads a flattened image as it lies, through a permuted weight.
  }];
}

def LowerToPlanPass : FunctionPass<"nn-lower-to-plan"> {
  let summary = "Turn kernel ops into calls, and views into strides";
  let description = [{
    Expects no batch norm. Each weight and view in the result has one use. A function result that is
    not a whole, row-major buffer of its own is copied into one.
  }];
  let dependentDialects = ["::nncc::plan::PlanDialect", "::nncc::nn::NNDialect"];
}

def ChooseKernelsPass : FunctionPass<"plan-choose-kernels"> {
  let summary = "Ask the backend for each call's scratch and weight layout";
  let options = [
    Option<"backend", "backend", "::nncc::Backend", "::nncc::Backend::Cpu", "The backend", [{
      ::llvm::cl::values(clEnumValN(::nncc::Backend::Cpu, "cpu", "oneDNN and vector kernels"),
                         clEnumValN(::nncc::Backend::Reference, "reference", "Plain kernels"))}]>,
    Option<"threads", "threads", "int", "1", "The most workers that the plan will use">,
  ];
}

//===----------------------------------------------------------------------===//
// memory/
//===----------------------------------------------------------------------===//

def OrderPass : FunctionPass<"plan-order"> {
  let summary = "Reorder calls to lower the peak of live bytes";
  let description = "Expects scratch sizes, and no shared storage yet. The peak never rises.";
}

def ShareStoragePass : FunctionPass<"plan-share-storage"> {
  let summary = "Let a call write its result over an input that it is the last to read";
  let description = [{
    Only where the kernel allows it and the input is a whole buffer that the plan wrote: never the
    caller's input, a weight, or a function result.
  }];
}

def AssignBuffersPass : FunctionPass<"plan-assign-buffers"> {
  let summary = "Give every result and every call's scratch an offset in one arena";
  let description = [{
    The order of calls is final. Offsets are multiples of 64. Storage that ends up holding a
    function result is the caller's buffer, and takes no room in the arena.
  }];
}

def VerifyMemoryPass : FunctionPass<"plan-verify-memory"> {
  let summary = "Prove that every value is intact when it is read";
  let description = [{
    Replays the calls on the final offsets, and shares no logic with the passes that chose them.
  }];
}

#endif
