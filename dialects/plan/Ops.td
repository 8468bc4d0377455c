#ifndef NNCC_PLAN_OPS_TD
#define NNCC_PLAN_OPS_TD

include "mlir/IR/AttrTypeBase.td"
include "mlir/IR/BuiltinAttributeInterfaces.td"
include "mlir/IR/OpBase.td"
include "mlir/Interfaces/SideEffectInterfaces.td"

def Plan_Dialect : Dialect {
  let name = "plan";
  let cppNamespace = "::nncc::plan";
  let summary = "Kernel calls on buffers, and where those lie in the arena";
  let description = [{
    Each argument, weight and call result is a buffer of its own that is written once, so calls can
    be moved and cloned freely. Sharing storage and placing it only add attributes. A function's
    results are the caller's buffers: each is a whole, row-major call result.
  }];
  let useDefaultTypePrinterParser = 1;
  let extraClassDeclaration = [{
    /// On a function whose buffers have been placed.
    static constexpr llvm::StringLiteral arenaBytesAttribute = "plan.arena_bytes";
    /// On a function of a module with variables: the bytes that they take, at the arena's start.
    static constexpr llvm::StringLiteral stateBytesAttribute = "plan.state_bytes";

    /// On a function that computes a batch of this many samples, `plan.samples` at a time.
    static constexpr llvm::StringLiteral batchAttribute = "plan.batch";
    static constexpr llvm::StringLiteral samplesAttribute = "plan.samples";
    /// On its arguments and results whose first axis is cut among those samples.
    static constexpr llvm::StringLiteral hasSamplesAttribute = "plan.has_samples";
    /// On a function that is no entry point, but computes what the function before it leaves over.
    static constexpr llvm::StringLiteral remainderAttribute = "plan.remainder";
  }];
}

def Plan_BufferType : TypeDef<Plan_Dialect, "Buffer"> {
  let mnemonic = "buffer";
  let summary = "A tensor and its layout in a buffer";
  let description = [{
    `<2x3xf32>` is row-major. Otherwise `strides [1, 2]` and `offset 4` follow, in elements, or
    `packed [shape] [strides] [block axes] [block sizes]` for a weight in a kernel's arrangement.
    Those are the planned numbers. If any varies, `varying #nn.sizes<...>` ends it, with the shape, the
    strides and the offset.
  }];
  let parameters = (ins AttrOrTypeParameter<"::nncc::Layout", "", "const ::nncc::Layout &">:$layout,
                        AttrOrTypeParameter<"::nncc::SizedLayout", "", "const ::nncc::SizedLayout &">:$sized);
  let builders = [
    TypeBuilder<(ins "const ::nncc::Layout &":$layout), "return $_get($_ctxt, layout, layout);">,
    TypeBuilder<(ins "const ::nncc::SizedLayout &":$sized), "return $_get($_ctxt, sized.planned(), sized);">
  ];
  let hasCustomAssemblyFormat = 1;
}

class Plan_Op<string mnemonic, list<Trait> traits = []>
    : Op<Plan_Dialect, mnemonic, !listconcat([Pure], traits)> {
  let hasVerifier = 1;
}

def Plan_WeightOp : Plan_Op<"weight"> {
  let summary = "A constant in the plan file";
  let description = "`value` is row-major. If the result is packed, the writer rearranges it.";
  let arguments = (ins ElementsAttr:$value);
  let results = (outs Plan_BufferType:$result);
  let assemblyFormat = "attr-dict $value `->` qualified(type($result))";
}

def Plan_VariableOp : Op<Plan_Dialect, "variable", [Pure]> {
  let summary = "What the arena holds at `offset` when the function starts";
  let arguments = (ins I64Attr:$offset);
  let results = (outs Plan_BufferType:$result);
  let assemblyFormat = "$offset attr-dict `:` qualified(type($result))";
}

def Plan_ViewOp : Plan_Op<"view"> {
  let summary = "Another layout over the same buffer, at no cost";
  let arguments = (ins Plan_BufferType:$buffer);
  let results = (outs Plan_BufferType:$result);
  let assemblyFormat = "$buffer attr-dict `:` qualified(type($buffer)) `->` qualified(type($result))";
}

