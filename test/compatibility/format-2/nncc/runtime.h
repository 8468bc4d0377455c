/* The nncc runtime: runs a compiled plan inside one fixed arena.
 *
 * A function that can fail returns a status and, unless `out_error` is NULL, writes the reason to
 * that storage of the caller's. Nothing throws, prints or aborts.
 *
 * This interface only grows: no function, constant or structure in it will change.
 *
 * A plan's entry points are numbered from 0, and share the weights and the arena. An inference plan
 * has one for each set of input shapes that it was compiled for. A training plan has these:
 *
 *   init       Sets every mutable variable. It must run before any other.
 *   forward    Computes the outputs and the loss, and updates the running statistics.
 *   backward   Adds to the gradients. Its first inputs are forward's, with the same contents. It
 *              uses up what forward left in the arena, which evaluate and update may overwrite.
 *   update     Applies the gradients and zeroes them. It exists only with an optimizer.
 *   zero_grad  Zeroes the gradients.
 *   evaluate   Computes the outputs with the running statistics and without dropout.
 *
 * A plan that was compiled with ranges takes any sizes within them: call nncc_instance_set_shapes()
 * before binding. Its tensors are described at their largest.
 *
 * Instances share one pool of threads, which ends with the last of them. Where threads cannot be
 * created, a run uses fewer. After fork(), the child may use what no other thread was using then.
 *
 * A cuda plan runs on the calling thread's current GPU. Its arena, extra buffer and mutable
 * variables are device memory, and each input or output may lie on the device or on the host. One
 * that is on the host, or is not aligned to 16 bytes, is copied through `staging_bytes`. */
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

/* CUDA's default stream, which a NULL `stream` cannot name. It equals cudaStreamLegacy. */
#define NNCC_DEFAULT_STREAM ((void *)1)

typedef struct nncc_plan nncc_plan;
typedef struct nncc_instance nncc_instance;

typedef enum nncc_status {
  NNCC_OK = 0,
  NNCC_INVALID_ARGUMENT = 1, /* A pointer, index, name, size or alignment is wrong. */
  NNCC_INVALID_PLAN = 2,     /* The plan cannot be read, or is damaged or too new. */
  NNCC_INVALID_DATA = 3,     /* An input holds a value that the model forbids, or passes a bound. */
  NNCC_OUT_OF_MEMORY = 4,
  NNCC_BACKEND_FAILURE = 5, /* Such as a cuda plan on a machine with no GPU. */
  NNCC_OUT_OF_ORDER = 6,    /* Another entry point must run first. */
  NNCC_CANCELLED = 7,
  NNCC_CONTEXT_FULL = 8 /* The state has no room for the run, and is as it was. */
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
  NNCC_INT64 = 8,
  NNCC_FLOAT16 = 10 /* Only state has it. */
} nncc_dtype;

/* A dense row-major tensor in the source model's own layout. The pointers are the plan's. */
typedef struct nncc_tensor_info {
  const char *name;
  nncc_dtype dtype;
  size_t rank;
  const int64_t *shape;
  size_t bytes;
  size_t sample_bytes; /* For each sample of the batch, or 0 if its size is fixed. */
} nncc_tensor_info;

typedef struct nncc_input_shape {
  const char *name;
  size_t rank;
  const int64_t *sizes;
} nncc_input_shape;

/* What one axis of an input or an output can be. The text is the plan's. */
typedef struct nncc_size_info {
  int64_t least, most;
  const char *formula; /* Such as "sequence_length" or "(height + 1) / 2"; NULL if it is fixed. */
  int depends_on_data; /* 1: only a run finds it. */
} nncc_size_info;

typedef enum nncc_role {
  NNCC_ROLE_WEIGHT = 0,    /* Under the source model's name. */
  NNCC_ROLE_STATISTIC = 1, /* A running mean or variance, under the source model's name. */
  NNCC_ROLE_GRADIENT = 2,  /* "grad:" and the weight's name. */
  NNCC_ROLE_OPTIMIZER = 3,
  NNCC_ROLE_SEED = 4,
  NNCC_ROLE_STATE = 5 /* Of an inference plan, under the name of the source model's input. */
} nncc_role;

