#include "dialects/nn/Builder.h"
#include "dialects/nn/Quantization.h"
#include "passes/Passes.h"
#include "runtime/kernels/Map.h"

#include "llvm/ADT/SetVector.h"

namespace nncc {

#define GEN_PASS_DEF_FUSEELEMENTWISEPASS
#include "passes/Passes.h.inc"

static bool isMap(Operation *op) {
  return isa<nn::MapOp, nn::MapSumOp>(op) && !op->hasAttr("pieces");
}

static const Program &programOf(Operation *map) {
  return map->getAttrOfType<nn::ProgramAttr>("program").getValue();
}

/// The positions at which a program runs.
static Sizes domainOf(ValueRange inputs) {
  Sizes shape;
  for (Value input : inputs)
    shape = nn::broadcastSizes(shape, sizesOf(input));
  return shape;
}

namespace {

/// Builds one program from a map or a sum and, optionally, a map that feeds it.
class Merger {
public:
  explicit Merger(Operation *consumer, nn::MapOp producer = {})
      : consumer(consumer), location(consumer->getLoc()) {
    if (producer) {
      known[producer] = append(producer).back();
      location = mlir::Builder(consumer).getFusedLoc({producer.getLoc(), location});
    }
    results = append(consumer);
    // A map's value is that of its last instruction.
    if (isa<nn::MapOp>(consumer) && results.back().index + 1 != std::ssize(program.instructions))
      program.append(Function::Identity, {results.back()});
  }

  /// Whether the result may stand for the consumer.
  bool isValid() const {
    Call call{"map", {}, {rowMajorLayout(consumer->getResult(0))}, {{"program", program.encode()}}};
    llvm::append_range(call.inputs, llvm::map_range(inputs, rowMajorLayout));
    return !inputs.empty() && domainOf(inputs) == domainOf(consumer->getOperands()) &&
           computesInFloat(call) &&
           inputs.size() + program.instructions.size() + program.literals.size() <=
               Program::maxValues;
  }

  void commit(PatternRewriter &rewriter) const {
    rewriter.modifyOpInPlace(consumer, [&] {
      consumer->setAttr("program", nn::ProgramAttr::get(rewriter.getContext(), program));
      consumer->setOperands(inputs);
      consumer->setLoc(location);
      if (auto sum = dyn_cast<nn::MapSumOp>(consumer))
        sum.setSums(llvm::map_to_vector(
            sum.getSums(), [&](int64_t index) -> int64_t { return results[index].index; }));
    });
  }

  SmallVector<Value> inputs;

private:
  Program::Argument argumentFor(Value value) {
    if (std::optional<float> scalar = nn::getScalar(value))
      return program.addLiteral(*scalar);
    auto [entry, isNew] =
        known.try_emplace(value, Program::Argument::Input, static_cast<int>(inputs.size()));
    if (isNew)
      inputs.push_back(value);
    return entry->second;
  }

  /// Returns what each instruction has become.
  SmallVector<Program::Argument> append(Operation *map) {
    const Program &source = programOf(map);
    SmallVector<Program::Argument> values;
    for (Program::Instruction instruction : source.instructions) {
      for (Program::Argument &argument : instruction.arguments)
        argument = argument.kind == Program::Argument::Input
                       ? argumentFor(map->getOperand(argument.index))
                   : argument.kind == Program::Argument::Result
                       ? values[argument.index]
                       : program.addLiteral(source.literals[argument.index]);
      int index = llvm::find(program.instructions, instruction) - program.instructions.begin();
      if (index == std::ssize(program.instructions))
        program.instructions.push_back(std::move(instruction));
      values.push_back({Program::Argument::Result, index});
    }
    return values;
  }