def Plan_CallOp : Plan_Op<"call", [IsolatedFromAbove]> {
  let summary = "One step: a call of any kernel";
  let description = [{
    The kernel's own `check` verifies it. With `assigns`, its one result replaces the variable at that
    offset. Later passes fill in the rest:
    - `recomputes`: it is a clone of an earlier call.
    - `workers`: how many its work is cut for, if fewer than the plan's threads.
    - `scratch`: the bytes that the chosen implementation needs, which lie at `scratch_offset`.
    - `overwrites`: the input whose storage the first result takes over.
    - `offsets`: where each result lies in the arena, unless `outputs` names the function result in
      whose buffer it lies. -1 marks whichever does not apply.

    A call of "bands" runs the calls in its body as one loop over bands of rows, and keeps what passes
    between them in its scratch. The calls say what is computed, and the `plan.band` ops after them
    say how. Its parameters are the `rows` of a band of the last call's result, the number of `lanes`
    that share the rows, and the predicted `microseconds`. If sizes vary there are no `plan.band` ops:
    the runtime makes them, from each call's axis of rows and its scale, in `axes` and `scales`.

    A call of "branch" or "loop" has the parameters of the `nn` op of that name. Its scratch holds its
    routines' arena. With `defines`, a call's one result is an int64 that becomes that symbol.
  }];
  let arguments = (ins StrAttr:$kernel, Variadic<Plan_BufferType>:$inputs,
                       DictionaryAttr:$parameters,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$scratch,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$scratch_offset,
                       OptionalAttr<I64Attr>:$overwrites, OptionalAttr<DenseI64ArrayAttr>:$offsets,
                       OptionalAttr<DenseI64ArrayAttr>:$outputs, OptionalAttr<I64Attr>:$assigns,
                       OptionalAttr<ConfinedAttr<I32Attr, [IntPositive]>>:$workers,
                       UnitAttr:$recomputes, OptionalAttr<AnyAttr>:$defines);
  let results = (outs Variadic<Plan_BufferType>:$results);
  let regions = (region MaxSizedRegion<1>:$body);
  let assemblyFormat = [{
    $kernel $parameters `(` $inputs `)` attr-dict `:` functional-type($inputs, $results)
    ($body^)?
  }];
  let extraClassDeclaration = [{
    static constexpr llvm::StringLiteral bandsKernel = "bands";
    bool isGroup() { return !getBody().empty(); }
    bool isControl() { return getKernel() == "branch" || getKernel() == "loop"; }
    bool isScheduledAtRunTime() { return isGroup() && getParameters().contains("axes"); }
    bool isKernel() { return !isGroup() && !isControl(); }
    /// Of a control call.
    SmallVector<mlir::func::FuncOp> getRoutines();
    /// Those that it mentions itself, and not just in a routine.
    std::set<Symbol> getSymbols();
    /// A parameter that has one number, or several.
    Size getSize(StringRef name) { return getSizes(name)[0]; }
    Sizes getSizes(StringRef name) { return toSizes(getParameters().get(name)); }
    /// Where its symbols have other values. Throws if no call can have those sizes.
    Call getCallAt(const Size::Replacement &values);

    /// The buffer outside a group that one in its body is, or is a view of. A weight is its own.
    Value getOuterBuffer(Value inner);

    /// At the planned sizes.
    Call getCall();
    int getWorkersAmong(int threads) { return std::min<int64_t>(getWorkers().value_or(threads), threads); }
    void setWorkersAmong(int workers, int threads) {
      setWorkers(workers < threads ? std::optional<uint32_t>(workers) : std::nullopt);
    }
    /// The inputs that the kernel can write its first result over.
    std::vector<size_t> getOverwritable();
    /// Where a result lies, once placed: an offset in the arena, or a function result's number.
    std::optional<int64_t> getArenaOffset(unsigned result);
    std::optional<int64_t> getOutputNumber(unsigned result);
  }];
}

def Plan_BandOp : Op<Plan_Dialect, "band", [HasParent<"CallOp">]> {
  let summary = "One step of a group's loop, on some rows of its buffers";
  let description = [{
    It runs on `lane` in `turns` consecutive turns from `first_turn`. Its last buffer is the result,
    and each array has an entry for each buffer: the layout of the part that the first turn uses,
    whether that counts from the start of the group's scratch rather than of the buffer, and by how
    many elements each turn moves it. Its own scratch lies in the group's too.
  }];
  let arguments = (ins StrAttr:$kernel, Variadic<Plan_BufferType>:$buffers, DictionaryAttr:$parameters,
                       TypedArrayAttrBase<TypeAttrOf<Plan_BufferType>, "buffer types">:$parts,
                       DenseBoolArrayAttr:$in_scratch, DenseI64ArrayAttr:$turn_strides,
                       I64Attr:$lane, I64Attr:$first_turn, I64Attr:$turns,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$scratch,
                       DefaultValuedOptionalAttr<I64Attr, "0">:$scratch_offset);
  let assemblyFormat = "$kernel $parameters `(` $buffers `)` attr-dict `:` qualified(type($buffers))";
  let hasVerifier = 1;
  let extraClassDeclaration = [{
    const Layout &getPart(unsigned buffer);
    Call getCall();
  }];
}

def Plan_YieldOp : Op<Plan_Dialect, "yield", [Pure, Terminator, HasParent<"CallOp">]> {
  let summary = "The results of a group";
  let arguments = (ins Variadic<Plan_BufferType>:$results);
  let assemblyFormat = "$results attr-dict `:` qualified(type($results))";
}

def Plan_PauseOp : Op<Plan_Dialect, "pause"> {
  let summary = "What `nn.pause` becomes. No call that the caller can observe moves across it";
  let arguments = (ins StrAttr:$next, I64Attr:$inputs, I64Attr:$outputs);
  let assemblyFormat = "$next attr-dict";
}

#endif