/* A tensor that keeps its value from run to run. */
typedef struct nncc_variable_info {
  nncc_tensor_info tensor;
  nncc_role role;
  int is_mutable; /* 1: each instance has its own, in its arena. 0: a constant of the plan. */
} nncc_variable_info;

/* One item of the source model's metadata. The text is the plan's. */
typedef struct nncc_property {
  const char *key; /* The model's own, or "nncc:" and the name of a standard field. */
  const char *value;
  size_t value_bytes; /* Without the zero that follows them. */
} nncc_property;

typedef struct nncc_requirements {
  size_t arena_bytes;   /* The size that the compiler printed. */
  size_t extra_bytes;   /* Repacked weights and larger scratch; 0 on the plan's own target. */
  size_t weight_bytes;  /* Used in place, and shared by all instances. */
  int threads;          /* How many workers an instance would use, the caller included. */
  size_t staging_bytes; /* Device memory that a cuda instance takes once it has to copy a buffer. */
} nncc_requirements;

/* Zero means the default for each field. */
typedef struct nncc_instance_options {
  void *arena; /* NULL: the instance allocates one. */
  size_t arena_bytes;
  void *extra; /* NULL: the instance allocates one, if it needs one. */
  size_t extra_bytes;
  int threads; /* As for nncc_plan_requirements(). */
  void *
      stream; /* A cudaStream_t, on which runs are only enqueued. NULL: each run ends by waiting. */
} nncc_instance_options;

/* Maps the file at `path`, and checks that it is safe to run and that its graph is undamaged.
 * Ownership: the caller ends `*out_plan` with nncc_plan_close(). Until then the file must not be
 *   modified, though it may be replaced or removed.
 * Failure: `*out_plan` is NULL.
 * Threads: any number of threads may use one plan. */
NNCC_API nncc_status nncc_plan_open(const char *path, nncc_plan **out_plan, nncc_error *out_error);

/* As nncc_plan_open(), but borrows `data`, which must be aligned and must outlive the plan. */
NNCC_API nncc_status nncc_plan_open_memory(const void *data, size_t bytes, nncc_plan **out_plan,
                                           nncc_error *out_error);

/* Reads all the weights, which opening a plan does not.
 * Failure: NNCC_INVALID_PLAN if they are not as the compiler wrote them. */
NNCC_API nncc_status nncc_plan_verify(const nncc_plan *plan, nncc_error *out_error);

/* Destroy the plan's instances first. NULL is ignored. */
NNCC_API void nncc_plan_close(nncc_plan *plan);

/* These give 0 or NULL for a NULL plan or an index out of range. Results live as long as the plan.
 */
NNCC_API const char *nncc_plan_target(const nncc_plan *plan); /* "cpu", "cuda" or "reference" */
NNCC_API size_t nncc_plan_entry_count(const nncc_plan *plan);
NNCC_API const char *nncc_plan_entry_name(const nncc_plan *plan, size_t entry);
NNCC_API size_t nncc_plan_input_count(const nncc_plan *plan, size_t entry);
NNCC_API size_t nncc_plan_output_count(const nncc_plan *plan, size_t entry);
NNCC_API const nncc_tensor_info *nncc_plan_input(const nncc_plan *plan, size_t entry, size_t index);
NNCC_API const nncc_tensor_info *nncc_plan_output(const nncc_plan *plan, size_t entry,
                                                  size_t index);
/* One for each axis. */
NNCC_API const nncc_size_info *nncc_plan_input_sizes(const nncc_plan *plan, size_t entry,
                                                     size_t index);
NNCC_API const nncc_size_info *nncc_plan_output_sizes(const nncc_plan *plan, size_t entry,
                                                      size_t index);
/* The most samples in a run, if they are independent, and otherwise 1. */
NNCC_API size_t nncc_plan_batch(const nncc_plan *plan, size_t entry);
NNCC_API size_t nncc_plan_variable_count(const nncc_plan *plan);
NNCC_API const nncc_variable_info *nncc_plan_variable(const nncc_plan *plan, size_t variable);
NNCC_API size_t nncc_plan_metadata_count(const nncc_plan *plan);
NNCC_API const nncc_property *nncc_plan_metadata(const nncc_plan *plan, size_t index);

