#include "dialects/nn/Builder.h"
#include "passes/Passes.h"

namespace nncc {

#define GEN_PASS_DEF_READINPIECESPASS
#include "passes/Passes.h.inc"

static bool canReadInPieces(Operation *reader, nn::ConcatOp concat) {
  auto sum = dyn_cast<nn::MapSumOp>(reader);
  const Sizes whole = sizesOf(concat);
  return (sum ? !llvm::is_contained(sum.getAxes(), int64_t(concat.getAxis()))
              : isa<nn::MapOp>(reader)) &&
         !reader->hasAttr("pieces") &&
         llvm::count(reader->getOperands(), concat.getResult()) == 1 &&
         llvm::all_of(reader->getOperands(), [&](Value input) {
           return nn::broadcastSizes(whole, sizesOf(input)) == whole;
         });
}

static void collectPieces(nn::ConcatOp concat, SmallVector<Value> &pieces) {
  for (Value input : concat.getInputs()) {
    if (auto inner = input.getDefiningOp<nn::ConcatOp>();
        inner && inner.getAxis() == concat.getAxis())
      collectPieces(inner, pieces);
    else
      pieces.push_back(input);
  }
}

static void readInPieces(Operation *reader, nn::ConcatOp concat, ArrayRef<Value> pieces) {
  // The joined input becomes the program's first.
  SmallVector<Value> operands = reader->getOperands();
  int joined = llvm::find(operands, concat.getResult()) - operands.begin();
  Program program = reader->getAttrOfType<nn::ProgramAttr>("program").getValue();
  for (Program::Instruction &instruction : program.instructions)
    for (Program::Argument &argument : instruction.arguments)
      if (argument.kind == Program::Argument::Input && argument.index <= joined)
        argument.index = argument.index == joined ? 0 : argument.index + 1;
  operands.erase(operands.begin() + joined);
  operands.insert(operands.begin(), pieces.begin(), pieces.end());

  mlir::Builder attributes(reader);
  reader->setOperands(operands);
  reader->setAttr("program", nn::ProgramAttr::get(reader->getContext(), program));
  reader->setAttr("pieces", attributes.getI64IntegerAttr(pieces.size()));
  reader->setAttr("piece_axis", concat.getAxisAttr());
}

/// Narrow pieces are faster to copy once than to gather for each reader.
static bool hasLongRuns(nn::ConcatOp concat) {
  constexpr int64_t shortest = 8, fewestElements = 1 << 12;
  return typeOf(concat) == ElementType::F32 && concat.getInputs().size() > 1 &&
         plannedElementsOf(concat) >= fewestElements &&
         llvm::all_of(concat.getInputs(), [&](Value piece) {
           const Size size = nn::extentAlong(piece, concat.getAxis());
           return size.isFixed() && size.fixed() >= shortest;
         });
}

namespace {
struct ReadInPiecesPass : impl::ReadInPiecesPassBase<ReadInPiecesPass> {
  void runOnOperation() override {
    // From the last, which may be all that keeps an earlier one.
    auto concatenations = llvm::to_vector(getOperation().getOps<nn::ConcatOp>());
    for (nn::ConcatOp concat : llvm::reverse(concatenations)) {
      SmallVector<Operation *> readers(concat->getUsers());
      if (!hasLongRuns(concat) || !llvm::all_of(readers, [&](Operation *reader) {
            return canReadInPieces(reader, concat);
          }))
        continue;
      SmallVector<Value> pieces;
      collectPieces(concat, pieces);
      for (Operation *reader : readers)
        readInPieces(reader, concat, pieces);
      concat.erase();
    }
  }
};
} // namespace

} // namespace nncc
