#include "passes/Passes.h"
#include "passes/quantize/CodedMatrix.h"
#include "passes/quantize/Narrowing.h"
#include "passes/simplify/Match.h"
#include "runtime/core/Checksum.h"

#include "llvm/ADT/MapVector.h"

namespace nncc {

#define GEN_PASS_DEF_NARROWWEIGHTSPASS
#include "passes/Passes.h.inc"

/// The operand in which a dense layer or an embedding has a matrix that is worth coding, or null.
static mlir::OpOperand *matrixOf(Operation *op) {
  mlir::OpOperand *use = nullptr;
  if (auto dense = dyn_cast<nn::DenseOp>(op);
      dense && !dense.getResidual() && !dense.getActivation())
    use = &dense.getWeightMutable();
  if (auto gather = dyn_cast<nn::GatherOp>(op); gather && gather.getAxis() == 0)
    use = &gather.getInputMutable();
  if (!use || rankOf(use->get()) != 2 || typeOf(use->get()) != ElementType::F32 ||
      !nn::dependsOnlyOnConstants(use->get()) || nn::dependsOnlyOnConstants(op->getResult(0)))
    return nullptr;
  const Shape shape = shapeOf(use->get());
  constexpr int64_t fewestColumns = 16;
  return shape[0] >= Coding::groupRows && shape[1] >= fewestColumns ? use : nullptr;
}

/// The op that `matrix` comes from, by views and casts alone.
static Operation *originOf(Value matrix) {
  Operation *op = matrix.getDefiningOp();
  const bool passesOn = isa<nn::ViewOp, nn::MapOp>(op) && op->getNumOperands() == 1;
  return passesOn ? originOf(op->getOperand(0)) : op;
}

static Loss lossOf(const Array &floats, const CodedMatrix &matrix) {
  Loss loss{.bytesBefore = 1.0 * floats.bytes().size(), .bytesAfter = 1.0 * matrix.coding.bytes()};
  const auto *weights = static_cast<const float *>(floats.data);
  for (int64_t row = 0; row < matrix.coding.rows; ++row, weights += matrix.coding.columns)
    matrix.coding.decodeRow(matrix.bytes.bytes().data(), row, [&](int64_t column, double coded) {
      loss.add(weights[column], coded);
    });
  return loss;
}

namespace {

class NarrowWeightsPass : public impl::NarrowWeightsPassBase<NarrowWeightsPass> {
  using NarrowWeightsPassBase::NarrowWeightsPassBase;

  void runOnOperation() override {
    wanted.reset();
    for (int number = 0; number <= Coding::Int4; ++number)
      if (kind == nameOf(static_cast<Coding::Kind>(number)))
        wanted = static_cast<Coding::Kind>(number);
    if (!wanted && !kind.empty()) {
      getOperation().emitError("there is no coding '") << kind << "'";
      return signalPassFailure();
    }
    SmallVector<mlir::OpOperand *> uses;
    getOperation().walk([&](Operation *op) {
      if (mlir::OpOperand *use = matrixOf(op))
        uses.push_back(use);
    });
    if (failed(diagnoseErrors(getOperation().getLoc(), [&] { findTies(uses); })))
      return signalPassFailure();
    for (mlir::OpOperand *use : uses)
      if (failed(diagnoseErrors(use->getOwner()->getLoc(), [&] { narrow(*use); })))
        return signalPassFailure();
    if (wanted > Coding::F32)
      addToReport(getOperation(), losses.empty()
                                      ? "no dense layer or embedding has weights to narrow\n"
                                      : summarize(kind + " weights", losses));
    if (!decoders.empty())
      for (FuncOp function : getOperation().getOps<FuncOp>())
        rewrite(function);
    tied.clear();
    decoders.clear();
    losses.clear();
  }

  /// An embedding and a layer with the same weights would each store them in its own way.
  void findTies(ArrayRef<mlir::OpOperand *> uses) {
    llvm::DenseMap<Value, uint64_t> hashes;
    auto hashOf = [&](Value matrix) {
      auto [entry, isNew] = hashes.try_emplace(matrix);
      if (isNew)
        entry->second = Checksum().add(nn::evaluate(matrix).bytes()).value();
      return entry->second;
    };
    for (mlir::OpOperand *table : uses)
      if (isa<nn::GatherOp>(table->getOwner()))
        for (mlir::OpOperand *layer : uses)
          if (isa<nn::DenseOp>(layer->getOwner()) &&
              table->get().getType() == layer->get().getType() &&
              hashOf(table->get()) == hashOf(layer->get()))
            tied.insert_range(std::array{table->get(), layer->get()});
  }

  void narrow(mlir::OpOperand &use) {
    auto [entry, isNew] = decoders.try_emplace(use.get());
    if (isNew)
      entry->second = decoderFor(use.get(), codesLayers && isa<nn::DenseOp>(use.getOwner()));
    nn::CodedGatherOp decoder = entry->second;
    if (!decoder)
      return;
    Operation *op = use.getOwner();
    mlir::OpBuilder ops(op);
    nn::Builder b(ops, op->getLoc());
    SmallVector<mlir::NamedAttribute> attributes = {{"coding", decoder.getCodingAttr()}};
    Value result;
    if (auto dense = dyn_cast<nn::DenseOp>(op)) {
      result = b.kernel<nn::CodedDenseOp>({dense.getInput(), decoder.getCoded()}, attributes);
      if (!match::isZeros(dense.getBias()))
        result = b.add(result, dense.getBias());
    } else {
      auto gather = cast<nn::GatherOp>(op);
      if (gather.getFromStart())
        attributes.emplace_back("from_start", ops.getUnitAttr());
      result = b.kernel<nn::CodedGatherOp>({decoder.getCoded(), gather.getIndices()}, attributes);
    }
    op->getResult(0).replaceAllUsesWith(result);
  }

  /// Null if the matrix stays as it is.
  nn::CodedGatherOp decoderFor(Value matrix, bool codesFloats) {
    if (nn::CodedGatherOp given = CodedMatrix::decoderOf(matrix);
        given && (!wanted || wanted == Coding::of(given.getCoding()).kind))
      return given;
    std::optional<Coding::Kind> chosen = wanted ? wanted : storedKindOf(originOf(matrix));
    // A language model's last layer suffers most from rounding, and is the one that is tied.
    if (chosen == Coding::Int4 && tied.contains(matrix))
      chosen = Coding::Int8;
    if (chosen.value_or(Coding::F32) == Coding::F32 && !tied.contains(matrix) && !codesFloats)
      return nullptr;

    const Array floats = nn::evaluate(matrix);
    const CodedMatrix coded = CodedMatrix::nearest(floats, chosen.value_or(Coding::F32));
    Loss loss = lossOf(floats, coded);
    if (!wanted && loss.squaredErrors > 0)
      return nullptr;
    mlir::OpBuilder ops(&getContext());
    ops.setInsertionPointAfterValue(matrix);
    nn::Builder b(ops, originOf(matrix)->getLoc());
    nn::CodedGatherOp decoder = CodedMatrix::decoderOf(coded.decoded(b));
    loss.name = nodeLabel(b.location);
    losses.try_emplace(nn::evaluate(decoder.getCoded()).data, loss);
    return decoder;
  }

  std::optional<Coding::Kind> wanted;
  llvm::DenseSet<Value> tied;
  llvm::DenseMap<Value, nn::CodedGatherOp> decoders;
  Losses losses;
};

} // namespace
} // namespace nncc