/* The length to which an inference plan's state can grow, or 0. */
NNCC_API size_t nncc_plan_state_capacity(const nncc_plan *plan);

/* These find the number of an entry point or a variable.
 * Failure: NNCC_INVALID_ARGUMENT if the plan has none of that name. The result is not written. */
NNCC_API nncc_status nncc_plan_find_entry(const nncc_plan *plan, const char *name,
                                          size_t *out_entry, nncc_error *out_error);
NNCC_API nncc_status nncc_plan_find_variable(const nncc_plan *plan, const char *name,
                                             size_t *out_variable, nncc_error *out_error);

/* Finds the entry point of an inference plan that takes inputs of these shapes.
 * Failure: NNCC_INVALID_ARGUMENT, with the shapes that the plan does take. */
NNCC_API nncc_status nncc_plan_select_entry(const nncc_plan *plan, const nncc_input_shape *shapes,
                                            size_t count, size_t *out_entry, nncc_error *out_error);

/* Reports the memory that an instance needs on this machine, before any of it is allocated.
 * `threads` is an upper bound on the workers. 0 stands for OMP_NUM_THREADS or, without that, the
 * CPUs that the process may use. No more are used than the plan was compiled for, and their number
 * changes neither the memory nor any result. */
NNCC_API nncc_status nncc_plan_requirements(const nncc_plan *plan, int threads,
                                            nncc_requirements *out_requirements,
                                            nncc_error *out_error);

/* Loads a cuda plan onto the current GPU, as its first instance would, but times the libraries'
 * best few engines for each step, within its planned workspace, and keeps the fastest. That takes
 * device memory for one step's operands at a time. On other targets it does nothing.
 * Failure: NNCC_OUT_OF_ORDER if the plan has been tuned, or has had an instance. */
NNCC_API nncc_status nncc_plan_tune(const nncc_plan *plan, nncc_error *out_error);

/* Prepares `plan` to run in `arena`, or in an arena of the instance's own if that is NULL. For
 * inference the arena's contents matter only during a run, so instances that take turns may share
 * one. A plan with variables keeps them there, so each instance needs an arena to itself.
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

/* Sets the inputs' shapes for later runs. One that is left out follows the others where the plan
 * says how, and is otherwise at its largest, as all are at first.
 * Failure: NNCC_INVALID_ARGUMENT, with the input and its limit. The former shapes stay. */
NNCC_API nncc_status nncc_instance_set_shapes(nncc_instance *instance, size_t entry,
                                              const nncc_input_shape *shapes, size_t count,
                                              nncc_error *out_error);

/* Writes an output's sizes, one for each axis. Before a run they say how much room its buffer
 * needs, with any size that depends on data at its most. After a run that succeeded they are the
 * true ones, and the elements lie densely at the start of the buffer. */
NNCC_API nncc_status nncc_instance_output_shape(nncc_instance *instance, size_t entry, size_t index,
                                                int64_t *out_sizes, nncc_error *out_error);

/* Sets the buffer that later runs read an input from, or write an output to. It is borrowed, has
 * exactly the tensor's size, and is aligned for its elements. An output overlaps no other buffer.
 * A tensor with `sample_bytes` may be bound for fewer samples: a run then computes as many as the
 * inputs hold, and each output needs room for at least that many. Where sizes vary, an input has
 * the size of the shape that is set when the run starts, and an output at least that.
 * Failure: the former binding stays. */
NNCC_API nncc_status nncc_instance_bind_input(nncc_instance *instance, size_t entry, size_t index,
                                              const void *data, size_t bytes,
                                              nncc_error *out_error);
NNCC_API nncc_status nncc_instance_bind_output(nncc_instance *instance, size_t entry, size_t index,
                                               void *data, size_t bytes, nncc_error *out_error);

/* Gives the address of a variable's elements. A mutable one has no value until init has run.
 * Ownership: the memory is the arena's or the plan's. The address holds while the instance lives.
 * Failure: `*out_data` is NULL.
 * Threads: do not touch a mutable variable while the instance runs. */
