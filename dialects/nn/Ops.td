#ifndef NNCC_NN_OPS_TD
#define NNCC_NN_OPS_TD

include "dialects/nn/Dialect.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

class NN_Op<string mnemonic, list<Trait> traits = []>
    : Op<NN_Dialect, mnemonic, !listconcat([Pure], traits)> {
  let results = (outs NN_Tensor:$result);
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
}

/// `reads` and `writes` are the conditions of `KernelOp::canRead` and `KernelOp::canWrite`.
class NN_Kernel<string mnemonic, code reads = "true", code writes = "true", list<Trait> traits = []>
    : NN_Op<mnemonic, !listconcat([NN_KernelOp], traits)> {
  /// One of those in SizeRules.h.
  string sizeRule = "requireFixedSizes";
  code layoutRules =
      "static Sizes inferSizes(SizeQuery &query) { return " # sizeRule # "(query); }\n" #
      "bool canRead(unsigned operand, const Layout &layout) { return " # reads # "; }\n" #
      "bool canWrite(const Layout &layout, const Layout &input) { return " # writes # "; }\n";
  let extraClassDeclaration = layoutRules;
}

class NN_DifferentiableKernel<string mnemonic, code reads = "true", code writes = "true",
                              list<Trait> traits = []>
    : NN_Kernel<mnemonic, reads, writes, !listconcat([NN_Differentiable], traits)>;

def NN_ConstantOp : NN_Op<"constant", [AllTypesMatch<["value", "result"]>]> {
  let summary = "A tensor known at compile time";
  let description = "Its location names it. A large one is a resource blob, and is never copied.";
  let arguments = (ins ElementsAttr:$value);
  let assemblyFormat = "attr-dict $value";
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Views
//===----------------------------------------------------------------------===//

class NN_View<string mnemonic, dag attributes = (ins), list<Trait> traits = []>
    : NN_Op<mnemonic, !listconcat([SameOperandsAndResultElementType, NN_Differentiable,
                                   DeclareOpInterfaceMethods<NN_ViewOp>], traits)> {
  let arguments = !con((ins NN_Tensor:$input), attributes);
  let hasVerifier = 1;
  let hasFolder = 1;
}

def NN_ReshapeOp : NN_View<"reshape", (ins), [NN_Integers<>]> {
  let summary = "The same elements, in row-major order, in another shape";
}

def NN_TransposeOp : NN_View<"transpose", (ins DenseI64ArrayAttr:$permutation), [NN_Integers<>]> {
  let summary = "Axis `i` of the result is axis `permutation[i]` of the input";
}

def NN_SliceOp : NN_View<"slice", (ins NN_Sizes:$starts, DenseI64ArrayAttr:$steps)> {
  let summary = "`result[i] = input[starts + i * steps]`, where a step may be negative";
}

def NN_BroadcastOp : NN_View<"broadcast"> {
  let summary = "Repeats the input along new leading axes and along its axes of size 1";
}

//===----------------------------------------------------------------------===//
// Layers with a weight, and matrix products
//===----------------------------------------------------------------------===//

/// How a kernel scales its integers. `nn-expand-quantization` derives these from the types.
defvar NN_InputZero = (ins OptionalAttr<F32Attr>:$input_zero);
defvar NN_OutputScale = (ins OptionalAttr<F32Attr>:$output_scale);
defvar NN_OutputGrid = !con(NN_OutputScale, (ins OptionalAttr<F32Attr>:$output_zero));
defvar NN_IntegerLayer = !con(NN_OutputGrid, (ins OptionalAttr<F32Attr>:$pad_value,
    OptionalAttr<F32Attr>:$residual_scale, UnitAttr:$narrow_weight));

class NN_Linear<string mnemonic, code reads, code writes, dag attributes, list<string> methods = []>
    : NN_DifferentiableKernel<mnemonic, "suitsParameter(operand, layout).value_or(" # reads # ")", writes,
                              [NN_LinearOp, NN_ProductOp, NN_Integers<!listconcat(["expandQuantization"], methods)>]> {
  let arguments = !con((ins NN_Tensor:$input, NN_Tensor:$weight, NN_Tensor:$bias,
                            Optional<NN_Tensor>:$residual, OptionalAttr<NN_ProgramAttr>:$activation),
                       attributes, NN_IntegerLayer);
}

/// `pads` holds the padding before each spatial axis, and then that after each.
defvar NN_Window = (ins DenseI64ArrayAttr:$strides, DenseI64ArrayAttr:$dilations,
                        NN_Sizes:$pads);

def NN_ConvOp : NN_Linear<"conv", "convolvesImage(*this, layout)", "writesImage(*this, layout, input)",
                          !con(NN_Window, (ins I64Attr:$groups))> {
  let summary = "Convolution in 1 to 3 dimensions";
  let sizeRule = "sizesOfConvolution";
  let description = "The weight is out x (in / groups) x kernel. Sizes round down.";
  let extraClassDeclaration = layoutRules # [{
    int64_t getChannelAxis() { return 1; }
    bool convolves() { return true; }
    bool appliesWholeWeight() { return getPads() == Sizes(getPads().size()); }
  }];
}

