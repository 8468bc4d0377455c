// Runs a call on every backend and compares it with the reference kernel.

#pragma once

#include "runtime/backends/Backend.h"
#include "runtime/core/Program.h"

#include <gtest/gtest.h>

#include <functional>

namespace nncc::test {

using enum ElementType;
using Attributes = decltype(Call::attributes);

inline Layout plain(const Shape &shape, ElementType type = F32) {
  return Layout::rowMajor(type, shape);
}
inline Layout image(const Shape &shape, ElementType type = F32) {
  return Layout::dense(type, shape, channelsLastOrder(shape.size()));
}
inline Attribute ints(Shape values) { return {std::move(values), {}}; }
inline Attribute reals(std::vector<float> values) { return {{}, std::move(values)}; }
inline Attribute function(Function value) { return ints({static_cast<int64_t>(value)}); }

struct Case {
  std::string kernel;
  std::vector<Layout> inputs;
  Attributes attributes = {};
  /// Its type is the result's, if the kernel leaves that open. Its order is the result's.
  std::optional<Layout> like = {};
  /// Fills the inputs. By default floats lie in [-2, 2] and integers in [0, 3].
  std::function<double(size_t input, int64_t position)> value = {};
  bool constantWeight = true;
};

/// `more`, and the attributes of a window that is the same along each of `rank` axes.
Attributes window(size_t rank, int64_t stride, int64_t dilation, int64_t before, int64_t after,
                  Attributes more);

inline Target host(int workers = 1) { return {Backend::Cpu, hostIsa(), workers}; }

Call completeCall(const Case &test);

/// Runs the case, writing over input `overwritten` if that is given. Returns all results' values.
std::vector<double> run(const Target &target, const Case &test,
                        std::optional<size_t> overwritten = {});

/// `steps` is an absolute allowance, for results that are rounded to integers.
void expectClose(const std::vector<double> &actual, const std::vector<double> &expected,
                 double tolerance, double steps = 0);

/// Compares the cpu backend with the reference on one and three threads, and in place too. With
/// `NNCC_TEST_CUDA` set, it compares the cuda backend instead.
void check(const Case &test, double tolerance = 1e-4, double steps = 0);

} // namespace nncc::test
