#include "test/cuda/Blocks.h"

#include "test/cuda/HostMemory.h"

#include <ucontext.h>

namespace nncc::cuda::stand_in {
namespace {

// Across a jump, GCC must not count on a register that it sees no callee change.
#ifdef __clang__
#define NOT_ANALYZED [[gnu::noinline]]
#else
#define NOT_ANALYZED [[gnu::noipa]]
#endif

constexpr int mostThreads = 256;

/// A place to come back to. Unlike `swapcontext`, going there makes no system call, and a launch
/// may go there millions of times.
using Place = void *[5];

NOT_ANALYZED void jumpTo(Place place) { __builtin_longjmp(place, 1); }

NOT_ANALYZED void switchTo(Place from, Place to) {
  if (__builtin_setjmp(from) == 0)
    jumpTo(to);
}

struct Fiber {
  std::vector<char> stack;
  Place place;
  bool isDone;
  int exchanges;
};

// `Access` lets only one thread run kernels at a time.
Fiber fibers[mostThreads];
Place scheduler;
Thread current;
Entry kernel;
void *const *arguments;
/// One exchange may begin while others have yet to read the one before.
float exchanged[2][mostThreads];

void yield() { switchTo(fibers[current.number].place, scheduler); }

float exchange(float value, int bits) {
  expect(bits > 0 && bits < 32, "a shuffle stays within its warp");
  float *slots = exchanged[fibers[current.number].exchanges++ % 2];
  slots[current.number] = value;
  yield();
  return slots[current.number ^ bits];
}

void fiberMain() {
  for (;;) {
    kernel(&current, arguments);
    fibers[current.number].isDone = true;
    yield();
  }
}

NOT_ANALYZED void resume(Fiber &fiber) {
  if (!fiber.stack.empty())
    return switchTo(scheduler, fiber.place);
  static ucontext_t start;
  getcontext(&start);
  fiber.stack.resize(1 << 17);
  start.uc_stack = {.ss_sp = fiber.stack.data(), .ss_flags = 0, .ss_size = fiber.stack.size()};
  makecontext(&start, fiberMain, 0);
  if (__builtin_setjmp(scheduler) == 0)
    setcontext(&start);
}

/// Returns whether its threads waited for each other.
bool runInTurns(int threads) {
  for (Fiber &fiber : fibers) {
    fiber.isDone = false;
    fiber.exchanges = 0;
  }
  for (int round = 0;; ++round) {
    int done = 0;
    for (int number = threads - 1; number >= 0; --number) {
      current.number = number;
      resume(fibers[number]);
      done += fibers[number].isDone;
    }
    expect(done == 0 || done == threads, "all threads of a block reach each barrier and shuffle");
    if (done > 0)
      return round > 0;
  }
}

} // namespace

void runBlocks(Entry entry, Launch size, void *const *addresses) {
  expect(size.blocks > 0 && size.threadsEach <= mostThreads, "a launch has a valid size");
  kernel = entry;
  arguments = addresses;
  current = {0, 0, yield, exchange};
  bool waits = true;
  // In an order that no kernel would rely on by accident.
  for (int block = size.blocks - 1; block >= 0; --block) {
    current.block = block;
    if (waits) {
      waits = runInTurns(size.threadsEach);
      continue;
    }
    for (int number = size.threadsEach - 1; number >= 0; --number) {
      current.number = number;
      entry(&current, addresses);
    }
  }
}

} // namespace nncc::cuda::stand_in
