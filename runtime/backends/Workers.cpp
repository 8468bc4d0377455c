#include "runtime/backends/Workers.h"

#include <utility>

namespace nncc {

static thread_local int currentWorkers = 1;

WorkerScope::WorkerScope(int workers) : savedWorkers(std::exchange(currentWorkers, workers)) {}

WorkerScope::~WorkerScope() { currentWorkers = savedWorkers; }

int workerCount() { return currentWorkers; }

} // namespace nncc
