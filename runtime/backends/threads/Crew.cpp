// A caller offers its job to idle helpers, and starts on it at once. It withdraws the offers that
// no one has taken when the tasks run out, so it never waits for a thread that did not turn up.

#include "runtime/backends/threads/Crew.h"

#include "runtime/backends/threads/FloatMode.h"
#include "runtime/backends/threads/Limits.h"
#include "runtime/backends/threads/Waiting.h"

#include <algorithm>
#include <array>
#include <csignal>
#include <exception>
#include <mutex>
#include <pthread.h>
#include <span>
#include <utility>

namespace nncc {
namespace {

/// Longer than most gaps between two steps, and far shorter than a time slice.
constexpr std::chrono::microseconds callersPatience{100}, helpersPatience{200};
constexpr size_t cacheLine = 64;

/// The threads that this thread's jobs may use.
thread_local int threadsOnShift = 1;

class alignas(cacheLine) Job {
public:
  Job(TaskRef task, int tasks, int threads) : task(task), tasks(tasks), threads(threads) {}

  /// Each seat starts with a share of its own, so that it finds the last step's rows in its cache.
  void work(int seat) {
    const int first = tasks * (seat % threads) / threads;
    for (int i = 0; i < tasks; ++i)
      if (int number = (first + i) % tasks; claim(number))
        run(number);
  }

  /// A helper's last use of the job.
  void leave() {
    const std::atomic<uint32_t> *word = &departures;
    if (departures.fetch_add(1) & callerSleeps)
      wake(word);
  }

  void finish(uint32_t helpers) {
    // Sleeping frees this CPU for a helper that has lost its own.
    if (!spinUntil(callersPatience, [&] { return departures.load() == helpers; }))
      for (uint32_t seen = departures |= callerSleeps; seen != (helpers | callerSleeps);
           seen = departures.load())
        sleepWhile(&departures, seen);
    if (failure)
      std::rethrow_exception(failure);
  }

private:
  static constexpr uint32_t callerSleeps = 1u << 31;
  static constexpr int wordBits = 64;

  bool claim(int number) {
    std::atomic<uint64_t> &word = claimed[number / wordBits];
    const uint64_t bit = uint64_t{1} << number % wordBits;
    return !(word.load() & bit) && !(word.fetch_or(bit) & bit);
  }

  void run(int number) {
    try {
      task(number);
    } catch (...) {
      if (!hasFailed.test_and_set())
        failure = std::current_exception();
    }
  }

  const TaskRef task;
  const int tasks, threads;
  std::atomic<uint32_t> departures = 0;
  std::atomic_flag hasFailed;
  std::exception_ptr failure;
  std::array<std::atomic<uint64_t>, maxThreads / wordBits> claimed{};
};

class alignas(cacheLine) Helper {
public:
  /// Returns whether it has a thread now.
  bool start(int number) {
    seat = number;
    state = idle;
    isAsleep = 0;
    // The thread inherits this mask, so that the host's signals go to the host's threads.
    sigset_t blocked, saved;
    sigfillset(&blocked);
    for (int fault : {SIGBUS, SIGFPE, SIGILL, SIGSEGV})
      sigdelset(&blocked, fault);
    pthread_sigmask(SIG_SETMASK, &blocked, &saved);
    bool hasStarted = pthread_create(&thread, nullptr, main, this) == 0;
    pthread_sigmask(SIG_SETMASK, &saved, nullptr);
    if (std::optional<cpu_set_t> cpus = allowedCpus(); cpus && hasStarted)
      pthread_setaffinity_np(thread, sizeof *cpus, &*cpus);
    return hasStarted;
  }

  /// It must be idle.
  void stop() {
    state = dismissed;
    rouse();
    pthread_join(thread, nullptr);
  }

  /// Returns whether it was idle.
  bool offer(Job &job) {
    if (!change(idle, reinterpret_cast<State>(&job)))
      return false;
    rouse();
    return true;
  }

  /// Returns whether the offer was still open.
  bool withdraw(Job &job) { return change(reinterpret_cast<State>(&job), idle); }

private:
  /// One of these three, or the address of a job that is on offer.
  using State = uintptr_t;
  static constexpr State idle = 0, busy = 1, dismissed = 2;

