#ifndef NNCC_PASSES_TD
#define NNCC_PASSES_TD

include "mlir/Pass/PassBase.td"

class FunctionPass<string name> : Pass<name, "::mlir::func::FuncOp">;
class ModulePass<string name> : Pass<name, "::mlir::ModuleOp">;

defvar BackendOptions = [
  Option<"backend", "backend", "::nncc::Backend", "::nncc::Backend::Cpu", "The backend", [{
    ::llvm::cl::values(clEnumValN(::nncc::Backend::Cpu, "cpu", "Vector kernels"),
                       clEnumValN(::nncc::Backend::Cuda, "cuda", "cuDNN, cuBLASLt and CUDA kernels"),
                       clEnumValN(::nncc::Backend::Reference, "reference", "Plain kernels"))}]>,
  Option<"precision", "precision", "::nncc::Precision", "::nncc::Precision::F32",
         "What products read", [{
    ::llvm::cl::values(clEnumValN(::nncc::Precision::F32, "f32", "float32"),
                       clEnumValN(::nncc::Precision::Tf32, "tf32", "10 bits of fraction"),
                       clEnumValN(::nncc::Precision::Bf16, "bf16", "bfloat16"))}]>,
];

defvar WorkerOptions = !listconcat(BackendOptions, [
  Option<"threads", "threads", "int", "1", "The most workers that the plan will use">,
  Option<"sizedFor", "sized-for", "int", "1024", "The most workers that get memory of their own">,
]);

defvar TargetOptions = !listconcat(WorkerOptions, [
  Option<"instructions", "isa", "std::string", [{"avx2"}], "The instruction set, as `nncc --isa` names it">,
]);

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