def NN_ConvTransposeOp : NN_Linear<"conv_transpose",
    "convolvesImage(*this, layout)", "writesImage(*this, layout, input)",
    !con(NN_Window, (ins I64Attr:$groups, DenseI64ArrayAttr:$output_padding)), ["takesZeroPoint"]> {
  let summary = "Transposed convolution in 1 to 3 dimensions";
  let sizeRule = "sizesOfTransposedConvolution";
  let description = [{
    The weight is out x (in / groups) x kernel, as a convolution's is. `pads` trims the result, and
    `output_padding` extends its far edges.
  }];
  let extraClassDeclaration = layoutRules # [{
    int64_t getChannelAxis() { return 1; }
    bool convolves() { return true; }
    bool appliesWholeWeight() { return false; }
  }];
}

def NN_DenseOp : NN_Linear<"dense", "layout.isRowMajor()", "layout.isRowMajor()", (ins)> {
  let summary = "Fully connected layer on the last axis, with an out x in weight";
  let sizeRule = "sizesOfDense";
  let extraClassDeclaration = layoutRules # [{
    int64_t getChannelAxis() { return getInput().getType().getRank() - 1; }
    bool appliesWholeWeight() { return true; }
  }];
}

def NN_CodedDenseOp
    : NN_DifferentiableKernel<"coded_dense", "layout.isRowMajor()", "layout.isRowMajor()"> {
  let summary = "The products of a dense layer, whose weight is bytes in a narrow coding";
  let description = [{
    `coding` has its kind, rows, columns, columns in a block, and whether it has zero points. With
    `transposed`, the sums run over its rows, so a backward pass needs no second copy.
  }];
  let sizeRule = "sizesOfCodedDense";
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$coded, DenseI64ArrayAttr:$coding,
                       UnitAttr:$transposed);
}

def NN_CodedGatherOp : NN_Kernel<"coded_gather", "true", "layout.isRowMajor()"> {
  let summary = "Some rows of such a weight, as floats";
  let sizeRule = "sizesOfCodedGather";
  let arguments = (ins NN_Tensor:$coded, NN_Tensor:$indices, DenseI64ArrayAttr:$coding,
                       UnitAttr:$from_start);
}

def NN_MatmulOp : NN_DifferentiableKernel<"matmul", "layout.holdsMatrices()", "layout.holdsRows()",
                                          [NN_ProductOp, NN_Integers<["expandQuantization"]>]> {
  let summary = "Products of the matrices in the last two axes, with equal batch axes before them";
  let description = "Transposes and broadcasts of its operands are views, and so cost nothing.";
  let sizeRule = "sizesOfProduct";
  let arguments = !con((ins NN_Tensor:$lhs, NN_Tensor:$rhs), NN_InputZero, NN_OutputScale);
}

