#pragma once

#include "runtime/core/Layout.h"

namespace nncc {

/// Throws unless the pieces have one type, and differ in size only along the first one's `axis`.
Shape joinedShape(std::span<const Layout> pieces, size_t axis);

} // namespace nncc
