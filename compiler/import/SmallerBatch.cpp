#include "compiler/import/SmallerBatch.h"

#include "runtime/core/Index.h"

#include "mlir/IR/DialectResourceBlobManager.h"

#include <cstring>
#include <set>

namespace nncc {
namespace {

/// Whether `part` holds the elements of `whole` that have the lowest indices.
bool isCornerOf(const Array &part, const Array &whole) {
  if (part.type != whole.type)
    return false;
  if (part.elements() == whole.elements())
    return part.data == whole.data || std::ranges::equal(part.bytes(), whole.bytes());
  if (!std::ranges::equal(part.shape, whole.shape, std::less_equal()))
    return false;
  const Layout layout = Layout::rowMajor(whole.type, whole.shape);
  const int64_t size = sizeOf(whole.type);
  const std::byte *next = part.bytes().data();
  bool isEqual = true;
  forEachIndex(part.shape, [&](Dims index) {
    isEqual &= std::memcmp(next, &whole.bytes()[layout.offsetOf(index) * size], size) == 0;
    next += size;
  });
  return isEqual;
}

/// Compares the graphs of one model for a whole batch and for fewer samples.
class Comparison {
public:
  Comparison(FuncOp whole, FuncOp fewer)
      : batch(shapeOf(whole.getArgument(0))[0]), samples(shapeOf(fewer.getArgument(0))[0]),
        results(whole.front().getTerminator()->getOperands()),
        fewerResults(fewer.front().getTerminator()->getOperands()) {
    for (FuncOp function : {whole, fewer}) {
      varying.insert(function.args_begin(), function.args_end());
      for (Operation &op : function.getOps())
        if (llvm::any_of(op.getOperands(), [&](Value x) { return varying.contains(x); }))
          varying.insert(op.result_begin(), op.result_end());
    }
  }

  bool agrees() {
    for (auto [result, other] : llvm::zip(results, fewerResults)) {
      // A plan gives a constant output whole.
      if (!varying.contains(result) && result.getType() != other.getType())
        return false;
      pending.emplace_back(result, other);
    }
    while (!pending.empty())
      if (Pair pair = pending.pop_back_val(); seen.insert(pair).second && !agreesAt(pair))
        return false;
    return true;
  }

private:
  using Pair = std::pair<Value, Value>;

  /// These fold away at some sizes, and change no value.
  static Value skipViews(Value value) {
    while (llvm::isa_and_present<nn::ReshapeOp, nn::BroadcastOp>(value.getDefiningOp()))
      value = value.getDefiningOp()->getOperand(0);
    return value;
  }

  static bool areAlike(Operation *a, Operation *b) {
    return a && b && a->getName() == b->getName() && a->getNumOperands() == b->getNumOperands() &&
           a->getAttrDictionary() == b->getAttrDictionary();
  }

  /// Leaves the operands pending.
  bool agreesAt(Pair pair) {
    auto [whole, fewer] = pair;
    if (!varying.contains(whole) || !varying.contains(fewer))
      return !varying.contains(whole) && !varying.contains(fewer) &&
             (areBuiltAlike(whole, fewer) || isCornerOf(nn::evaluate(fewer), nn::evaluate(whole)));

    int64_t all = elementCount(shapeOf(whole)), some = elementCount(shapeOf(fewer));
    if (some != all && some != all / batch * samples)
      return false;
    whole = skipViews(whole);
    fewer = skipViews(fewer);
    if (auto input = dyn_cast<mlir::BlockArgument>(whole)) {
      auto other = dyn_cast<mlir::BlockArgument>(fewer);
      return other && other.getArgNumber() == input.getArgNumber();
    }
    if (!areAlike(whole.getDefiningOp(), fewer.getDefiningOp()))
      return false;
    for (auto [operand, other] :
         llvm::zip(whole.getDefiningOp()->getOperands(), fewer.getDefiningOp()->getOperands()))
      pending.emplace_back(operand, other);
    return true;
  }

