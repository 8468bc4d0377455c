#include "dialects/nn/Constants.h"
#include "passes/Passes.h"
#include "runtime/kernels/Map.h"

namespace nncc {

#define GEN_PASS_DEF_FUSEELEMENTWISEPASS
#include "passes/Passes.h.inc"

namespace {

/// Builds one program from a map and, optionally, a map that feeds it.
class Merger {
public:
  explicit Merger(nn::MapOp consumer, nn::MapOp producer = {}) {
    if (producer)
      known[producer] = append(producer);
    append(consumer);
  }

  /// Whether the result may stand for `consumer`.
  bool isValidFor(nn::MapOp consumer) const {
    Call call{"map", {}, {rowMajorLayout(consumer)}, {{"program", program.encode()}}};
    Shape shape;
    for (Value input : inputs) {
      call.inputs.push_back(rowMajorLayout(input));
      shape = broadcastShapes(shape, shapeOf(input));
    }
    return !inputs.empty() && shape == shapeOf(consumer) && computesInFloat(call) &&
           inputs.size() + program.instructions.size() + program.literals.size() <=
               Program::maxValues;
  }

  Program program;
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

  Program::Argument append(nn::MapOp op) {
    const Program &source = op.getProgram().getValue();
    SmallVector<Program::Argument> results;
    for (auto [function, arguments] : source.instructions) {
      for (Program::Argument &argument : arguments)
        argument = argument.kind == Program::Argument::Input
                       ? argumentFor(op.getInputs()[argument.index])
                   : argument.kind == Program::Argument::Result
                       ? results[argument.index]
                       : program.addLiteral(source.literals[argument.index]);
      results.push_back(program.append(function, std::move(arguments)));
    }
    return results.back();
  }

  llvm::DenseMap<Value, Program::Argument> known;
};

} // namespace

/// Whether storing the map's value and loading it again would leave it unchanged.
static bool survivesAsFloat(nn::MapOp op) {
  return computesInFloat(nn::getCall(op)) &&
         (typeOf(op) == ElementType::F32 ||
          (typeOf(op) == ElementType::Bool &&
           isComparison(op.getProgram().getValue().instructions.back().function)));
}

static LogicalResult fuseMaps(nn::MapOp op, PatternRewriter &rewriter) {
  auto adopt = [&](const Merger &merged, Location location) {
    if (!merged.isValidFor(op))
      return false;
    rewriter.modifyOpInPlace(op, [&] {
      op.setProgramAttr(nn::ProgramAttr::get(op.getContext(), merged.program));
      op.getInputsMutable().assign(merged.inputs);
      op->setLoc(location);
    });
    return true;
  };
  if (!computesInFloat(nn::getCall(op)))
    return failure();
  for (Value input : op.getInputs()) {
    auto producer = input.getDefiningOp<nn::MapOp>();
    if (producer && llvm::all_equal(input.getUsers()) && survivesAsFloat(producer) &&
        elementCount(shapeOf(input)) == elementCount(shapeOf(op)) &&
        adopt(Merger(op, producer), rewriter.getFusedLoc({producer.getLoc(), op.getLoc()}))) {
      rewriter.eraseOp(producer);
      return success();
    }
  }
  Merger alone(op);
  return success(alone.inputs.size() < op.getInputs().size() && adopt(alone, op.getLoc()));
}

namespace {
struct FuseElementwisePass : impl::FuseElementwisePassBase<FuseElementwisePass> {
  void runOnOperation() override { rewrite(getOperation(), fuseMaps); }
};
} // namespace

} // namespace nncc
