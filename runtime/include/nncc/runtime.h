/* The nncc runtime: runs a compiled plan inside one fixed arena.
 *
 * A function that can fail returns a status and, unless `out_error` is NULL, writes the reason to
 * that storage of the caller's. Nothing throws, prints or aborts.
 *
 * A plan has one entry point for each set of input shapes that it was compiled for, numbered from
 * 0. They share the weights and the arena. */
#ifndef NNCC_RUNTIME_H
#define NNCC_RUNTIME_H

#include <stddef.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

#define NNCC_API __attribute__((visibility("default")))

/* The alignment in bytes of an arena, an extra buffer, and a plan opened from memory. */
#define NNCC_ALIGNMENT 64

typedef struct nncc_plan nncc_plan;
typedef struct nncc_instance nncc_instance;

typedef enum nncc_status {
  NNCC_OK = 0,
  NNCC_INVALID_ARGUMENT = 1, /* A pointer, index, size or alignment is wrong. */
  NNCC_INVALID_PLAN = 2,     /* The plan cannot be read, or is damaged or too new. */
  NNCC_INVALID_DATA = 3,     /* An input holds a value that the model forbids. */
  NNCC_OUT_OF_MEMORY = 4,
  NNCC_BACKEND_FAILURE = 5
} nncc_status;

typedef struct nncc_error {
  char message[512];
} nncc_error;

typedef enum nncc_dtype {
  NNCC_FLOAT32 = 0,
  NNCC_BOOL = 1, /* One byte each. */
  NNCC_INT8 = 2,
  NNCC_UINT8 = 3,
  NNCC_INT16 = 4,
  NNCC_UINT16 = 5,
  NNCC_INT32 = 6,
  NNCC_UINT32 = 7,
  NNCC_INT64 = 8
} nncc_dtype;

/* A dense row-major tensor in the source model's own layout. The pointers are the plan's. */
typedef struct nncc_tensor_info {
  const char *name;
  nncc_dtype dtype;
  size_t rank;
  const int64_t *shape;
  size_t bytes;
} nncc_tensor_info;

typedef struct nncc_requirements {
  size_t arena_bytes;  /* The size that the compiler printed. */
  size_t extra_bytes;  /* Repacked weights and larger scratch; 0 on the plan's own target. */
  size_t weight_bytes; /* Used in place, and shared by all instances. */
  int threads;         /* The number of workers that these figures are for. */
} nncc_requirements;

/* Zero means the default for each field. */
typedef struct nncc_instance_options {
  void *arena; /* NULL: the instance allocates one. */
  size_t arena_bytes;
  void *extra; /* NULL: the instance allocates one, if it needs one. */
  size_t extra_bytes;
  int threads; /* As for nncc_plan_requirements(). */
} nncc_instance_options;

/* Maps the file at `path` and checks all of it.
 * Ownership: the caller ends `*out_plan` with nncc_plan_close(). Until then the file must not be
 *   modified, though it may be replaced or removed.
 * Failure: `*out_plan` is NULL.
 * Threads: any number of threads may use one plan. */
NNCC_API nncc_status nncc_plan_open(const char *path, nncc_plan **out_plan, nncc_error *out_error);

/* As nncc_plan_open(), but borrows `data`, which must be aligned and must outlive the plan. */
NNCC_API nncc_status nncc_plan_open_memory(const void *data, size_t bytes, nncc_plan **out_plan,
                                           nncc_error *out_error);

/* Destroy the plan's instances first. NULL is ignored. */
NNCC_API void nncc_plan_close(nncc_plan *plan);

/* These give 0 or NULL for a NULL plan or an index out of range. Results live as long as the plan.
 */
NNCC_API size_t nncc_plan_entry_count(const nncc_plan *plan);
NNCC_API const char *nncc_plan_entry_name(const nncc_plan *plan, size_t entry);
NNCC_API size_t nncc_plan_input_count(const nncc_plan *plan, size_t entry);
NNCC_API size_t nncc_plan_output_count(const nncc_plan *plan, size_t entry);
NNCC_API const nncc_tensor_info *nncc_plan_input(const nncc_plan *plan, size_t entry, size_t index);
NNCC_API const nncc_tensor_info *nncc_plan_output(const nncc_plan *plan, size_t entry,
                                                  size_t index);

/* Reports the memory that an instance needs on this machine, before any of it is allocated.
 * `threads` is an upper bound on the workers, and 0 stands for OpenMP's default. No more are used
 * than the plan was compiled for. */
NNCC_API nncc_status nncc_plan_requirements(const nncc_plan *plan, int threads,
                                            nncc_requirements *out_requirements,
                                            nncc_error *out_error);

/* Prepares `plan` to run in `arena`, or in an arena of the instance's own if that is NULL. The
 * arena's contents matter only during a run, so instances that take turns may share one.
 * Ownership: `plan` and `arena` are borrowed and must outlive the instance. The caller ends
 *   `*out_instance` with nncc_instance_destroy(), which frees neither.
 * Failure: `*out_instance` is NULL and nothing needs releasing.
 * Threads: instances may share a plan; use each instance from one thread at a time. */
NNCC_API nncc_status nncc_instance_create(const nncc_plan *plan, void *arena, size_t arena_bytes,
                                          nncc_instance **out_instance, nncc_error *out_error);

/* As nncc_instance_create(), with more choices. The extra buffer is the instance's alone for as
 * long as it lives. */
NNCC_API nncc_status nncc_instance_create_with(const nncc_plan *plan,
                                               const nncc_instance_options *options,
                                               nncc_instance **out_instance, nncc_error *out_error);

/* NULL is ignored. */
NNCC_API void nncc_instance_destroy(nncc_instance *instance);

/* Sets the buffer that later runs read an input from, or write an output to. It is borrowed, has
 * exactly the tensor's size, and is aligned for its elements. An output overlaps no other buffer.
 * Failure: the former binding stays. */
NNCC_API nncc_status nncc_instance_bind_input(nncc_instance *instance, size_t entry, size_t index,
                                              const void *data, size_t bytes,
                                              nncc_error *out_error);
NNCC_API nncc_status nncc_instance_bind_output(nncc_instance *instance, size_t entry, size_t index,
                                               void *data, size_t bytes, nncc_error *out_error);

/* Runs an entry point whose inputs and outputs are all bound. It flushes denormals, and leaves the
 * caller's floating-point mode and OpenMP settings as it found them.
 * Failure: the outputs' contents are unspecified, and the instance can run again. */
NNCC_API nncc_status nncc_instance_run(nncc_instance *instance, size_t entry,
                                       nncc_error *out_error);

#ifdef __cplusplus
}
#endif

#endif
