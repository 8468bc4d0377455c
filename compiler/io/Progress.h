#pragma once

#include <atomic>
#include <cstdint>
#include <string>

namespace nncc::io {

/// A stage of a long job, while it lives. If standard error is a terminal, one line there shows the
/// innermost stage and the time so far, and is gone afterwards. Only one thread may make these.
class Progress {
public:
  /// With a `total` it is a bar, which shows at once. Others show once the job has taken a while.
  explicit Progress(std::string label, int64_t total = 0);
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress();

  void advance();

  /// From now on prints a line every few seconds instead, wherever standard error goes.
  static void useLines();
  /// Writes other text to standard error, without mixing the two.
  static void print(const std::string &message);

private:
  class Display;
  std::string describe() const;

  std::string label;
  int64_t total;
  std::atomic<int64_t> done = 0;
};

} // namespace nncc::io