  /// Spares computing the many constants that only rearrange weights.
  static bool areBuiltAlike(Value whole, Value fewer) {
    if (!nn::dependsOnlyOnConstants(whole) || whole.getType() != fewer.getType())
      return false;
    auto a = whole.getDefiningOp<nn::ConstantOp>(), b = fewer.getDefiningOp<nn::ConstantOp>();
    if (a && b)
      return isCornerOf(nn::toArray(b.getValue()), nn::toArray(a.getValue()));
    Operation *op = whole.getDefiningOp(), *other = fewer.getDefiningOp();
    return areAlike(op, other) &&
           llvm::all_of(llvm::zip(op->getOperands(), other->getOperands()), [](auto operands) {
             return areBuiltAlike(std::get<0>(operands), std::get<1>(operands));
           });
  }

  int64_t batch, samples;
  ValueRange results, fewerResults;
  /// In both graphs, what depends on an input.
  llvm::DenseSet<Value> varying;
  SmallVector<Pair> pending;
  llvm::DenseSet<Pair> seen;
};

/// Nothing if the model has its batch size built in, and so says nothing of another.
std::optional<Imported> importFor(SizeRange samples, Importer &importer, FuncOp function) {
  const int64_t batch = shapeOf(function.getArgument(0))[0];
  InputShapes shapes;
  for (mlir::BlockArgument input : function.getArguments()) {
    std::vector<SizeRange> &shape = shapes[inputName(function, input.getArgNumber())];
    for (int64_t size : shapeOf(input))
      shape.push_back(shape.empty() && size == batch ? samples : SizeRange{size, size});
  }
  mlir::ScopedDiagnosticHandler silence(function.getContext(), [](mlir::Diagnostic &) {});
  try {
    return importer.import(*function.getContext(), shapes, {});
  } catch (const Error &) {
    return std::nullopt;
  }
}

bool hasFixedSizes(FuncOp function) {
  return llvm::none_of(function.getArguments(), varies) &&
         llvm::none_of(function.getOps(), [](Operation &op) {
           return isa<nn::ControlOp>(op) || nn::hasVaryingSizes(&op);
         });
}

/// The context would keep them to the end.
void releaseConstants(FuncOp function) {
  for (nn::ConstantOp constant : function.getOps<nn::ConstantOp>())
    if (auto resource = dyn_cast<mlir::DenseResourceElementsAttr>(constant.getValue()))
      *resource.getRawHandle().getBlob() = mlir::AsmResourceBlob();
}

bool readsBatchSize(Importer &importer, FuncOp function, int64_t batch) {
  for (int64_t samples : std::set<int64_t>{1, 2, 3, batch / 2, batch - 1}) {
    std::optional<Imported> fewer = samples >= 1 && samples < batch
                                        ? importFor({samples, samples}, importer, function)
                                        : std::nullopt;
    if (!fewer)
      continue;
    // A long recurrent layer is a loop for one sample, and then the other counts must tell.
    bool agrees = hasFixedSizes(fewer->function())
                      ? Comparison(function, fewer->function()).agrees()
                      : samples == 1;
    releaseConstants(fewer->function());
    if (!agrees)
      return true;
  }
  return false;
}

} // namespace

void allowSmallerBatches(Importer &importer, Imported &imported) {
  FuncOp function = imported.function();
  if (function.getNumArguments() == 0 || rankOf(function.getArgument(0)) == 0 ||
      !hasFixedSizes(function))
    return;
  const int64_t batch = shapeOf(function.getArgument(0))[0];
  if (!readsBatchSize(importer, function, batch))
    return;
  function->setAttr(nn::NNDialect::readsBatchAttribute, mlir::UnitAttr::get(function.getContext()));
  if (std::optional<Imported> varying = importFor({1, batch}, importer, function)) {
    releaseConstants(function);
    imported = std::move(*varying);
  }
}

} // namespace nncc