def NN_AttentionOp : NN_DifferentiableKernel<"attention",
    "operand > 2 || layout.isContiguousAlong(layout.rank() - 1)", "layout.holdsRows()", [NN_ProductOp]> {
  let summary = "`softmax(program(queries x keys transposed, terms...)) x values`, with no matrix of scores";
  let description = [{
    The first three are equal batch axes x tokens x width. The terms, such as masks and positions,
    broadcast to the scores. With `guard` 1, a query that sees no key gives zeros; with 2, so does any
    other whose softmax is NaN.
  }];
  let sizeRule = "sizesOfAttention";
  let arguments = (ins NN_Tensor:$queries, NN_Tensor:$keys, NN_Tensor:$values,
                       Variadic<NN_Tensor>:$terms, NN_ProgramAttr:$program, I64Attr:$guard);
}

def NN_DeterminantOp : NN_DifferentiableKernel<"determinant", "true", "true", [NN_WideResultOp]> {
  let summary = "The determinant of each matrix in the last two axes, which remain with size 1";
  let description = "The second result holds the cofactors, which are the first one's derivatives.";
  let arguments = (ins NN_Tensor:$input);
  let results = (outs NN_Tensor:$result, NN_Tensor:$cofactors);
}

//===----------------------------------------------------------------------===//
// Pooling
//===----------------------------------------------------------------------===//

class NN_Pool<string mnemonic, dag attributes = (ins), list<Trait> traits = [NN_Differentiable]>
    : NN_Kernel<mnemonic, "layout.isContiguousAlong(1)", "layout.isChannelsLast()", traits> {
  let arguments = !con((ins NN_Tensor:$input, DenseI64ArrayAttr:$kernel), NN_Window, attributes);
  let sizeRule = "sizesOfPool";
}

def NN_MaxPoolOp : NN_Pool<"max_pool", (ins), [NN_Differentiable, NN_Integers<>]> {
  let summary = "The largest element of each window, or the lowest float if it is all padding";
}

def NN_AvgPoolOp : NN_Pool<"avg_pool",
    !con((ins NN_Sizes:$counted_pads), NN_InputZero, NN_OutputGrid),
    [NN_Differentiable, NN_Integers<["expandQuantization"]>]> {
  let summary = "The mean of each window; `counted_pads` is the padding that counts as zeros";
}

//===----------------------------------------------------------------------===//
// Work along axes
//===----------------------------------------------------------------------===//

class NN_AlongAxes<string mnemonic, dag attributes, list<Trait> traits = [NN_Differentiable]>
    : NN_Kernel<mnemonic, "splitAround(layout, getAxes()).has_value()", "layout.isDense(input.order())",
                traits> {
  let arguments = !con((ins NN_Tensor:$input, DenseI64ArrayAttr:$axes), attributes);
  let sizeRule = "sizesOfInput";
}

def NN_ReduceOp : NN_AlongAxes<"reduce", (ins NN_FunctionAttr:$combiner, UnitAttr:$average),
                               [NN_Differentiable, NN_WideResultOp, NN_Integers<["buildOnIntegers"]>]> {
  let summary = "Combines the elements along `axes`, which remain with size 1";
  let sizeRule = "sizesOfReduction";
}

def NN_SoftmaxOp : NN_AlongAxes<"softmax", (ins UnitAttr:$log), [NN_Differentiable, NN_WideResultOp]> {
  let summary = "Softmax, or its logarithm, over `axes` taken together";
}

def NN_NormalizeOp : NN_AlongAxes<"normalize", (ins F32Attr:$epsilon, UnitAttr:$uncentred), []> {
  let summary = "`(input - mean) / sqrt(variance + epsilon)` over `axes`";
  let description = [{
    The core of layer, instance and group normalization. To train, it becomes `nn.moments` and
    `nn.affine`. With `uncentred` the mean is taken to be 0, as in root-mean-square normalization.
  }];
}

