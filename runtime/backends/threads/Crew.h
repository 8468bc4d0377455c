#pragma once

namespace nncc {

/// Borrows a callable that takes a task's number.
class TaskRef {
public:
  template <typename Body>
  explicit TaskRef(const Body &body)
      : body(&body),
        call([](const void *body, int task) { (*static_cast<const Body *>(body))(task); }) {}
  void operator()(int task) const { call(body, task); }

private:
  const void *body;
  void (*call)(const void *, int);
};

/// A claim on the runtime's pool of threads, which lives for as long as any claim does.
class Crew {
public:
  /// `threads` counts the caller. If the others cannot be created, it does with fewer.
  explicit Crew(int threads);
  Crew(const Crew &) = delete;
  Crew &operator=(const Crew &) = delete;
  ~Crew();

  /// While it lives, the crew helps with this thread's `runTasks`.
  class Shift {
  public:
    explicit Shift(const Crew &crew);
    Shift(const Shift &) = delete;
    Shift &operator=(const Shift &) = delete;
    ~Shift();

  private:
    int savedThreads;
  };

  const int threads;

private:
  /// What the pool should have for this claim and those before it.
  int wantedHelpers = 0;
};

/// Runs each of at most `maxThreads` tasks once, on whichever threads get to it first, so no task
/// may wait for another. Tasks that they start in turn get no help. An exception is passed on.
void runTasks(int count, TaskRef task);

} // namespace nncc
