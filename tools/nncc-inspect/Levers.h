#pragma once

#include "runtime/loader/Plan.h"

/// What would make a plan smaller, as far as the plan alone can tell.
namespace nncc {

/// A constant, under the name of the first step that reads it.
struct Weight {
  std::string reader, storage;
  int64_t bytes;
};
/// The largest first.
std::vector<Weight> listWeights(const Plan &plan);

/// What a run would need with one size at half its most, and the steps and bands as they are.
struct SizeEffect {
  std::string name;
  int64_t least, most;
  /// The option that would halve it.
  std::string option;
  /// Of the live bytes at the peak, and of the caller's buffers.
  int64_t savedLive, savedBuffers;
};
std::vector<SizeEffect> findSizeEffects(const Plan &plan, const Entry &entry);

struct Advice {
  std::string option, effect;
  /// The most that it could save.
  int64_t bytes;
  /// Otherwise it is in the weights.
  bool isInArena = true;
};
/// Those for the arena first, and then by what they could save.
std::vector<Advice> advise(const Plan &plan);

} // namespace nncc
