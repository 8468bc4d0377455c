// Variables, and the ops that only training has. Ops.td includes this file.

//===----------------------------------------------------------------------===//
// State
//===----------------------------------------------------------------------===//

/// An op with an effect, and no result.
class NN_Statement<string mnemonic, list<Trait> traits = []> : Op<NN_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` type(operands)";
}

def NN_VariableOp : NN_Statement<"variable", [HasParent<"::mlir::ModuleOp">]> {
  let summary = "A named tensor that keeps its value from run to run";
  let description = [{
    `role` is one of "weight", "statistic", "gradient", "optimizer", "seed" and "state". One that is
    `fixed` is read as a constant, and is listed only so that it can be saved. The multipliers scale
    an optimizer's learning rate and weight decay. State belongs to inference, and may be filled only
    in part along its `growing_axis`.
  }];
  let arguments = (ins StrAttr:$name, StrAttr:$role, ElementsAttr:$initial, UnitAttr:$fixed,
                       OptionalAttr<I64Attr>:$growing_axis,
                       DefaultValuedOptionalAttr<F32Attr, "1">:$rate_multiplier,
                       DefaultValuedOptionalAttr<F32Attr, "1">:$decay_multiplier);
  let assemblyFormat = "$role $name attr-dict $initial";
  let hasVerifier = 1;
}

def NN_ParameterOp : NN_Op<"parameter"> {
  let summary = "A variable's value when the function starts";
  let arguments = (ins StrAttr:$name);
  let assemblyFormat = "$name attr-dict `:` type($result)";
}

def NN_AssignOp : NN_Statement<"assign"> {
  let summary = "Gives a variable its value for later runs. Nothing after it may read the old one";
  let arguments = (ins StrAttr:$name, NN_Tensor:$value);
  let assemblyFormat = "$name $value attr-dict `:` type($value)";
}

def NN_PauseOp : NN_Statement<"pause"> {
  let summary = "Returns to the caller, who goes on by running the entry point `next`";
  let description = [{
    By then only the first `inputs` arguments have been read, and the first `outputs` results are
    ready. Forward and backward passes are one function, so that their memory is planned together.
  }];
  let arguments = (ins StrAttr:$next, I64Attr:$inputs, I64Attr:$outputs);
  let assemblyFormat = "$next attr-dict";
}

//===----------------------------------------------------------------------===//
// What importers say about training. `nn-differentiate` removes these.
//===----------------------------------------------------------------------===//

def NN_StopGradientOp : NN_Op<"stop_gradient", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Its input, through which no gradient passes";
  let arguments = (ins NN_Tensor:$input);
}

def NN_StraightThroughOp : NN_Op<"straight_through",
    [AllTypesMatch<["input", "surrogate", "result"]>, NN_Differentiable]> {
  let summary = "Its input, whose gradient goes to `surrogate` instead";
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$surrogate);
}

def NN_HeadOp : NN_Statement<"head", [AllTypesMatch<["input", "gradient"]>]> {
  let summary = "Starts the backward pass with `gradient` at `input`";
  let description = "The scalar `loss` is only reported, so a head may follow rules of its own.";
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$gradient, NN_Tensor:$loss);
}

def NN_TrackMomentsOp : NN_Statement<"track_moments",
    [AllTypesMatch<["running_mean", "running_variance", "mean", "variance"]>]> {
  let summary = "Makes each running statistic `momentum * running + (1 - momentum) * batch`";
  let description = "A running statistic that is not a parameter stays as it is.";
  let arguments = (ins NN_Tensor:$running_mean, NN_Tensor:$running_variance, NN_Tensor:$mean,
                       NN_Tensor:$variance, F32Attr:$momentum);
}

def NN_AffineOp : NN_Op<"affine", [AllTypesMatch<["input", "result"]>, NN_Differentiable]> {
  let summary = "`(input - centre) * scale + shift`, whose gradients take one sum and one map";
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$centre, NN_Tensor:$scale, NN_Tensor:$shift);
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Kernels of the forward pass
//===----------------------------------------------------------------------===//

def NN_MomentsOp : NN_AlongAxes<"moments", (ins), [NN_Differentiable, NN_WideResultOp]> {
  let summary = "The mean and the biased variance over `axes`, which remain with size 1";
  let results = (outs NN_Tensor:$mean, NN_Tensor:$variance);
}

def NN_DropoutOp
    : NN_DifferentiableKernel<"dropout", "layout.isDense()", "layout.isDense(input.order())"> {
  let summary = "Zeroes each element with `probability`, and scales the rest to keep the mean";
  let description = "The mask is a hash of the seed, `stream` and the position, so it is never stored.";
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$seed, F32Attr:$probability, I64Attr:$stream);
}

def NN_ArgMaxPoolOp : NN_Pool<"arg_max_pool", (ins), []> {
  let summary = "As `nn.max_pool`, and which of its window's taps each result came from";
  let results = (outs NN_Tensor:$values, NN_Tensor:$taps);
}

defvar NN_RunsAlongAxis = "layout.isContiguousAlong(getAxis())";

def NN_PackMaskOp : NN_Kernel<"pack_mask", NN_RunsAlongAxis, "layout.isDense(input.order())"> {
  let summary = "One bit for each element, along `axis`: whether it lies between `low` and `high`";
  let arguments = (ins NN_Tensor:$input, I64Attr:$axis, F32Attr:$low, F32Attr:$high);
}

//===----------------------------------------------------------------------===//
// Kernels of the backward pass
//===----------------------------------------------------------------------===//

def NN_ApplyMaskOp : NN_Kernel<"apply_mask", NN_RunsAlongAxis, NN_RunsAlongAxis> {
  let summary = "Multiplies by `slope` each element whose bit is clear";
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$mask, I64Attr:$axis, F32Attr:$slope);
}

def NN_MapSumOp : NN_Kernel<"map_sum", "true", "true", [NN_WideResultOp]> {
  let summary = "As `nn.map`, but gives the sum over `axes` of each instruction listed in `sums`";
  let arguments = !con((ins NN_ProgramAttr:$program, Variadic<NN_Tensor>:$inputs,
                            DenseI64ArrayAttr:$axes, DenseI64ArrayAttr:$sums), NN_Pieces);
  let results = (outs Variadic<NN_Tensor>:$results);
  let assemblyFormat = "$program $inputs attr-dict `:` functional-type($inputs, results)";
}

def NN_ConvWeightGradientOp : NN_Kernel<"conv_weight_gradient", "layout.isChannelsLast()",
                                        "layout.isDense(weightGradientOrder(layout.rank()))",
                                        [NN_ProductOp, NN_WideResultOp]> {
  let summary = "The gradient of a convolution's weight, from its input and its result's gradient";
  let arguments = !con((ins NN_Tensor:$image, NN_Tensor:$gradient, DenseI64ArrayAttr:$kernel,
                            I64Attr:$groups), NN_Window);
  let extraClassDeclaration = layoutRules # "bool convolves() { return true; }";
}

def NN_RoiAlignGradientOp : NN_Kernel<"roi_align_gradient", "operand > 0 || layout.isChannelsLast()",
                                      "layout.isChannelsLast()", [NN_WideResultOp]> {
  let summary = "The gradient of the images, of shape `sizes`, of an `nn.roi_align` that averages";
  let arguments = !con((ins NN_Tensor:$gradient), NN_Regions, (ins DenseI64ArrayAttr:$sizes));
}

def NN_MaxPoolGradientOp
    : NN_Pool<"max_pool_gradient", (ins NN_Tensor:$taps, DenseI64ArrayAttr:$sizes), []> {
  let summary = "The gradient of the input, with spatial `sizes`, of an `nn.arg_max_pool`";
}

def NN_AvgPoolGradientOp : NN_Pool<"avg_pool_gradient",
    (ins DenseI64ArrayAttr:$counted_pads, DenseI64ArrayAttr:$sizes), []> {
  let summary = "The gradient of the input, with spatial `sizes`, of an `nn.avg_pool`";
}
