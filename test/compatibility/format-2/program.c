/* Usage: program FLOAT_PLAN ... It calls every function that release 1.1 added, on the files
 * beside that plan. */

#include <nncc/runtime.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

enum { WORDS = 70 };

static nncc_error error;
static const char *neighbour;

static void expect(int condition, int line) {
  if (!condition) {
    fprintf(stderr, "line %d failed: %s\n", line, error.message);
    exit(1);
  }
}
#define EXPECT(condition) expect(condition, __LINE__)
#define CALL(function, ...) EXPECT(function(__VA_ARGS__, &error) == NNCC_OK)

static const char *path_of(const char *name) {
  static char path[4096];
  snprintf(path, sizeof path, "%.*s/%s", (int)(strrchr(neighbour, '/') - neighbour), neighbour, name);
  return path;
}

static size_t read_file(const char *name, void *data, size_t room) {
  FILE *file = fopen(path_of(name), "rb");
  EXPECT(file != NULL);
  size_t bytes = fread(data, 1, room, file);
  fclose(file);
  return bytes;
}

static void describe(void) {
  nncc_plan *plan;
  CALL(nncc_plan_open, path_of("control.plan"), &plan);
  const nncc_size_info *rows = nncc_plan_input_sizes(plan, 0, 0);
  EXPECT(rows[0].least == 1 && rows[0].most == 9 && strcmp(rows[0].formula, "n") == 0);
  EXPECT(rows[1].formula == NULL && nncc_plan_output_sizes(plan, 0, 1)[1].depends_on_data);
  const nncc_property *labels = nncc_plan_metadata(plan, 0);
  EXPECT(nncc_plan_metadata_count(plan) == 2 && nncc_plan_metadata(plan, 2) == NULL);
  EXPECT(strcmp(labels->key, "labels") == 0 && strcmp(labels->value, "cat\ndog") == 0);
  EXPECT(labels->value_bytes == 7);
  nncc_plan_close(plan);
}

static void decode(void) {
  static char saved[1 << 16], again[1 << 16];
  static float expected[WORDS], logits[2 * WORDS];
  int64_t tokens[3], sizes[3];
  size_t saved_bytes = read_file("decoder.state", saved, sizeof saved), bytes;
  read_file("decoder-next.int64", tokens, sizeof tokens);
  read_file("decoder-next.float32", expected, sizeof expected);

  nncc_plan *plan;
  nncc_instance *instance;
  CALL(nncc_plan_open, path_of("decoder.plan"), &plan);
  CALL(nncc_plan_tune, plan);
  EXPECT(nncc_plan_state_capacity(plan) == 16 && nncc_plan_variable(plan, 0)->role == NNCC_ROLE_STATE);
  CALL(nncc_instance_create, plan, NULL, 0, &instance);
  CALL(nncc_instance_restore_state, instance, saved, saved_bytes);
  EXPECT(nncc_instance_state_length(instance) == 9);

  const nncc_input_shape shape = {"input_ids", 2, (const int64_t[]){1, 3}};
  CALL(nncc_instance_keep_outputs, instance, 2);
  CALL(nncc_instance_set_shapes, instance, 0, &shape, 1);
  CALL(nncc_instance_output_shape, instance, 0, 0, sizes);
  EXPECT(sizes[1] == 2 && sizes[2] == WORDS);
  CALL(nncc_instance_bind_input, instance, 0, 0, tokens, sizeof tokens);
  CALL(nncc_instance_bind_output, instance, 0, 0, logits, sizeof logits);
  nncc_instance_cancel(instance);
  CALL(nncc_instance_run, instance, 0);
  for (int word = 0; word < WORDS; ++word)
    EXPECT(logits[WORDS + word] - expected[word] < 1e-4 && expected[word] - logits[WORDS + word] < 1e-4);
  CALL(nncc_instance_run, instance, 0);
  EXPECT(nncc_instance_run(instance, 0, &error) == NNCC_CONTEXT_FULL);

  CALL(nncc_instance_rewind_state, instance, 9);
  CALL(nncc_instance_saved_state_bytes, instance, &bytes);
  EXPECT(bytes <= sizeof again);
  CALL(nncc_instance_save_state, instance, again, bytes);
  CALL(nncc_instance_reset_state, instance);
  EXPECT(nncc_instance_state_length(instance) == 0);
  CALL(nncc_instance_restore_state, instance, again, bytes);
  EXPECT(nncc_instance_state_length(instance) == 9);
  nncc_instance_destroy(instance);
  nncc_plan_close(plan);
}

int main(int argc, char **argv) {
  EXPECT(argc > 1);
  neighbour = argv[1];
  describe();
  decode();
  puts("passed");
  return 0;
}
