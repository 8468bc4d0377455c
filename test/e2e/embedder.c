/* Runs a plan through the C API in exactly the arena that it asks for.
 *
 *   nncc-embedder PLAN OUTPUTS.raw INPUT.raw...
 *
 * Every buffer ends at a page that cannot be touched, or in a second round begins at one, and is
 * filled with NaN patterns before each run. Prints the arena and extra sizes.
 *
 * A training plan, which must have an optimizer, takes one step from its initial state. The inputs
 * are backward's, and the variables are written after the outputs of forward and backward. */

#define _DEFAULT_SOURCE
#include <nncc/runtime.h>

#include <malloc.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <sys/mman.h>
#include <xmmintrin.h>

enum { page = 4096, max_entries = 8, max_tensors = 32, runs = 20 };

static const float learning_rate = 0.25f, gradient_scale = 1;

static nncc_error error;
static nncc_plan *plan;
static nncc_instance *instance;
static void *outputs[max_entries][max_tensors];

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
  struct mallinfo heap = mallinfo();
  return (size_t)heap.uordblks + (size_t)heap.hblkhd;
}

static size_t entry_named(const char *name) {
  size_t entry = 0;
  expect(nncc_plan_find_entry(plan, name, &entry, &error) == NNCC_OK, "find an entry point");
  return entry;
}

static void bind_inputs(size_t entry, char **paths, int flush_with_end) {
  for (size_t i = 0; i < nncc_plan_input_count(plan, entry); ++i) {
    size_t bytes = nncc_plan_input(plan, entry, i)->bytes;
    void *data = guarded(bytes, flush_with_end);
    FILE *file = paths[i] ? fopen(paths[i], "rb") : NULL;
    expect(file && fread(data, 1, bytes, file) == bytes && fclose(file) == 0, "read an input");
    expect(nncc_instance_bind_input(instance, entry, i, data, bytes, &error) == NNCC_OK,
           "bind an input");
  }
}

static void bind_outputs(size_t entry, int flush_with_end) {
  expect(entry < max_entries && nncc_plan_output_count(plan, entry) <= max_tensors,
         "have few outputs");
  for (size_t i = 0; i < nncc_plan_output_count(plan, entry); ++i) {
    size_t bytes = nncc_plan_output(plan, entry, i)->bytes;
    outputs[entry][i] = guarded(bytes, flush_with_end);
    expect(nncc_instance_bind_output(instance, entry, i, outputs[entry][i], bytes, &error) ==
               NNCC_OK,
           "bind an output");
  }
}

static void run(const char *name) {
  size_t entry = entry_named(name);
  for (size_t i = 0; i < nncc_plan_output_count(plan, entry); ++i)
    memset(outputs[entry][i], 0xFF, nncc_plan_output(plan, entry, i)->bytes);
  unsigned mode = _mm_getcsr();
  expect(nncc_instance_run(instance, entry, &error) == NNCC_OK, name);
  expect(_mm_getcsr() == mode, "leave the floating-point mode alone");
}

static void write_outputs(const char *name, FILE *file) {
  size_t entry = entry_named(name);
  for (size_t i = 0; i < nncc_plan_output_count(plan, entry); ++i)
    fwrite(outputs[entry][i], 1, nncc_plan_output(plan, entry, i)->bytes, file);
}

static void expect_out_of_order(const char *name, const char *what) {
  expect(nncc_instance_run(instance, entry_named(name), &error) == NNCC_OUT_OF_ORDER &&
             strstr(error.message, name),
         what);
}

static void prepare_training(char **paths, int flush_with_end) {
  const char *others[] = {"backward", "evaluate"};
  for (size_t i = 0; i < sizeof others / sizeof *others; ++i) {
    bind_inputs(entry_named(others[i]), paths, flush_with_end);
    bind_outputs(entry_named(others[i]), flush_with_end);
  }
  size_t update = entry_named("update");
  expect(!nncc_instance_bind_input(instance, update, 0, &learning_rate, sizeof(float), &error) &&
             !nncc_instance_bind_input(instance, update, 1, &gradient_scale, sizeof(float), &error),
         "bind the optimizer's inputs");

  expect_out_of_order("forward", "refuse to run before init");
  run("init");
  expect_out_of_order("backward", "refuse backward before forward");
  run("forward");
  run("evaluate");
  expect_out_of_order("backward", "refuse backward after evaluate");
}

