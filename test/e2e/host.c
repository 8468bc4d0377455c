// Stands for an application with threads and children of its own. It runs a plan in some situation,
// and prints a hash of all that the plan computed.

#define _GNU_SOURCE

#include "nncc/runtime.h"

#include <dlfcn.h>
#include <errno.h>
#include <pthread.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/wait.h>
#include <unistd.h>

static int threadsLeft = 1000;
static nncc_error error;

// Stands in for a limit on processes, which would not hold for root.
// NOLINTNEXTLINE(readability-identifier-naming,
// readability-inconsistent-declaration-parameter-name)
int pthread_create(pthread_t *thread, const pthread_attr_t *attributes, void *(*body)(void *),
                   void *argument) {
  int (*create)(pthread_t *, const pthread_attr_t *, void *(*)(void *), void *) = NULL;
  *(void **)&create = dlsym(RTLD_NEXT, "pthread_create");
  return threadsLeft-- > 0 ? create(thread, attributes, body, argument) : EAGAIN;
}

static void check(nncc_status status) {
  if (status != NNCC_OK) {
    fprintf(stderr, "%s\n", error.message);
    exit(1);
  }
}

static nncc_instance *instantiate(const nncc_plan *plan) {
  nncc_instance *instance = NULL;
  check(nncc_instance_create(plan, NULL, 0, &instance, &error));
  return instance;
}

static uint64_t mix(uint64_t hash, const unsigned char *bytes, size_t count) {
  for (size_t i = 0; i < count; ++i)
    hash = hash * 1099511628211u + bytes[i];
  return hash;
}

/// Runs every entry point in turn, starting with `init` if there is one.
static uint64_t runAll(const nncc_plan *plan, nncc_instance *instance) {
  enum { mostBuffers = 16 };
  float *buffers[mostBuffers] = {0};
  size_t used = 0, init = 0;
  uint64_t hash = 0;
  const nncc_tensor_info *tensor = NULL;
  if (nncc_plan_find_entry(plan, "init", &init, NULL) == NNCC_OK)
    check(nncc_instance_run(instance, init, &error));
  for (size_t entry = 0; entry < nncc_plan_entry_count(plan); ++entry) {
    for (size_t i = 0; (tensor = nncc_plan_input(plan, entry, i)); ++i) {
      float *values = buffers[used++] = malloc(tensor->bytes);
      for (size_t n = 0; n < tensor->bytes / sizeof(float); ++n)
        values[n] = (float)(n % 23) / 11 - 1;
      check(nncc_instance_bind_input(instance, entry, i, values, tensor->bytes, &error));
    }
    const size_t firstOutput = used;
    for (size_t i = 0; (tensor = nncc_plan_output(plan, entry, i)); ++i) {
      float *values = buffers[used++] = malloc(tensor->bytes);
      check(nncc_instance_bind_output(instance, entry, i, values, tensor->bytes, &error));
    }
    check(nncc_instance_run(instance, entry, &error));
    for (size_t i = 0; (tensor = nncc_plan_output(plan, entry, i)); ++i)
      hash = mix(hash, (const unsigned char *)buffers[firstOutput + i], tensor->bytes);
  }
  while (used > 0)
    free(buffers[--used]);
  return hash;
}

static void report(const nncc_plan *plan, nncc_instance *instance) {
  printf("%llx\n", (unsigned long long)runAll(plan, instance));
  fflush(stdout);
}

static void reportAndDestroy(const nncc_plan *plan, nncc_instance *instance) {
  report(plan, instance);
  nncc_instance_destroy(instance);
}

int main(int argc, char **argv) {
  if (argc != 3)
    return 2;
  const char *situation = argv[2];
  nncc_plan *plan = NULL;
  check(nncc_plan_open(argv[1], &plan, &error));
  if (strcmp(situation, "no-threads") == 0)
    threadsLeft = 0;
  if (strcmp(situation, "one-thread") == 0)
    threadsLeft = 1;
  if (strcmp(situation, "openmp") == 0) {
#pragma omp parallel num_threads(3)
    reportAndDestroy(plan, instantiate(plan));
  }
  nncc_instance *instance = instantiate(plan);
  int status = 0;
  if (strcmp(situation, "fork") == 0) {
    report(plan, instance);
    if (fork() == 0)
      reportAndDestroy(plan, instantiate(plan));
    else
      wait(&status);
  }
  reportAndDestroy(plan, instance);
  nncc_plan_close(plan);
  return status != 0;
}