class NN_AlongAxis<string mnemonic, code reads = "layout.isDense()">
    : NN_DifferentiableKernel<mnemonic, "operand > 0 || " # reads, "layout.isDenseInOrderOf(input)">;

class NN_MovesRows<string mnemonic> : NN_AlongAxis<mnemonic, "makesLongRuns(layout, getAxis())">;

def NN_TopKOp : NN_AlongAxis<"top_k"> {
  let summary = "The `count` largest or smallest elements along `axis`, and their positions";
  let description = "Ties keep their order, and NaN is the largest. Sorts and arg max are this too.";
  let arguments = (ins NN_Tensor:$input, I64Attr:$axis, NN_Size:$count, UnitAttr:$smallest);
  let sizeRule = "sizesOfTopK";
  let results = (outs NN_Tensor:$values, NN_Tensor:$indices);
}

def NN_ScanOp : NN_DifferentiableKernel<"scan", "true", "true", [NN_WideResultOp]> {
  let summary = "Running sums or products along `axis`";
  let sizeRule = "sizesOfInput";
  let arguments = (ins NN_Tensor:$input, I64Attr:$axis, NN_FunctionAttr:$combiner);
}

def NN_ResampleOp : NN_MovesRows<"resample"> {
  let summary = "Each result along `axis` is a weighted sum of `taps` inputs";
  let description = "One for each axis gives every kind of interpolation, and adaptive pooling.";
  let sizeRule = "sizesOfResample";
  let arguments = (ins NN_Tensor:$input, I64Attr:$axis, I64Attr:$taps, DenseI64ArrayAttr:$sources,
                       DenseF32ArrayAttr:$weights);
}

def NN_BatchNormOp : NN_Op<"batch_norm", [AllTypesMatch<["input", "result"]>]> {
  let summary = "Normalizes each channel with stored statistics";
  let description = [{
    `(input - mean) / sqrt(variance + epsilon) * scale + bias`, where the last four operands each
    have one value for each position along `axis`. It has no kernel: `nn-expand-batch-norm` removes it.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$scale, NN_Tensor:$bias, NN_Tensor:$mean,
                       NN_Tensor:$variance, I64Attr:$axis, F32Attr:$epsilon);
  let hasVerifier = 1;
}

//===----------------------------------------------------------------------===//
// Elementwise work and data movement
//===----------------------------------------------------------------------===//

/// The first `pieces` inputs, joined along `piece_axis`, are the program's first.
defvar NN_Pieces = (ins OptionalAttr<I64Attr>:$pieces, OptionalAttr<I64Attr>:$piece_axis);

def NN_MapOp : NN_DifferentiableKernel<"map"> {
  let summary = "Runs a scalar program at every position of its broadcast inputs";
  let sizeRule = "sizesOfMap";
  let description = [{
    Every elementwise operator, cast and copy is a map. It computes in f32 if it has a literal or an
    operand of that type, and otherwise in i64. Importers make maps of one instruction, which
    `nn-fuse-elementwise` merges.
  }];
  let arguments = !con((ins NN_ProgramAttr:$program, Variadic<NN_Tensor>:$inputs), NN_Pieces);
  let assemblyFormat = "$program $inputs attr-dict `:` functional-type($inputs, results)";
  let extraClassDeclaration = layoutRules # [{
    /// The function, if the program only applies one to the inputs in order.
    std::optional<Function> getFunction();
  }];
  let hasFolder = 1;
}

def NN_ConcatOp : NN_DifferentiableKernel<"concat", "true", "true", [NN_Integers<>]> {
  let summary = "Joins its inputs along `axis`";
  let sizeRule = "sizesOfConcat";
  let arguments = (ins Variadic<NN_Tensor>:$inputs, I64Attr:$axis);
  let hasFolder = 1;
}