  static void *main(void *helper) {
    pthread_setname_np(pthread_self(), "nncc-worker");
    FloatModeScope floatMode;
    static_cast<Helper *>(helper)->serve();
    return nullptr;
  }

  void serve() {
    for (State seen = awaitNews(); seen != dismissed; seen = awaitNews()) {
      if (seen == idle || !change(seen, busy))
        continue;
      auto *job = reinterpret_cast<Job *>(seen); // NOLINT(performance-no-int-to-ptr)
      job->work(seat);
      // In this order, the caller's next job finds it idle.
      state = idle;
      job->leave();
    }
  }

  State awaitNews() {
    if (!spinUntil(helpersPatience, [&] { return state.load() != idle; })) {
      isAsleep = 1;
      if (state.load() == idle)
        sleepWhile(&isAsleep, 1);
      isAsleep = 0;
    }
    return state.load();
  }

  bool change(State from, State to) {
    return state.load() == from && state.compare_exchange_strong(from, to);
  }

  void rouse() {
    if (isAsleep.load() && isAsleep.exchange(0))
      wake(&isAsleep);
  }

  std::atomic<State> state = idle;
  std::atomic<uint32_t> isAsleep = 0;
  int seat = 0;
  pthread_t thread{};
};

/// It has no destructor, since the host may exit while an instance runs.
class Pool {
public:
  /// Returns how many helpers there should be now. Claims add up until they fill the CPUs.
  int claim(int count) {
    static const int watchesForks = pthread_atfork(beforeFork, inParent, inChild);
    // A child would wait for threads that it does not have.
    if (watchesForks != 0)
      throw std::bad_alloc();
    int most = std::max(count, usableCpuCount() - 1);
    std::lock_guard lock(mutex);
    claimed += count;
    return std::min(claimed, most);
  }

  void release(int count) {
    std::lock_guard lock(mutex);
    claimed -= count;
    if (claimed == 0)
      std::ranges::for_each(std::span(helpers).first(size.exchange(0)), &Helper::stop);
  }

  void growTo(int wanted) {
    if (size.load() >= wanted)
      return;
    std::lock_guard lock(mutex);
    while (size < wanted && helpers[size].start(size + 1))
      ++size;
  }

  void run(int tasks, TaskRef task, int threads) {
    Job job(task, tasks, threads);
    int asked = 0, offers = 0;
    for (const int available = size.load(); asked < available && offers < threads - 1; ++asked)
      offers += helpers[asked].offer(job);
    job.work(0);
    for (Helper &helper : std::span(helpers).first(asked))
      offers -= helper.withdraw(job);
    job.finish(offers);
  }

  static Pool shared;

private:
  static void beforeFork() { shared.mutex.lock(); }
  static void inParent() { shared.mutex.unlock(); }
  static void inChild() {
    shared.size = 0;
    shared.mutex.unlock();
  }

  std::mutex mutex;
  int claimed = 0;
  std::atomic<int> size = 0;
  std::array<Helper, maxThreads - 1> helpers;
};

constinit Pool Pool::shared;

} // namespace

Crew::Crew(int threads) : threads(threads) {
  if (threads == 1)
    return;
  wantedHelpers = Pool::shared.claim(threads - 1);
  Pool::shared.growTo(wantedHelpers);
}

Crew::~Crew() {
  if (threads > 1)
    Pool::shared.release(threads - 1);
}

Crew::Shift::Shift(const Crew &crew) : savedThreads(std::exchange(threadsOnShift, crew.threads)) {
  // The helpers are gone after a fork, and creating them may have failed before.
  Pool::shared.growTo(crew.wantedHelpers);
}

Crew::Shift::~Shift() { threadsOnShift = savedThreads; }

void runTasks(int count, TaskRef task) {
  const int threads = std::min(count, threadsOnShift);
  if (threads <= 1) {
    for (int number = 0; number < count; ++number)
      task(number);
    return;
  }
  const Crew alone(1);
  Crew::Shift withinTasks(alone);
  Pool::shared.run(count, task, threads);
}

} // namespace nncc
