#include "compiler/io/Progress.h"

#include "runtime/core/Error.h"

#include <condition_variable>
#include <cstdio>
#include <thread>
#include <unistd.h>
#include <utility>
#include <vector>

namespace nncc::io {

using namespace std::chrono_literals;

class Progress::Display {
public:
  static Display &get() {
    static Display display;
    return display;
  }

  void enter(const Progress &stage) {
    if (!usesLines && !isTerminal)
      return;
    // A stage may go on for long with no call that could draw.
    if (!ticker.joinable())
      ticker = std::jthread([this](const std::stop_token &stop) { tick(stop); });
    const std::lock_guard lock(mutex);
    stages.push_back(&stage);
    if (stage.total > 0)
      redraw();
  }

  void update() {
    const std::lock_guard lock(mutex);
    redraw();
  }

  void leave(const Progress &stage) {
    const std::lock_guard lock(mutex);
    std::erase(stages, &stage);
    if (stages.empty() || stage.total > 0)
      erase();
  }

  void print(const std::string &message) {
    const std::lock_guard lock(mutex);
    erase();
    std::fputs(message.c_str(), stderr);
  }

  bool usesLines = false;

private:
  using Clock = std::chrono::steady_clock;

  void tick(const std::stop_token &stop) {
    std::unique_lock lock(mutex);
    std::condition_variable_any sleeper;
    auto isStopped = [&] { return stop.stop_requested(); };
    for (auto pause = 1000ms; !sleeper.wait_for(lock, stop, pause, isStopped);
         pause = usesLines ? 5000ms : 250ms) {
      if (usesLines && !stages.empty())
        std::fputs(text("progress: {}\n", status()).c_str(), stderr);
      redraw();
    }
  }

  std::string status() const {
    return text("{} ({} s)", stages.back()->describe(), (Clock::now() - start) / 1s);
  }

  void redraw() {
    if (usesLines || stages.empty())
      return;
    std::fputs(text("\r{}\x1b[K", status()).c_str(), stderr);
    isDrawn = true;
  }

  void erase() {
    if (std::exchange(isDrawn, false))
      std::fputs("\r\x1b[K", stderr);
  }

  const bool isTerminal = isatty(STDERR_FILENO);
  const Clock::time_point start = Clock::now();
  std::mutex mutex;
  std::vector<const Progress *> stages;
  bool isDrawn = false;
  std::jthread ticker;
};

Progress::Progress(std::string label, int64_t total) : label(std::move(label)), total(total) {
  Display::get().enter(*this);
}

Progress::~Progress() { Display::get().leave(*this); }

void Progress::advance() {
  if (++done == total)
    Display::get().update();
}

std::string Progress::describe() const {
  if (total == 0)
    return label;
  constexpr int64_t width = 30;
  const int64_t count = done;
  return text("{} [{:<{}}] {}/{}", label, std::string(width * count / total, '#'), width, count,
              total);
}

void Progress::useLines() { Display::get().usesLines = true; }

void Progress::print(const std::string &message) { Display::get().print(message); }

} // namespace nncc::io
