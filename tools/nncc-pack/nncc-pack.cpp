// Solves a buffer-assignment problem saved as CSV, with the search that the compiler uses.

#include "passes/memory/search/Checker.h"
#include "passes/memory/search/Packing.h"
#include "tools/common/Tool.h"
#include "tools/nncc-pack/ProblemFile.h"

#include <charconv>
#include <iostream>

using namespace nncc;
using namespace nncc::memory;

/// Five times the compiler's budget: here the packing is all that the user is waiting for.
static constexpr int64_t defaultMaxSteps = 5 * PackingOptions().maxSteps;

/// CLI11's own conversion reads 010 as octal, and clamps what overflows.
static int64_t parseCount(const std::string &option, const std::string &word) {
  const char *end = word.data() + word.size();
  int64_t value = 0;
  auto [stop, error] = std::from_chars(word.data(), end, value);
  if (error != std::errc() || stop != end || value < 0)
    throw CLI::ValidationError(option, text("expected a whole number, 0 or more, got '{}'", word));
  return value;
}

static Packing solve(std::span<const Buffer> buffers, const PackingOptions &options) {
  Packing packing = pack(buffers, options);
  if (std::optional<std::string> fault = findPackingFault(buffers, packing))
    fail("the packing is wrong, which is a bug in nncc-pack: {}", *fault);
  if (options.capacity && packing.bytes > *options.capacity) {
    int64_t bound = liveBound(buffers);
    fail("capacity {} was not met: the least reached is {} bytes, and {} are live at once{}",
         *options.capacity, packing.bytes, bound,
         bound > *options.capacity ? "" : " (a larger --max-steps may help)");
  }
  return packing;
}

static void run(const std::string &input, const std::string &output,
                const PackingOptions &options) {
  ProblemFile problem(input);
  Packing packing;
  try {
    packing = solve(problem.buffers(), options);
  } catch (const Error &error) {
    fail("{}: {}", input, error.what());
  }
  problem.writeSolved(output, packing);
  // Not on standard output, which may be where the table went.
  std::cerr << text("packed {} buffers into {} bytes (live bound {})\n", problem.buffers().size(),
                    packing.bytes, liveBound(problem.buffers()));
}

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): only if options clash.
  std::string input, output;
  PackingOptions options{.capacity = std::nullopt, .maxSteps = defaultMaxSteps};

  CLI::App app("Gives each buffer an offset, so that no two live at the same time overlap.",
               "nncc-pack");
  auto addCount = [&](const std::string &name, auto &value, const std::string &help) {
    return app.add_option_function<std::string>(
        name, [name, &value](const std::string &word) { value = parseCount(name, word); }, help);
  };
  app.add_option("PROBLEM", input, "CSV with columns lower, upper, size; live over [lower, upper)")
      ->required();
  app.add_option("-o,--output", output, "The same table with an offset column")->required();
  addCount("--capacity", options.capacity, "Fit in this many bytes; default: as few as possible")
      ->type_name("BYTES");
  addCount("--max-steps", options.maxSteps, text("Search budget; default: {}", defaultMaxSteps))
      ->type_name("N");
  addExamples(app, {"nncc-pack problem.csv -o solved.csv --capacity 1048576"});
  return runTool(app, argc, argv, [&] {
    run(input, output, options);
    return 0;
  });
}
