/* Usage: program FLOAT_PLAN TRAINING_PLAN INPUT EXPECTED. It calls every function of release 1. */

#include <nncc/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

static nncc_error error;
static float input[3 * 3 * 12 * 10], expected[3 * 5], output[3 * 5];

static void expect(int condition, int line) {
  if (!condition) {
    fprintf(stderr, "line %d failed: %s\n", line, error.message);
    exit(1);
  }
}
#define EXPECT(condition) expect(condition, __LINE__)
#define CALL(function, ...) EXPECT(function(__VA_ARGS__, &error) == NNCC_OK)

static size_t read_file(const char *path, void *data, size_t room) {
  FILE *file = fopen(path, "rb");
  EXPECT(file != NULL);
  size_t bytes = fread(data, 1, room, file);
  fclose(file);
  return bytes;
}

static void infer(const char *path) {
  static char stored[1 << 17] __attribute__((aligned(NNCC_ALIGNMENT)));
  static char arena[1 << 20] __attribute__((aligned(NNCC_ALIGNMENT)));
  nncc_plan *plan;
  CALL(nncc_plan_open_memory, stored, read_file(path, stored, sizeof stored), &plan);
  CALL(nncc_plan_verify, plan);
  EXPECT(strcmp(nncc_plan_target(plan), "cpu") == 0 && nncc_plan_batch(plan, 0) == 3);
  EXPECT(nncc_plan_entry_count(plan) == 1 && strcmp(nncc_plan_entry_name(plan, 0), "forward") == 0);
  EXPECT(nncc_plan_input_count(plan, 0) == 1 && nncc_plan_output_count(plan, 0) == 1);
  const nncc_tensor_info *data = nncc_plan_input(plan, 0, 0);
  EXPECT(data->dtype == NNCC_FLOAT32 && data->rank == 4 && data->shape[2] == 12);
  EXPECT(data->bytes == sizeof input && data->sample_bytes == sizeof input / 3);
  EXPECT(strcmp(nncc_plan_output(plan, 0, 0)->name, "logits_output") == 0);

  size_t entry = 9;
  nncc_input_shape shape = {"data", 4, data->shape};
  CALL(nncc_plan_select_entry, plan, &shape, 1, &entry);
  struct {
    nncc_requirements needs;
    int guard;
  } asked = {.guard = 7};
  CALL(nncc_plan_requirements, plan, 1, &asked.needs);
  EXPECT(asked.guard == 7 && asked.needs.threads == 1 && asked.needs.staging_bytes == 0);

  nncc_instance *instance;
  EXPECT(nncc_instance_create(plan, arena, asked.needs.arena_bytes - 1, &instance, &error) ==
         NNCC_INVALID_ARGUMENT);
  CALL(nncc_instance_create, plan, arena, asked.needs.arena_bytes, &instance);
  CALL(nncc_instance_bind_input, instance, entry, 0, input, sizeof input);
  CALL(nncc_instance_bind_output, instance, entry, 0, output, sizeof output);
  CALL(nncc_instance_record, instance, entry);
  CALL(nncc_instance_run, instance, entry);
  CALL(nncc_instance_wait, instance);
  for (int i = 0; i < 3 * 5; ++i)
    EXPECT(output[i] - expected[i] < 1e-4 && expected[i] - output[i] < 1e-4);
  nncc_instance_destroy(instance);
  nncc_plan_close(plan);
}

static size_t entry_named(const nncc_plan *plan, const char *name) {
  size_t entry;
  CALL(nncc_plan_find_entry, plan, name, &entry);
  return entry;
}

static void train(const char *path) {
  nncc_plan *plan;
  nncc_instance *instance;
  nncc_instance_options options = {.threads = 1};
  CALL(nncc_plan_open, path, &plan);
  CALL(nncc_instance_create_with, plan, &options, &instance);
  size_t forward = entry_named(plan, "forward"), backward = entry_named(plan, "backward"),
         update = entry_named(plan, "update"), bias;
  int64_t labels[] = {4, 0, 2};
  float loss, rate = 0.02f, scale = 1;
  for (size_t entry = forward; entry <= backward; ++entry) {
    CALL(nncc_instance_bind_input, instance, entry, 0, input, sizeof input);
    CALL(nncc_instance_bind_input, instance, entry, 1, labels, sizeof labels);
  }
  CALL(nncc_instance_bind_output, instance, forward, 0, output, sizeof output);
  CALL(nncc_instance_bind_output, instance, forward, 1, &loss, sizeof loss);
  CALL(nncc_instance_bind_input, instance, update, 0, &rate, sizeof rate);
  CALL(nncc_instance_bind_input, instance, update, 1, &scale, sizeof scale);
  EXPECT(nncc_instance_run(instance, forward, &error) == NNCC_OUT_OF_ORDER);
  CALL(nncc_instance_run, instance, entry_named(plan, "init"));
  for (int step = 0; step < 40; ++step) {
    CALL(nncc_instance_run, instance, forward);
    EXPECT(step > 0 || loss > 1);
    CALL(nncc_instance_run, instance, backward);
    CALL(nncc_instance_run, instance, update);
  }
  EXPECT(loss < 0.3);

  CALL(nncc_plan_find_variable, plan, "logits_bias", &bias);
  const nncc_variable_info *info = nncc_plan_variable(plan, bias);
  EXPECT(bias < nncc_plan_variable_count(plan) && info->role == NNCC_ROLE_WEIGHT &&
         info->is_mutable);
  float values[] = {1, 2, 3, 4, 5};
  const void *readable;
  void *writable;
  CALL(nncc_instance_write_variable, instance, bias, values, sizeof values);
  CALL(nncc_instance_variable, instance, bias, &readable);
  CALL(nncc_instance_mutable_variable, instance, bias, &writable);
  ((float *)writable)[0] = ((const float *)readable)[4];
  CALL(nncc_instance_read_variable, instance, bias, values, sizeof values);
  EXPECT(values[0] == 5);
  nncc_instance_destroy(instance);
  nncc_plan_close(plan);
}

int main(int argc, char **argv) {
  EXPECT(argc == 5);
  EXPECT(read_file(argv[3], input, sizeof input) == sizeof input);
  EXPECT(read_file(argv[4], expected, sizeof expected) == sizeof expected);
  infer(argv[1]);
  train(argv[2]);
  puts("passed");
  return 0;
}
