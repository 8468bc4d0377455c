#pragma once

#include "dialects/nn/Dialect.h"

namespace nncc::nn {

/// How a function's runs lengthen its state. It holds for both dialects.
struct Growth {
  static std::optional<Growth> of(Operation *function);
  void attachTo(Operation *function) const;

  /// The state's length when the function starts. In slices it is never more than leaves room for
  /// `fresh`, and this formula says so, which keeps the planned sizes within the context.
  Size past() const {
    return fresh ? min(Size::of(held), context() - Size::of(*fresh)) : Size::of(held);
  }

  // These are for a function that runs in slices.
  int64_t context() const { return held.most + 1; }
  /// How many of a slice's last tokens have outputs.
  Symbol kept() const { return {"kept_in_slice", 0, fresh->most}; }
  /// What the caller sees in place of `fresh` and `kept`.
  Symbol tokens() const { return {fresh->name, 1, context()}; }
  Symbol wanted() const { return {"kept_tokens", 1, context()}; }

  Symbol held;
  /// The tokens in a slice, if the runtime cuts a run into those.
  std::optional<Symbol> fresh = {};
  /// The length when the function ends.
  Size next = 0;
  /// Whether it changes nothing that the state already holds.
  bool appends = true;
};

} // namespace nncc::nn
