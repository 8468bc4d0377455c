/* Reads a digit with a plan that is part of the program, in an arena that is too. */

#include "digits.h"

#include <nncc/runtime.h>
#include <stdio.h>

static _Alignas(NNCC_ALIGNMENT) char arena[DIGITS_ARENA_BYTES];

static const char drawing[] = "   ##   "
                              "  ####  "
                              "  #  ## "
                              "  #   # "
                              "  #   # "
                              "  #  ## "
                              "  ####  "
                              "   ##   ";

int main(void) {
  float pixels[64], scores[10];
  for (int i = 0; i < 64; ++i)
    pixels[i] = drawing[i] == '#';

  nncc_plan *plan = NULL;
  nncc_instance *instance = NULL;
  nncc_error error;
  int failed = nncc_plan_open_memory(digits_plan, DIGITS_PLAN_BYTES, &plan, &error) ||
               nncc_instance_create(plan, arena, sizeof arena, &instance, &error) ||
               nncc_instance_bind_input(instance, 0, 0, pixels, sizeof pixels, &error) ||
               nncc_instance_bind_output(instance, 0, 0, scores, sizeof scores, &error) ||
               nncc_instance_run(instance, 0, &error);
  nncc_instance_destroy(instance);
  nncc_plan_close(plan);
  if (failed) {
    fprintf(stderr, "error: %s\n", error.message);
    return 1;
  }

  int best = 0;
  for (int digit = 1; digit < 10; ++digit)
    if (scores[digit] > scores[best])
      best = digit;
  printf("It is a %d, found in an arena of %zu bytes\n", best, sizeof arena);
  return 0;
}
