#pragma once

#include "runtime/core/Error.h"

#include <cstdio>
#include <unistd.h>

namespace nncc::io {

/// A progress bar on standard error, if that is a terminal. It leaves nothing behind.
class Progress {
public:
  Progress(std::string label, int64_t total) : label(std::move(label)), total(total) { draw(); }
  Progress(const Progress &) = delete;
  Progress &operator=(const Progress &) = delete;
  ~Progress() {
    if (isVisible)
      std::fputs("\r\x1b[K", stderr);
  }

  void advance() {
    constexpr int64_t redraws = 200;
    if (++done % (total / redraws + 1) == 0)
      draw();
  }

private:
  void draw() const {
    constexpr int64_t width = 30;
    std::string filled(width * done / std::max<int64_t>(total, 1), '#');
    if (isVisible)
      std::fputs(text("\r{} [{:<{}}] {}/{}", label, filled, width, done, total).c_str(), stderr);
  }

  std::string label;
  int64_t total, done = 0;
  bool isVisible = isatty(STDERR_FILENO);
};

} // namespace nncc::io
