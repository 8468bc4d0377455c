#include "passes/memory/VerifyBands.h"

#include "runtime/core/Range.h"

#include <map>

namespace nncc {
namespace {

/// Which result each stretch of a group's scratch holds rows of.
class Scratch {
public:
  void write(Range bytes, Value holder) {
    if (bytes.size() <= 0)
      return;
    Value after = std::prev(holders.upper_bound(bytes.end))->second;
    holders.erase(holders.lower_bound(bytes.begin), holders.upper_bound(bytes.end));
    holders[bytes.begin] = holder;
    holders[bytes.end] = after;
  }

  bool holds(Range bytes, Value holder) const {
    return std::all_of(std::prev(holders.upper_bound(bytes.begin)), holders.lower_bound(bytes.end),
                       [&](const auto &stretch) { return stretch.second == holder; });
  }

private:
  /// By the first byte of each stretch.
  std::map<int64_t, Value> holders = {{0, Value()}};
};

Range bytesOf(plan::BandOp band, unsigned buffer) {
  auto [begin, end] = band.getPart(buffer).byteRange();
  return {begin, end};
}

Range scratchOf(plan::BandOp band) {
  auto offset = static_cast<int64_t>(band.getScratchOffset());
  return {offset, checkedAdd(offset, band.getScratch())};
}

Range turnsOf(plan::BandOp band) {
  auto first = static_cast<int64_t>(band.getFirstTurn());
  return {first, checkedAdd(first, band.getTurns())};
}

/// The stretch of the group's scratch that a lane uses, if any.
std::optional<Range> footprintOf(ArrayRef<plan::BandOp> lane) {
  std::optional<Range> all;
  auto include = [&](Range bytes) {
    if (bytes.size() > 0)
      all = all ? Range{std::min(all->begin, bytes.begin), std::max(all->end, bytes.end)} : bytes;
  };
  for (plan::BandOp band : lane) {
    include(scratchOf(band));
    for (auto [buffer, isInScratch] : llvm::enumerate(band.getInScratch()))
      if (isInScratch)
        include(bytesOf(band, buffer));
  }
  return all;
}

void run(plan::BandOp band, Scratch &scratch) {
  const unsigned result = band.getBuffers().size() - 1;
  auto isIntact = [&](unsigned buffer) {
    return !band.getInScratch()[buffer] ||
           scratch.holds(bytesOf(band, buffer), plan::rootOf(band.getBuffers()[buffer]));
  };
  auto requireInputs = [&] {
    require(llvm::all_of(llvm::seq(result), isIntact), "a band reads rows that are not there");
  };
  requireInputs();
  if (band.getInScratch()[result])
    scratch.write(bytesOf(band, result), band.getBuffers()[result]);
  scratch.write(scratchOf(band), Value());
  // A kernel reads and writes until it ends.
  requireInputs();
  require(isIntact(result), "a band's scratch lies in its result");
}

void replay(ArrayRef<plan::BandOp> lane) {
  int64_t turns = 0;
  for (plan::BandOp band : lane)
    turns = std::max(turns, turnsOf(band).end);
  Scratch scratch;
  for (int64_t turn = 0; turn < turns; ++turn)
    for (plan::BandOp band : lane)
      if (turnsOf(band).contains(turn))
        run(band, scratch);
}

void requireWholeResults(plan::CallOp group, ArrayRef<plan::BandOp> bands) {
  llvm::DenseMap<Value, int64_t> written;
  for (plan::BandOp band : bands)
    if (unsigned result = band.getBuffers().size() - 1; !band.getInScratch()[result])
      written[group.getOuterBuffer(band.getBuffers()[result])] +=
          checkedMul(band.getPart(result).elements(), band.getTurns());
  for (Value result : group.getResults())
    require(written.lookup(result) == plan::layoutOf(result).elements(),
            "the bands do not add up to the group's result");
}

} // namespace

void verifyBands(plan::CallOp group) {
  auto bands = llvm::to_vector(group.getBody().getOps<plan::BandOp>());
  requireWholeResults(group, bands);
  int64_t used = 0;
  ArrayRef rest = bands;
  for (uint64_t number = 0; !rest.empty(); ++number) {
    ArrayRef lane = rest.take_while([&](plan::BandOp band) { return band.getLane() == number; });
    require(!lane.empty(), "a group's lanes are out of order");
    rest = rest.drop_front(lane.size());
    if (std::optional<Range> footprint = footprintOf(lane)) {
      require(footprint->begin >= used && std::cmp_less_equal(footprint->end, group.getScratch()),
              "a lane leaves its part of the group's scratch");
      used = footprint->end;
    }
    replay(lane);
  }
}

} // namespace nncc
