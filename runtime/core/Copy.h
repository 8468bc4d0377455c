#pragma once

#include "runtime/core/Layout.h"

namespace nncc {

// Pointers are to the first element: a layout's offset is not applied.

/// Copies between two layouts of one shape and element size.
void copyElements(const void *source, Layout from, void *destination, Layout to);

/// Whether two packings of one weight put each element in the same place, however they spell that.
bool arrangeAlike(const Packing &a, const Packing &b);

/// Rearranges a weight, zeroing the padding. The shapes may differ only by axes of size 1.
void repack(ElementType type, const void *source, const Packing &from, void *destination,
            const Packing &to);

} // namespace nncc