def FoldConstantsPass : ModulePass<"nn-fold-constants"> {
  let summary = "Evaluate ops whose operands are all constant, with the reference kernels";
  let description = [{
    A weight's memory is released with its last use, and what several entry points compute alike is
    computed once. Broadcasts stay, as do ops that would make a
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

def FuseAttentionPass : FunctionPass<"nn-fuse-attention"> {
  let summary = "Make one op of two products and the softmax between them";
  let description = [{
    The maps between the first product and the softmax become its program. So do those that compute a
    mask with a value for each query and key, where floats hold their integers exactly. Keys and values
    that were repeated for groups of heads, or that the state holds as float16, are read where they lie.
  }];
}

def HoistSlicesPass : FunctionPass<"nn-hoist-slices"> {
  let summary = "Compute only the part of a tensor that is read";
  let description = [{
    Where all readers take one slice, and the kernel's reach along that axis is one to one, the slice
    moves to its operands. So a decoder's last layer runs only on the tokens whose logits are wanted.
  }];
}

def FuseElementwisePass : FunctionPass<"nn-fuse-elementwise"> {
  let summary = "Merge chains of float maps into one pass over memory";
  let description = [{
    Scalar constants become literals. A map stays if it has other readers or is broadcast by its
    reader, since either would repeat its work. In training memory counts for more: a map is copied
    into all its readers if none then reads more, and is not delayed if that would keep more alive.
    A GPU repeats arithmetic for nothing, so there a map is also copied if fewer bytes then move.
  }];
  let options = BackendOptions;
}

def LightenPoolingPass : FunctionPass<"nn-lighten-pooling"> {
  let summary = "Spare a large image from existing whole just because it is pooled to one pixel";
  let description = [{
    The pooling goes row by row, which bands can do. The mean of a pointwise convolution is taken
    before that convolution. With `recomputes`, an image that is read again later is computed again,
    from a much smaller one.
  }];
  let options = [
    Option<"leastBytes", "least-bytes", "int64_t", "8 << 20", "Of an image that counts as large">,
    Option<"recomputes", "recomputes", "bool", "false", "Whether time may be traded for memory">,
  ];
}

def ReadInPiecesPass : FunctionPass<"nn-read-in-pieces"> {
  let summary = "Remove a float concatenation that only maps read, by letting them read its pieces";
  let description = "Expects fused maps. A map reads at most one of its inputs in pieces.";
}

//===----------------------------------------------------------------------===//
// train/
//===----------------------------------------------------------------------===//

def FreezePass : ModulePass<"nn-freeze"> {
  let summary = "Turn into constants the weights that match a pattern, and statistics that stay put";
  let options = [
    ListOption<"patterns", "patterns", "std::string", "Globs, each of which must match a weight">,
    ListOption<"trained", "trained", "std::string", "If any are given, globs for all that may train">,
    Option<"forgets", "forgets", "bool", "false", "Drop the variables of the constants">,
  ];
}

def AddLossPass : ModulePass<"nn-add-loss"> {
  let summary = "Put a loss on the first result of `forward`, with a new argument `label`";
  let description = [{
    The other results then need no gradient. With the kind `output`, the first result is the loss.
  }];
  let options = [
    Option<"kind", "kind", "std::string", [{"cross-entropy"}], "cross-entropy, mse or output">,
  ];
}

def PrepareTrainingPass : ModulePass<"nn-prepare-training"> {
  let summary = "Put `forward` in the form whose backward pass does and keeps the least";
  let description = [{
    Expects no batch norm. Afterwards each map has one instruction, normalizations are moments and
    an affine op, and no moments are of a concatenation: each piece's are computed once.
  }];
}

def CutIntoPartsPass : ModulePass<"nn-cut-into-parts"> {
  let summary = "Compute large tensors a few samples, tokens or rows at a time";
  let description = [{
    From each tensor over the limit, all paths lead to one within it. The ops between them are built
    again for each part of that, on as much of their inputs as the part reads. The backward pass then
    goes part by part too. A loss for each token gets its gradient at once, so that its logits need
    not be computed twice.
  }];
  let options = [
    Option<"limit", "limit", "int64_t", "0", "The most bytes of a tensor that stays whole">,
    Option<"differentiatesInputs", "differentiates-inputs", "bool", "false",
           "Whether an input's gradient may be wanted">,
  ];
}

def DifferentiatePass : ModulePass<"nn-differentiate"> {
  let summary = "Append the backward pass to `forward`, after a pause";
  let description = [{
    It starts from the heads, and from a new argument for each result that needs a gradient. Each
    trainable weight gains a variable to which its gradient is added, and the heads' losses become
    one result. Nothing is built for, or kept because of, a value whose gradient no one wants.
  }];
  let options = [
    ListOption<"inputGradients", "input-gradients", "std::string", "Inputs whose gradient to return">,
  ];
}

def AddOptimizerPass : ModulePass<"nn-add-optimizer"> {
  let summary = "Add the entry points `init`, `zero_grad` and, given an optimizer, `update`";
  let description = "The rules are PyTorch's. A weight that no gradient reaches does not decay.";
  let options = [
    Option<"kind", "kind", "std::string", "", "sgd, adam, adamw or nothing">,
    Option<"momentum", "momentum", "double", "0", "SGD's momentum">,
    Option<"weightDecay", "weight-decay", "double", "0", "The share of a weight added to its gradient">,
    Option<"beta1", "beta1", "double", "0.9", "How long Adam remembers the mean">,
    Option<"beta2", "beta2", "double", "0.999", "How long Adam remembers the variance">,
    Option<"epsilon", "epsilon", "double", "1e-8", "What Adam adds to the deviation">,
    Option<"isNesterov", "nesterov", "bool", "false", "Whether SGD looks ahead">,
    Option<"clipNorm", "clip-norm", "double", "0", "The largest norm of all gradients, or 0">,
    ListOption<"groups", "groups", "std::string", "Weights with their own settings, as `nncc --group` takes them">,
    Option<"inBackward", "in-backward", "bool", "false",
           "Update each weight as soon as its gradient exists, and keep no gradients">,
  ];
}

//===----------------------------------------------------------------------===//
// quantize/
//===----------------------------------------------------------------------===//

def NarrowWeightsPass : ModulePass<"nn-narrow-weights"> {
  let summary = "Let dense layers and embeddings read their weights in a narrow coding";
  let description = [{
    Expects constants that are not yet folded. With no `kind`, it changes no value: it keeps the
    coding that the model has, and gives an embedding and a layer that are tied one copy of floats.
  }];
  let options = [
    Option<"kind", "kind", "std::string", "", "f32, f16, bf16, int8 or int4">,
    Option<"codesLayers", "codes-layers", "bool", "false",
           "Code even floats, so that a backward pass can read the same copy">,
  ];
}

def NarrowConvolutionsPass : ModulePass<"nn-narrow-convolutions"> {
  let summary = "Store the weights of convolutions in 16 bits";
  let description = [{
    Expects folded constants. With no `kind`, it takes only those that the model stores so. The integer
    kinds give float16. Layers with few channels keep their small weights as they are.
  }];
  let options = [Option<"kind", "kind", "std::string", "", "f32, f16, bf16, int8 or int4">];
}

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
    On a GPU only the libraries' products care, and convolutions take their images in one order.
  }];
  let options = [
    Option<"images", "images", "::nncc::ImageOrder", "::nncc::ImageOrder::ForCpu",
           "How convolutions take their images", [{
      ::llvm::cl::values(clEnumValN(::nncc::ImageOrder::ForCpu, "cpu", "As each CPU kernel likes"),
                         clEnumValN(::nncc::ImageOrder::ChannelsFirst, "first", "Channels first"),
                         clEnumValN(::nncc::ImageOrder::ChannelsLast, "last", "Channels last"))}]>,
  ];
}