def NN_GatherOp : NN_MovesRows<"gather"> {
  let summary = "Picks positions along `axis` by a vector of indices";
  let sizeRule = "sizesOfGather";
  let description = [{
    A negative index counts from the end, unless `from_start`. One out of range fails the run.
    `repeats` promises that index i is i / `repeats`, which lets it run in bands along its axis.
  }];
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$indices, I64Attr:$axis, UnitAttr:$from_start,
                       OptionalAttr<I64Attr>:$repeats);
}

def NN_ScatterOp : NN_DifferentiableKernel<"scatter", "true", "true", [NN_WideResultOp]> {
  let summary = "The input, with `combiner(update, old)` at each of the positions that a gather would pick";
  let sizeRule = "sizesOfScatter";
  let arguments = (ins NN_Tensor:$input, NN_Tensor:$indices, NN_Tensor:$updates, I64Attr:$axis,
                       NN_FunctionAttr:$combiner);
}

//===----------------------------------------------------------------------===//
// Quantization. The quant dialect's own casts will not do: they fold a round trip away.
//===----------------------------------------------------------------------===//

class NN_Conversion<string mnemonic, dag attributes = (ins), list<Trait> traits = []>
    : NN_Op<mnemonic, !listconcat([SameOperandsAndResultShape], traits)> {
  let arguments = !con((ins NN_Tensor:$input), attributes);
  let hasVerifier = 1;
}

def NN_QuantizeOp : NN_Conversion<"quantize", (ins UnitAttr:$saturates),
                                  [NN_Integers<["expandQuantization"]>]> {
  let summary = "Rounds floats to the nearest value of a quantized type";
  let description = [{
    `saturates` says that the model relies on the clipping, as ONNX files do in place of a ReLU. Then
    a pass that removes the rounding must still clip.
  }];
  let hasFolder = 1;
}

def NN_DequantizeOp : NN_Conversion<"dequantize", (ins), [NN_Integers<["expandQuantization"]>]> {
  let summary = "The floats that quantized values stand for";
}

def NN_StorageCastOp : NN_Conversion<"storage_cast", (ins), [NN_ViewOp]> {
  let summary = "The same integers, with another quantized type or none";
  let extraClassDeclaration = [{
    std::optional<SizedLayout> getView(const SizedLayout &input) { return input; }
  }];
  let hasFolder = 1;
}

//===----------------------------------------------------------------------===//
// Detection
//===----------------------------------------------------------------------===//

defvar NN_Regions = (ins NN_Tensor:$boxes, NN_Tensor:$image_numbers, DenseI64ArrayAttr:$bins,
                         F32Attr:$scale, I64Attr:$samples, UnitAttr:$aligned);

def NN_RoiAlignOp : NN_DifferentiableKernel<"roi_align", "operand > 0 || layout.isChannelsLast()",
                                            "layout.isChannelsLast()"> {
  let summary = "Pools each box (x1, y1, x2, y2) of an image into `bins`, by bilinear samples";
  let sizeRule = "sizesOfRoiAlign";
  let description = "With `samples` 0, a bin takes about one for each pixel that it covers.";
  let arguments = !con((ins NN_Tensor:$images), NN_Regions, (ins UnitAttr:$largest));
}

def NN_BoxNmsOp : NN_Kernel<"box_nms"> {
  let summary = "Non-maximum suppression with a static shape, on batch x rows x columns";
  let sizeRule = "sizesOfInput";
  let description = [{
    Of the `limit` best rows, those that survive come first, by falling score. The rest are -1.
  }];
  let arguments = (ins NN_Tensor:$input, F32Attr:$overlap_threshold, F32Attr:$score_threshold,
                       NN_Size:$limit, I64Attr:$box_column, I64Attr:$score_column,
                       I64Attr:$class_column, I64Attr:$background_class, UnitAttr:$centred,
                       UnitAttr:$across_classes);
}

include "dialects/nn/RunTimeOps.td"
include "dialects/nn/TrainingOps.td"

#endif
