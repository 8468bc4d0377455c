/* Runs a plan through the C API in exactly the arena that it asks for.
 *
 *   nncc-embedder PLAN OUTPUTS.raw INPUT.raw...
 *
 * Every buffer ends at a page that cannot be touched, or in a second round begins at one, and is
 * filled with NaN patterns before each run. Prints the arena and extra sizes. */

#define _DEFAULT_SOURCE
#include <nncc/runtime.h>

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <xmmintrin.h>

enum { page = 4096, max_tensors = 32, runs = 20 };

static nncc_error error;

static void expect(int condition, const char *what) {
  if (condition)
    return;
  fprintf(stderr, "failed: %s (%s)\n", what, error.message);
  exit(1);
}

static void *guarded(size_t bytes, int flush_with_end) {
  size_t rounded = (bytes + page - 1) / page * page;
  char *start = mmap(NULL, page + rounded + page, PROT_NONE, MAP_PRIVATE | MAP_ANONYMOUS, -1, 0);
  expect(start != MAP_FAILED && mprotect(start + page, rounded, PROT_READ | PROT_WRITE) == 0,
         "map memory");
  return start + page + (flush_with_end ? rounded - bytes : 0);
}

static size_t heap_bytes(void) {
  struct mallinfo2 heap = mallinfo2();
  return heap.uordblks + heap.hblkhd;
}

static void bind_inputs(const nncc_plan *plan, nncc_instance *instance, char **paths,
                        int flush_with_end) {
  for (size_t i = 0; i < nncc_plan_input_count(plan, 0); ++i) {
    size_t bytes = nncc_plan_input(plan, 0, i)->bytes;
    void *data = guarded(bytes, flush_with_end);
    FILE *file = fopen(paths[i], "rb");
    expect(file && fread(data, 1, bytes, file) == bytes && fclose(file) == 0, "read an input");
    expect(nncc_instance_bind_input(instance, 0, i, data, bytes, &error) == NNCC_OK,
           "bind an input");
  }
}

static void run_guarded(const nncc_plan *plan, nncc_requirements needs, char **argv,
                        int flush_with_end) {
  nncc_instance *instance = NULL;
  nncc_instance_options options = {guarded(needs.arena_bytes, flush_with_end), needs.arena_bytes,
                                   guarded(needs.extra_bytes, flush_with_end), needs.extra_bytes,
                                   0};
  if (needs.arena_bytes > 0)
    expect(nncc_instance_create(plan, options.arena, needs.arena_bytes - 1, &instance, &error) ==
                   NNCC_INVALID_ARGUMENT &&
               !instance && strstr(error.message, "arena"),
           "refuse one byte less");
  expect(nncc_instance_create_with(plan, &options, &instance, &error) == NNCC_OK,
         "create an instance");
  expect(nncc_instance_run(instance, 0, &error) == NNCC_INVALID_ARGUMENT, "refuse to run unbound");

  bind_inputs(plan, instance, argv + 3, flush_with_end);
  void *outputs[max_tensors];
  size_t output_count = nncc_plan_output_count(plan, 0);
  expect(output_count <= max_tensors, "have few outputs");
  for (size_t i = 0; i < output_count; ++i) {
    size_t bytes = nncc_plan_output(plan, 0, i)->bytes;
    outputs[i] = guarded(bytes, flush_with_end);
    expect(nncc_instance_bind_output(instance, 0, i, outputs[i], bytes, &error) == NNCC_OK,
           "bind an output");
  }

  /* Run with glibc.malloc.tcache_count=0, or the allocator's own caches look like growth. */
  size_t settled_heap = 0;
  for (int run = 0; run < runs; ++run) {
    memset(options.arena, 0xFF, needs.arena_bytes);
    for (size_t i = 0; i < output_count; ++i)
      memset(outputs[i], 0xFF, nncc_plan_output(plan, 0, i)->bytes);
    unsigned mode = _mm_getcsr();
    expect(nncc_instance_run(instance, 0, &error) == NNCC_OK, "run");
    expect(_mm_getcsr() == mode, "leave the floating-point mode alone");
    if (run <= runs / 2 && heap_bytes() > settled_heap)
      settled_heap = heap_bytes();
  }
  expect(heap_bytes() <= settled_heap, "keep the heap from growing");

  FILE *file = fopen(argv[2], flush_with_end ? "ab" : "wb");
  for (size_t i = 0; file && i < output_count; ++i)
    fwrite(outputs[i], 1, nncc_plan_output(plan, 0, i)->bytes, file);
  expect(file && fclose(file) == 0, "write the outputs");
  nncc_instance_destroy(instance);
}

int main(int argc, char **argv) {
  nncc_plan *plan = NULL;
  nncc_requirements needs;
  expect(argc >= 3 && nncc_plan_open(argv[1], &plan, &error) == NNCC_OK, "open the plan");
  expect((size_t)argc == 3 + nncc_plan_input_count(plan, 0), "have a file for each input");
  expect(nncc_plan_requirements(plan, 0, &needs, &error) == NNCC_OK, "ask for the requirements");
  run_guarded(plan, needs, argv, 0);
  run_guarded(plan, needs, argv, 1);
  printf("%zu %zu\n", needs.arena_bytes, needs.extra_bytes);
  nncc_plan_close(plan);
  return 0;
}