  Operation *consumer;
  Location location;
  Program program;
  SmallVector<Program::Argument> results;
  llvm::DenseMap<Value, Program::Argument> known;
};

} // namespace

/// Whether storing the map's value and loading it again would leave it unchanged.
static bool survivesAsFloat(nn::MapOp op) {
  bool isTruthValue = typeOf(op) == ElementType::Bool &&
                      isComparison(op.getProgram().getValue().instructions.back().function);
  return computesInFloat(nn::getCall(op)) &&
         (typeOf(op) == ElementType::F32 || isTruthValue || op->hasAttr(nn::exactAttribute));
}

/// How many more tensors of its own size `reader` would read with `producer` inside it.
static int64_t addedReads(nn::MapOp producer, Operation *reader) {
  auto isAdded = [&](Value input) {
    return plannedElementsOf(input) == plannedElementsOf(producer) &&
           !llvm::is_contained(reader->getOperands(), input);
  };
  return llvm::count_if(llvm::SetVector<Value>(llvm::from_range, producer.getInputs()), isAdded) -
         1;
}

/// Whether its readers would read no more tensors than it reads and writes itself.
static bool savesTraffic(nn::MapOp producer, ArrayRef<Operation *> readers) {
  int64_t added = 0;
  for (Operation *reader : readers)
    added += addedReads(producer, reader);
  auto isFull = [&](Value x) { return plannedElementsOf(x) == plannedElementsOf(producer); };
  return added <= llvm::count_if(producer.getInputs(), isFull) + 1;
}

static bool hasLayerBetween(Operation *first, Operation *last) {
  return llvm::any_of(
      llvm::make_range(first->getIterator(), last->getIterator()),
      [](Operation &op) { return isa<nn::LinearOp, nn::MatmulOp, nn::PauseOp>(op); });
}

/// A sum that absorbs the map spares a tensor, which for a loss is as large as the logits.
static LogicalResult sumOfMap(nn::ReduceOp op, PatternRewriter &rewriter) {
  const Value terms = op.getInput();
  if (op.getCombiner() != Function::Add || typeOf(terms) != ElementType::F32 ||
      !terms.getDefiningOp<nn::MapOp>() || !terms.hasOneUse() || plannedElementsOf(terms) == 0)
    return failure();
  nn::Builder b(rewriter, op.getLoc());
  const Value sum = b.sum(terms, op.getAxes().vec());
  const double share = 1.0 * plannedElementsOf(sum) / plannedElementsOf(terms);
  rewriter.replaceOp(op, op.getAverage() ? b.mul(sum, share) : sum);
  return success();
}

namespace {

struct FuseMaps : mlir::OpInterfaceRewritePattern<nn::KernelOp> {
  FuseMaps(mlir::MLIRContext *context, bool isTraining, bool isForGpu)
      : OpInterfaceRewritePattern(context), isTraining(isTraining), isForGpu(isForGpu) {}

  LogicalResult matchAndRewrite(nn::KernelOp op, PatternRewriter &rewriter) const override {
    if (!isMap(op) || !computesInFloat(nn::getCall(op)))
      return failure();
    for (Value input : op->getOperands())
      if (auto producer = input.getDefiningOp<nn::MapOp>();
          producer && dissolve(producer, rewriter))
        return success();
    Merger alone(op);
    if (alone.inputs.size() == op->getNumOperands() || !alone.isValid())
      return failure();
    alone.commit(rewriter);
    return success();
  }

private:
  bool isWorthwhile(nn::MapOp producer, ArrayRef<Operation *> readers) const {
    if (isTraining &&
        llvm::all_of(readers, [&](Operation *reader) { return addedReads(producer, reader) <= 0; }))
      return true;
    if (readers.size() > 1 && !(isForGpu && savesTraffic(producer, readers)))
      return false;
    auto isDelayed = [&](Operation *reader) { return hasLayerBetween(producer, reader); };
    return !isTraining || llvm::none_of(readers, isDelayed);
  }

  /// Moves `producer` into all its readers, or into none.
  bool dissolve(nn::MapOp producer, PatternRewriter &rewriter) const {
    auto canAbsorb = [&](Operation *reader) {
      return isMap(reader) && computesInFloat(nn::getCall(reader)) &&
             domainOf(reader->getOperands()).product() == sizesOf(producer).product();
    };
    if (!isMap(producer) || !survivesAsFloat(producer) ||
        !llvm::all_of(producer->getUsers(), canAbsorb))
      return false;
    auto readers =
        llvm::SetVector<Operation *>(llvm::from_range, producer->getUsers()).takeVector();
    if (!isWorthwhile(producer, readers))
      return false;
    auto mergers = llvm::map_to_vector<1>(
        readers, [&](Operation *reader) { return Merger(reader, producer); });
    if (!llvm::all_of(mergers, [](const Merger &merger) { return merger.isValid(); }))
      return false;
    for (const Merger &merger : mergers)
      merger.commit(rewriter);
    rewriter.eraseOp(producer);
    return true;
  }

  bool isTraining, isForGpu;
};

struct FuseElementwisePass : impl::FuseElementwisePassBase<FuseElementwisePass> {
  using FuseElementwisePassBase::FuseElementwisePassBase;

  void runOnOperation() override {
    mlir::RewritePatternSet patterns(&getContext());
    patterns.add<FuseMaps>(&getContext(), hasPause(getOperation()), backend == Backend::Cuda);
    if (hasPause(getOperation()))
      patterns.add(sumOfMap);
    applyPatterns(getOperation(), std::move(patterns));
  }
};

} // namespace
} // namespace nncc