def NarrowFloatsPass : FunctionPass<"nn-narrow-floats"> {
  let summary = "Store the factors of products, and the activations between them, as bfloat16";
  let description = [{
    Expects fused maps and assigned layouts. What only products read becomes bfloat16, and so does
    what they give and what is made from that element by element. Arguments, results, variables and
    the results of a `WideResultOp` stay float32. A constant gets a cast, which is left to be folded.
    On a CPU only the weights of layers do, since its kernels round activations as they stage them,
    and in training the large tensors that have several samples.
  }];
  let options = !listconcat(BackendOptions, [
    Option<"amx", "amx", "bool", "false", "Whether the CPU has AMX">,
    Option<"trains", "trains", "bool", "false", "Whether the function belongs to a training plan">,
  ]);
}

def LowerToPlanPass : FunctionPass<"nn-lower-to-plan"> {
  let summary = "Turn kernel ops into calls, and views into strides";
  let description = [{
    Expects no batch norm. Each weight and view in the result has one use. A function result that is
    not a whole, row-major buffer of its own is copied into one.
  }];
  let dependentDialects = ["::nncc::plan::PlanDialect", "::nncc::nn::NNDialect"];
}

def ChooseAlgorithmsPass : ModulePass<"plan-choose-algorithms"> {
  let summary = "Allow Winograd's method in the convolutions that the cost model says it speeds up";
  let description = [{
    It judges by one sample, and leaves alone any weight that is not constant. A layer gets one
    algorithm in all entry points, so that they share its packed weight.
  }];
  let options = BackendOptions;
}

def ChooseKernelsPass : FunctionPass<"plan-choose-kernels"> {
  let summary = "Ask the backend for each call's workers, scratch and weight layout";
  let description = [{
    Each call gets the workers that its work repays, but more than `sized-for` only if they need no
    more scratch. A weight that is packed already stays so, if any kernel can read it.
  }];
  let options = TargetOptions;
}

//===----------------------------------------------------------------------===//
// tile/
//===----------------------------------------------------------------------===//

def SplitBatchPass : ModulePass<"plan-split-batch"> {
  let summary = "Compute a batch a few samples at a time, where they are independent";
  let description = [{
    The batch is the first axis of the first argument, and must be a symbol if any size varies. A function stays as it is if any call mixes
    samples or treats them differently, or if it has `nn.reads_batch`. Otherwise it is retyped for the fewest samples that are
    almost as fast as any, and followed by copies for fewer that compute what is left over. Scratch
    sizes must be chosen again afterwards.
  }];
  let options = !listconcat(WorkerOptions, [
    Option<"limit", "limit", "int64_t", "-1", "The most live bytes, if more than one sample's">,
    Option<"slack", "slack", "double", "0", "The share of time that may be added to save memory">,
  ]);
}

def TileBandsPass : FunctionPass<"plan-tile-bands"> {
  let summary = "Group consecutive calls to run band by band";
  let description = [{
    Expects ordered calls with their kernels chosen. It reorders them if that suits bands better. Of the cuts into groups whose predicted live
    bytes are within the limit, it takes the smallest that is almost as fast as any. A call that needs
    all rows of an input is never in a group with that input's producer. A call that stays whole may
    lose workers, and their scratch. Each group's body ends with the steps of its loop, as `plan.band`,
    unless its sizes vary.
  }];
  let options = !listconcat(TargetOptions, [
    Option<"limit", "limit", "int64_t", "-1", "The most live bytes; 0 asks for the least">,
    Option<"slack", "slack", "double", "0", "The share of time that may be added to save memory">,
  ]);
}

//===----------------------------------------------------------------------===//
// memory/
//===----------------------------------------------------------------------===//

def OrderPass : FunctionPass<"plan-order"> {
  let summary = "Reorder calls to lower the peak of live bytes";
  let description = "Expects scratch sizes, and no shared storage yet. The peak never rises.";
}

def RematerializePass : FunctionPass<"plan-rematerialize"> {
  let summary = "Clone and move calls, so that values are computed again instead of kept";
  let description = [{
    Expects scratch sizes, and no shared storage yet. With a budget, the arena that the next two
    passes pack fits it for the least predicted time, or else is the smallest that was reached.
    Without one, a function with a pause repeats only what is almost free. No result changes by a
    bit, and a call that writes a variable or an output runs once.
  }];
  let options = !listconcat(BackendOptions, [
    Option<"budget", "budget", "int64_t", "-1", "The most bytes in the arena">,
  ]);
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
    Replays the calls on the final offsets, and each group's bands on its scratch. It shares no logic
    with the passes that chose them, and the plan's writer only copies what it has seen.
  }];
}

#endif