NNCC_API nncc_status nncc_instance_variable(const nncc_instance *instance, size_t variable,
                                            const void **out_data, nncc_error *out_error);

/* As nncc_instance_variable(), for writing too, and so it refuses a constant. Later runs use what
 * is written. Change no weight between forward and backward, which may recompute from it. */
NNCC_API nncc_status nncc_instance_mutable_variable(nncc_instance *instance, size_t variable,
                                                    void **out_data, nncc_error *out_error);

/* These copy a whole variable from or to the host, after any runs that are under way. They are the
 * way to reach one on any target. */
NNCC_API nncc_status nncc_instance_read_variable(nncc_instance *instance, size_t variable,
                                                 void *data, size_t bytes, nncc_error *out_error);
NNCC_API nncc_status nncc_instance_write_variable(nncc_instance *instance, size_t variable,
                                                  const void *data, size_t bytes,
                                                  nncc_error *out_error);

/* For a plan compiled with --context: later runs compute their outputs for only so many of their
 * last tokens, or with 0 for all. At first it is 1. */
NNCC_API nncc_status nncc_instance_keep_outputs(nncc_instance *instance, size_t tokens,
                                                nncc_error *out_error);

/* For a plan compiled with --state or --context: how many tokens the state holds. Each run that
 * succeeds adds its own. It is 0 if no part of the state grows. */
NNCC_API size_t nncc_instance_state_length(const nncc_instance *instance);

/* Makes the state as it is in a new instance: empty where it grows, and otherwise zeros. */
NNCC_API nncc_status nncc_instance_reset_state(nncc_instance *instance, nncc_error *out_error);

/* Forgets all but the first `length` tokens, in no time.
 * Failure: NNCC_INVALID_ARGUMENT if it has fewer, or if runs do more than append to it. */
NNCC_API nncc_status nncc_instance_rewind_state(nncc_instance *instance, size_t length,
                                                nncc_error *out_error);

/* These copy the filled part of the state to the host, and back into an instance of any plan of the
 * same model that has the same --state-type and enough room. The first gives the exact size of the
 * buffer. Failure: NNCC_INVALID_ARGUMENT if the bytes are damaged or another model's. The state
 * stays. */
NNCC_API nncc_status nncc_instance_saved_state_bytes(const nncc_instance *instance,
                                                     size_t *out_bytes, nncc_error *out_error);
NNCC_API nncc_status nncc_instance_save_state(const nncc_instance *instance, void *data,
                                              size_t bytes, nncc_error *out_error);
NNCC_API nncc_status nncc_instance_restore_state(nncc_instance *instance, const void *data,
                                                 size_t bytes, nncc_error *out_error);

/* Runs an entry point whose inputs and outputs are all bound. It flushes denormals, and leaves the
 * caller's floating-point mode and OpenMP settings as it found them.
 * Failure: the instance can run again. After NNCC_INVALID_ARGUMENT, NNCC_OUT_OF_ORDER or
 *   NNCC_CONTEXT_FULL nothing has changed. Otherwise the outputs, and the variables that the entry
 *   point writes, are unspecified, except that a state that is only appended to stays as it was. */
NNCC_API nncc_status nncc_instance_run(nncc_instance *instance, size_t entry,
                                       nncc_error *out_error);

/* Makes the run that is under way, if there is one, end with NNCC_CANCELLED after its present step.
 * Threads: any thread may call it at any time, and so may a signal handler. */
NNCC_API void nncc_instance_cancel(nncc_instance *instance);

/* Records an entry point, whose buffers are all bound, as a CUDA graph. Later runs replay that, for
 * as long as the batch and the buffers on the device stay the same; until they change,
 * recording again costs nothing. On other targets, and if sizes vary, it does nothing. */
NNCC_API nncc_status nncc_instance_record(nncc_instance *instance, size_t entry,
                                          nncc_error *out_error);

/* Waits for the runs that were enqueued on the caller's stream. On other targets it does nothing.
 * Failure: NNCC_INVALID_DATA if one of them met a bad index, which only this call reports. */
NNCC_API nncc_status nncc_instance_wait(nncc_instance *instance, nncc_error *out_error);

#ifdef __cplusplus
}
#endif

#endif
