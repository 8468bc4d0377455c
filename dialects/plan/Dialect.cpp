#include "dialects/plan/Dialect.h"

#include "dialects/nn/Constants.h"
#include "dialects/nn/RunTime.h"
#include "runtime/kernels/Kernel.h"

#include "mlir/IR/Builders.h"
#include "mlir/IR/DialectImplementation.h"
#include "llvm/ADT/TypeSwitch.h"

#include "dialects/plan/Dialect.cpp.inc"

#define GET_TYPEDEF_CLASSES
#include "dialects/plan/Types.cpp.inc"

#define GET_OP_CLASSES
#include "dialects/plan/Ops.cpp.inc"

using mlir::AsmParser;

namespace nncc::plan {

void PlanDialect::initialize() {
  addTypes<BufferType>();
  addOperations<BandOp, CallOp, PauseOp, VariableOp, ViewOp, WeightOp, YieldOp>();
}

const Layout &layoutOf(Value buffer) { return cast<BufferType>(buffer.getType()).getLayout(); }

Value rootOf(Value buffer) {
  auto view = buffer.getDefiningOp<ViewOp>();
  return view ? view.getBuffer() : buffer;
}

const SizedLayout &sizedLayoutOf(Value buffer) {
  return cast<BufferType>(buffer.getType()).getSized();
}

int64_t bytesOf(Value root) {
  const SizedLayout &layout = plan::sizedLayoutOf(root);
  return layout.isFixed() ? layoutOf(root).byteRange().second
                          : elementCount(layout.shape.most()) * sizeOf(layout.type);
}

static int64_t integerOr(Operation *function, StringRef name, int64_t fallback) {
  auto value = function->getAttrOfType<mlir::IntegerAttr>(name);
  return value ? value.getInt() : fallback;
}

int64_t stateBytes(Operation *function) {
  return integerOr(function, PlanDialect::stateBytesAttribute, 0);
}
int64_t arenaBytes(Operation *function) {
  return integerOr(function, PlanDialect::arenaBytesAttribute, 0);
}
int64_t batchOf(Operation *function) { return integerOr(function, PlanDialect::batchAttribute, 1); }
int64_t samplesOf(Operation *function) {
  return integerOr(function, PlanDialect::samplesAttribute, 1);
}

mlir::Type BufferType::parse(AsmParser &parser) {
  SmallVector<int64_t> shape;
  mlir::Type element;
  if (parser.parseLess() || parser.parseDimensionList(shape, /*allowDynamic=*/false) ||
      parser.parseType(element))
    return {};
  auto invalid = [&] {
    parser.emitError(parser.getCurrentLocation(), "expected a valid layout");
    return mlir::Type();
  };
  if (!mlir::TensorType::isValidElementType(element) ||
      !isSupportedTensor(mlir::RankedTensorType::get(shape, element)))
    return invalid();

  Layout layout = Layout::rowMajor(*toElementType(element), shape);
  auto has = [&](StringRef keyword) { return succeeded(parser.parseOptionalKeyword(keyword)); };
  auto parseList = [&](Shape &values) {
    values.clear();
    return parser.parseCommaSeparatedList(
        AsmParser::Delimiter::Square, [&] { return parser.parseInteger(values.emplace_back()); });
  };
  if ((has("strides") && parseList(layout.strides)) ||
      (has("offset") && parser.parseInteger(layout.offset)))
    return {};
  if (has("packed")) {
    Packing &packing = layout.packing.emplace();
    if (parseList(packing.shape) || parseList(packing.strides) || parseList(packing.blockAxes) ||
        parseList(packing.blockSizes))
      return {};
  }
  if (layout.strides.size() != layout.rank())
    return invalid();
  SizedLayout sized = layout;
  if (nn::SizesAttr varying; has("varying")) {
    if (parser.parseAttribute(varying))
      return {};
    const Sizes &all = varying.getValue();
    if (all.size() != 2 * layout.rank() + 1)
      return invalid();
    sized.shape = all.part(0, layout.rank());
    sized.strides = all.part(layout.rank(), 2 * layout.rank());
    sized.offset = all.back();
    if (sized.planned() != layout)
      return invalid();
  }
  return parser.parseGreater() ? mlir::Type() : get(parser.getContext(), layout, sized);
}

void BufferType::print(mlir::AsmPrinter &printer) const {
  const Layout &layout = getLayout();
  auto printList = [&](const Shape &values) {
    printer << " [";
    llvm::interleaveComma(values, printer);
    printer << ']';
  };
  printer << '<';
  for (int64_t size : layout.shape)
    printer << size << 'x';
  printer << toMlirType(getContext(), layout.type);
  if (layout.strides != Layout::rowMajor(layout.type, layout.shape).strides) {
    printer << " strides";
    printList(layout.strides);
  }
  if (layout.offset != 0)
    printer << " offset " << layout.offset;
  if (const auto &packing = layout.packing) {
    printer << " packed";
    for (const Shape &list :
         {packing->shape, packing->strides, packing->blockAxes, packing->blockSizes})
      printList(list);
  }
  if (!getSized().isFixed())
    printer << " varying " << nn::SizesAttr::get(getContext(), getSized().numbers());
  printer << '>';
}

LogicalResult WeightOp::verify() {
  Layout plain = layoutOf(getResult());
  plain.packing.reset();
  if (getValue().getType() != tensorType(getContext(), plain.type, plain.shape) ||
      plain != Layout::rowMajor(plain.type, plain.shape))
    return emitOpError("expected a row-major or packed result of the value's type and shape");
  if (!nn::hasAllElements(getValue()))
    return emitOpError("lacks its data");
  return diagnoseErrors(getLoc(), [&] { bytesOf(getResult()); });
}

LogicalResult ViewOp::verify() {
  return diagnoseErrors(getLoc(), [&] {
    const Layout &from = layoutOf(getBuffer()), &to = layoutOf(getResult());
    require(rootOf(getBuffer()) == getBuffer(), "a view must be of a whole buffer, not of a view");
    require(from.type == to.type && !from.packing && !to.packing,
            "a view keeps the element type, and nothing in it is packed");
    require(to.byteRange().first >= 0 && to.byteRange().second <= bytesOf(getBuffer()),
            "the view reaches outside its buffer");
  });
}

Call CallOp::getCall() {
  mlir::NamedAttrList parameters(getParameters());
  parameters.erase("routines");
  Call call = makeCall(getKernel(), parameters.getAttrs());
  llvm::append_range(call.inputs, llvm::map_range(getInputs(), layoutOf));
  llvm::append_range(call.outputs, llvm::map_range(getResults(), layoutOf));
  call.constantWeight = getInputs().size() > 1 && getInputs()[1].getDefiningOp<WeightOp>();
  return call;
}

SmallVector<mlir::func::FuncOp> CallOp::getRoutines() {
  auto names = getParameters().getAs<mlir::ArrayAttr>("routines");
  require(static_cast<bool>(names), "a control call must name its routines");
  return llvm::map_to_vector(names.getAsValueRange<mlir::StringAttr>(),
                             [&](StringRef name) { return nn::findRoutine(*this, name); });
}

std::set<Symbol> CallOp::getSymbols() {
  std::set<Symbol> symbols;
  (*this)->walk([&](CallOp call) {
    for (ValueRange buffers : {ValueRange(call.getInputs()), ValueRange(call.getResults())})
      for (Value buffer : buffers)
        plan::sizedLayoutOf(buffer).collectSymbols(symbols);
    for (mlir::NamedAttribute parameter : call.getParameters())
      if (auto sizes = dyn_cast<nn::SizesAttr>(parameter.getValue()))
        sizes.getValue().collectSymbols(symbols);
  });
  if (getDefines())
    toSizes(*getDefines()).collectSymbols(symbols);
  return symbols;
}

Call CallOp::getCallAt(const Size::Replacement &values) {
  Call call = getCall();
  auto resize = [&](ValueRange buffers, std::vector<Layout> &layouts) {
    for (auto [buffer, layout] : llvm::zip(buffers, layouts))
      if (const SizedLayout &sized = plan::sizedLayoutOf(buffer); !sized.isFixed())
        layout = sized.substitute(values).planned();
  };
  resize(getInputs(), call.inputs);
  resize(getResults(), call.outputs);
  for (mlir::NamedAttribute parameter : getParameters())
    if (auto sizes = dyn_cast<nn::SizesAttr>(parameter.getValue()))
      call.attributes[parameter.getName().str()] = {sizes.getValue().substitute(values).planned(),
                                                    {}};
  nncc::verify(call);
  return call;
}

Value CallOp::getOuterBuffer(Value inner) {
  Value root = rootOf(inner);
  if (auto argument = dyn_cast<mlir::BlockArgument>(root))
    return getInputs()[argument.getArgNumber()];
  if (root.getDefiningOp<WeightOp>())
    return root;
  ValueRange yielded = getBody().front().getTerminator()->getOperands();
  auto found = llvm::find(yielded, root);
  require(found != yielded.end(), "a result that the group does not yield lies in its scratch");
  return getResult(found - yielded.begin());
}

std::vector<size_t> CallOp::getOverwritable() {
  if (!isKernel())
    return {};
  std::vector<size_t> inputs = nncc::verify(getCall()).overwritable;
  // The kernel has judged only the planned sizes.
  const SizedLayout &result = plan::sizedLayoutOf(getResult(0));
  std::erase_if(inputs, [&](size_t index) {
    const SizedLayout &input = plan::sizedLayoutOf(getInputs()[index]);
    return input.offset != 0 || !input.broadcastTo(result.shape).isArrangedLike(result);
  });
  return inputs;
}

static std::optional<int64_t> entryFor(mlir::DenseI64ArrayAttr entries, unsigned result) {
  return entries && entries[result] >= 0 ? std::optional(entries[result]) : std::nullopt;
}

std::optional<int64_t> CallOp::getArenaOffset(unsigned result) {
  if (getAssigns())
    return *getAssigns();
  return entryFor(getOffsetsAttr(), result);
}

std::optional<int64_t> CallOp::getOutputNumber(unsigned result) {
  return entryFor(getOutputsAttr(), result);
}

static void verifyGroup(CallOp op) {
  mlir::Block &body = op.getBody().front();
  auto yield = body.empty() ? nullptr : dyn_cast<YieldOp>(body.back());
  require(yield && llvm::equal(body.getArgumentTypes(), op.getInputs().getTypes()) &&
              llvm::equal(yield.getOperandTypes(), op.getResultTypes()) &&
              llvm::all_of(yield.getOperands(), [](Value x) { return x.getDefiningOp<CallOp>(); }),
          "a group's body takes its inputs, and yields its calls' results");
  require(llvm::all_of(op.getInputs(), [](Value input) { return rootOf(input) == input; }),
          "a group's inputs are whole buffers");
}

LogicalResult CallOp::verify() {
  return diagnoseErrors(getLoc(), [&] {
    require(isGroup() == (getKernel() == bandsKernel), "only '{}' has a body", bandsKernel.str());
    if (isGroup())
      verifyGroup(*this);
    std::vector<size_t> overwritable = getOverwritable();
    for (Value result : getResults()) {
      require(layoutOf(result).isDense(), "a result must be dense");
      require(layoutOf(result).offset == 0, "a result starts its buffer");
    }
    if (std::optional<uint64_t> input = getOverwrites())
      require(llvm::is_contained(overwritable, *input) &&
                  rootOf(getInputs()[*input]).getDefiningOp<CallOp>(),
              "the kernel cannot overwrite input {}", *input);
    require(!getAssigns() || (getNumResults() == 1 && !getOverwrites()),
            "a call that assigns a variable has one result, which lies nowhere else");
    for (mlir::DenseI64ArrayAttr entries : {getOffsetsAttr(), getOutputsAttr()})
      require(!entries || entries.size() == getNumResults(), "expected one place for each result");
  });
}

const Layout &BandOp::getPart(unsigned buffer) {
  return cast<BufferType>(cast<mlir::TypeAttr>(getParts()[buffer]).getValue()).getLayout();
}

Call BandOp::getCall() {
  Call call = makeCall(getKernel(), getParameters().getValue());
  const unsigned result = getBuffers().size() - 1;
  for (unsigned input = 0; input < result; ++input)
    call.inputs.push_back(getPart(input));
  call.outputs = {getPart(result)};
  return call;
}

LogicalResult BandOp::verify() {
  const size_t count = getBuffers().size();
  if (count == 0 || getParts().size() != count || getInScratch().size() != count ||
      getTurnStrides().size() != count)
    return emitOpError("expected a part, a place and a stride for each buffer");
  if (!getBuffers().back().getDefiningOp<CallOp>())
    return emitOpError("writes to a result of one of the group's calls");
  return diagnoseErrors(getLoc(), [&] { nncc::verify(getCall()); });
}

} // namespace nncc::plan
