// The ops between sizes and tensors, and those that choose what runs.

def NN_IotaOp : NN_Kernel<"iota"> {
  let summary = "`count` int64s, from `first` upwards";
  let description = "It is how a size becomes a tensor.";
  let arguments = (ins NN_Size:$first, NN_Size:$count);
  let sizeRule = "sizesOfIota";
}

def NN_NonZeroOp : NN_Kernel<"non_zero"> {
  let summary = "The positions at which a vector is true, then zeros, and how many there are";
  let arguments = (ins NN_Tensor:$input);
  let results = (outs NN_Tensor:$positions, NN_Tensor:$count);
  let sizeRule = "sizesOfInput";
}

/// These define symbols, which ops that do not use their results may mention. So none is ever dead.
class NN_Defining<string mnemonic, list<Trait> traits = []> : Op<NN_Dialect, mnemonic, traits> {
  let assemblyFormat = "operands attr-dict `:` functional-type(operands, results)";
  let hasVerifier = 1;
}

def NN_MeasureOp : NN_Defining<"measure"> {
  let summary = "Gives a symbol the value of an int64 scalar, or fails the run if that is out of range";
  let description = "It is how a tensor becomes a size.";
  let arguments = (ins NN_Tensor:$input, NN_Size:$symbol);
}

def NN_BranchOp : NN_Defining<"branch", [NN_ControlOp]> {
  let summary = "The results of the first of two `routines` if `condition` is positive, or else the second's";
  let description = [{
    Both take all its operands. Where their results' sizes differ, its own is a symbol that it defines.
  }];
  let arguments = (ins Variadic<NN_Tensor>:$inputs, StrArrayAttr:$routines, NN_Size:$condition);
  let results = (outs Variadic<NN_Tensor>:$results);
}

def NN_LoopOp : NN_Defining<"loop", [NN_ControlOp]> {
  let summary = "Runs its one routine up to `trips` times";
  let description = [{
    The routine's first `carried` results take the place of its first operands in the next trip, and
    the rest are stacked. A carried size that changes is a symbol that the loop defines. So are the
    two `counters`: the present trip's number, and how many have begun. It makes no trip unless
    `starts` is positive, and no further one unless `continues` is.
  }];
  let arguments = (ins Variadic<NN_Tensor>:$inputs, StrArrayAttr:$routines, I64Attr:$carried,
                       NN_Size:$trips, NN_Size:$starts, NN_Size:$continues, NN_Sizes:$counters);
  let results = (outs Variadic<NN_Tensor>:$results);
}