/* Stands for what an application does between backward and update, such as clipping. */
static void halve_gradients(void) {
  for (size_t i = 0; i < nncc_plan_variable_count(plan); ++i) {
    const nncc_variable_info *info = nncc_plan_variable(plan, i);
    void *data = NULL;
    nncc_status status = nncc_instance_mutable_variable(instance, i, &data, &error);
    expect(info->is_mutable ? status == NNCC_OK : status == NNCC_INVALID_ARGUMENT && !data,
           "give write access to just the mutable variables");
    if (info->role == NNCC_ROLE_GRADIENT)
      for (size_t element = 0; element < info->tensor.bytes / sizeof(float); ++element)
        ((float *)data)[element] /= 2;
  }
}

static void take_step(void) {
  run("init");
  run("forward");
  run("zero_grad");
  run("backward");
  expect_out_of_order("backward", "refuse a second backward");
  halve_gradients();
  run("update");
}

static void write_variables(FILE *file) {
  size_t found = 0;
  for (size_t i = 0; i < nncc_plan_variable_count(plan); ++i) {
    const nncc_tensor_info *tensor = &nncc_plan_variable(plan, i)->tensor;
    const void *data = NULL;
    expect(nncc_plan_find_variable(plan, tensor->name, &found, &error) == NNCC_OK && found == i &&
               nncc_instance_variable(instance, i, &data, &error) == NNCC_OK,
           "find a variable");
    fwrite(data, 1, tensor->bytes, file);
  }
  expect(nncc_plan_find_variable(plan, "absent", &found, &error) == NNCC_INVALID_ARGUMENT &&
             !nncc_plan_variable(plan, nncc_plan_variable_count(plan)),
         "find no other variable");
}

static void run_guarded(nncc_requirements needs, char **argv, int flush_with_end) {
  nncc_instance_options options = {guarded(needs.arena_bytes, flush_with_end),
                                   needs.arena_bytes,
                                   guarded(needs.extra_bytes, flush_with_end),
                                   needs.extra_bytes,
                                   0,
                                   NULL};
  if (needs.arena_bytes > 0)
    expect(nncc_instance_create(plan, options.arena, needs.arena_bytes - 1, &instance, &error) ==
                   NNCC_INVALID_ARGUMENT &&
               !instance && strstr(error.message, "arena"),
           "refuse one byte less");
  expect(nncc_instance_create_with(plan, &options, &instance, &error) == NNCC_OK,
         "create an instance");
  size_t forward = entry_named("forward"), backward = 0;
  expect(nncc_instance_run(instance, forward, &error) == NNCC_INVALID_ARGUMENT,
         "refuse to run unbound");

  bind_inputs(forward, argv + 3, flush_with_end);
  bind_outputs(forward, flush_with_end);
  int trains = nncc_plan_find_entry(plan, "backward", &backward, NULL) == NNCC_OK;
  if (trains)
    prepare_training(argv + 3, flush_with_end);

  /* Run with glibc.malloc.tcache_count=0, or the allocator's own caches look like growth. */
  size_t settled_heap = 0;
  for (int round = 0; round < runs; ++round) {
    memset(options.arena, 0xFF, needs.arena_bytes);
    if (trains)
      take_step();
    else
      run("forward");
    if (round <= runs / 2 && heap_bytes() > settled_heap)
      settled_heap = heap_bytes();
  }
  expect(heap_bytes() <= settled_heap, "keep the heap from growing");

  FILE *file = fopen(argv[2], flush_with_end ? "ab" : "wb");
  expect(file != NULL, "open the outputs");
  write_outputs("forward", file);
  if (trains)
    write_outputs("backward", file);
  write_variables(file);
  expect(fclose(file) == 0, "write the outputs");
  nncc_instance_destroy(instance);
}

int main(int argc, char **argv) {
  nncc_requirements needs;
  expect(argc >= 3 && nncc_plan_open(argv[1], &plan, &error) == NNCC_OK, "open the plan");
  expect(nncc_plan_requirements(plan, 0, &needs, &error) == NNCC_OK, "ask for the requirements");
  run_guarded(needs, argv, 0);
  run_guarded(needs, argv, 1);
  printf("%zu %zu\n", needs.arena_bytes, needs.extra_bytes);
  nncc_plan_close(plan);
  return 0;
}
