#include "nncc/runtime.h"
#include "runtime/backends/threads/FloatMode.h"
#include "runtime/loader/Instance.h"
#include "runtime/loader/Offload.h"
#include "runtime/loader/Selection.h"

#include <cstdio>
#include <list>

using namespace nncc;

static_assert(NNCC_ALIGNMENT == alignment && NNCC_INT64 == static_cast<int>(ElementType::I64));
static_assert(NNCC_FLOAT16 == static_cast<int>(ElementType::F16));
static_assert(NNCC_ROLE_STATE == static_cast<int>(schema::Role::MAX));

struct nncc_plan {
  using TensorTable = std::vector<std::vector<nncc_tensor_info>>;
  /// By tensor and axis.
  using SizeInfos = std::vector<std::vector<nncc_size_info>>;

  template <typename Source>
  explicit nncc_plan(const Source &source) : plan(source) {
    for (const Entry &entry : plan.entries) {
      inputs.push_back(describe(entry, entry.inputs));
      outputs.push_back(describe(entry, entry.outputs));
      inputSizes.push_back(describeSizes(entry, entry.inputs));
      outputSizes.push_back(describeSizes(entry, entry.outputs));
    }
    for (const Variable &variable : plan.variables)
      variables.push_back(
          {describe(variable), static_cast<nncc_role>(variable.role), variable.isMutable()});
    for (const schema::PropertyT &property : plan.metadata)
      metadata.push_back({property.key.c_str(), property.value.c_str(), property.value.size()});
  }

  static nncc_tensor_info describe(const TensorInfo &tensor) {
    return {tensor.name.c_str(), static_cast<nncc_dtype>(tensor.type), tensor.shape.size(),
            tensor.shape.data(), static_cast<size_t>(tensor.bytes()),  0};
  }

  static std::vector<nncc_tensor_info> describe(const Entry &entry,
                                                const std::vector<TensorInfo> &tensors) {
    std::vector<nncc_tensor_info> infos;
    infos.reserve(tensors.size());
    for (const TensorInfo &tensor : tensors)
      infos.emplace_back(describe(tensor)).sample_bytes =
          tensor.hasSamples ? entry.bytesOf(tensor, 1) : 0;
    return infos;
  }

  SizeInfos describeSizes(const Entry &entry, const std::vector<TensorInfo> &tensors) {
    SizeInfos infos;
    for (const TensorInfo &tensor : tensors) {
      infos.emplace_back();
      for (size_t axis = 0; axis < tensor.shape.size(); ++axis) {
        const AxisInfo info(entry, tensor, axis);
        infos.back().push_back(
            {info.least, info.most,
             info.formula.empty() ? nullptr : formulas.emplace_back(info.formula).c_str(),
             info.dependsOnData});
      }
    }
    return infos;
  }

  /// Choosing kernels takes a while, and a caller who only reads the description need not wait.
  Executable &executable() const {
    std::lock_guard lock(mutex);
    if (!chosen)
      chosen.emplace(plan);
    return *chosen;
  }

  Plan plan;
  TensorTable inputs, outputs;
  std::vector<SizeInfos> inputSizes, outputSizes;
  std::list<std::string> formulas;
  std::vector<nncc_variable_info> variables;
  std::vector<nncc_property> metadata;
  mutable std::mutex mutex;
  mutable std::optional<Executable> chosen;
};

struct nncc_instance : Instance {
  using Instance::Instance;
};

/// Runs `body` if every one of `pointers` is set, turning an `Error` into the status `blame`.
template <typename Body>
static nncc_status guard(nncc_error *error, std::initializer_list<const void *> pointers,
                         nncc_status blame, Body body) noexcept {
  auto report = [&](nncc_status status, const char *message) {
    if (error)
      std::snprintf(error->message, sizeof error->message, "%s", message);
    return status;
  };
  if (std::ranges::count(pointers, nullptr) > 0)
    return report(NNCC_INVALID_ARGUMENT, "a required pointer is null");
  // Checks and kernel choices compute with floats too.
  FloatModeScope floatMode;
  try {
    body();
    return report(NNCC_OK, "");
  } catch (const ContextFull &failure) {
    return report(NNCC_CONTEXT_FULL, failure.what());
  } catch (const Error &failure) {
    return report(blame, failure.what());
  } catch (const Cancelled &failure) {
    return report(NNCC_CANCELLED, failure.what());
  } catch (const std::bad_alloc &) {
    return report(NNCC_OUT_OF_MEMORY, "out of memory");
  } catch (const std::exception &failure) {
    return report(NNCC_BACKEND_FAILURE, failure.what());
  }
}

template <typename T>
static void clear(T **result) {
  if (result)
    *result = nullptr;
}

static std::span<std::byte> bytesAt(void *data, size_t bytes) {
  return {static_cast<std::byte *>(data), bytes};
}
static std::span<const std::byte> bytesAt(const void *data, size_t bytes) {
  return {static_cast<const std::byte *>(data), bytes};
}

nncc_status nncc_plan_open(const char *path, nncc_plan **out_plan, nncc_error *out_error) {
  clear(out_plan);
  return guard(out_error, {path, static_cast<void *>(out_plan)}, NNCC_INVALID_PLAN,
               [&] { *out_plan = new nncc_plan(std::string(path)); });
}

nncc_status nncc_plan_open_memory(const void *data, size_t bytes, nncc_plan **out_plan,
                                  nncc_error *out_error) {
  clear(out_plan);
  bool isAligned = reinterpret_cast<uintptr_t>(data) % alignment == 0;
  return guard(out_error, {data, static_cast<void *>(out_plan)},
               isAligned ? NNCC_INVALID_PLAN : NNCC_INVALID_ARGUMENT,
               [&] { *out_plan = new nncc_plan(bytesAt(data, bytes)); });
}

nncc_status nncc_plan_verify(const nncc_plan *plan, nncc_error *out_error) {
  return guard(out_error, {plan}, NNCC_INVALID_PLAN, [&] { plan->plan.verifyWeights(); });
}

void nncc_plan_close(nncc_plan *plan) { delete plan; }

const char *nncc_plan_target(const nncc_plan *plan) {
  return plan ? nameOf(plan->plan.backend) : nullptr;
}

size_t nncc_plan_entry_count(const nncc_plan *plan) { return plan ? plan->plan.entries.size() : 0; }

const char *nncc_plan_entry_name(const nncc_plan *plan, size_t entry) {
  return entry < nncc_plan_entry_count(plan) ? plan->plan.entries[entry].name.c_str() : nullptr;
}

size_t nncc_plan_input_count(const nncc_plan *plan, size_t entry) {
  return entry < nncc_plan_entry_count(plan) ? plan->inputs[entry].size() : 0;
}

size_t nncc_plan_output_count(const nncc_plan *plan, size_t entry) {
  return entry < nncc_plan_entry_count(plan) ? plan->outputs[entry].size() : 0;
}

const nncc_tensor_info *nncc_plan_input(const nncc_plan *plan, size_t entry, size_t index) {
  return index < nncc_plan_input_count(plan, entry) ? &plan->inputs[entry][index] : nullptr;
}

const nncc_tensor_info *nncc_plan_output(const nncc_plan *plan, size_t entry, size_t index) {
  return index < nncc_plan_output_count(plan, entry) ? &plan->outputs[entry][index] : nullptr;
}

const nncc_size_info *nncc_plan_input_sizes(const nncc_plan *plan, size_t entry, size_t index) {
  return nncc_plan_input(plan, entry, index) ? plan->inputSizes[entry][index].data() : nullptr;
}

const nncc_size_info *nncc_plan_output_sizes(const nncc_plan *plan, size_t entry, size_t index) {
  return nncc_plan_output(plan, entry, index) ? plan->outputSizes[entry][index].data() : nullptr;
}

size_t nncc_plan_batch(const nncc_plan *plan, size_t entry) {
  return entry < nncc_plan_entry_count(plan) ? plan->plan.entries[entry].batch : 0;
}

size_t nncc_plan_variable_count(const nncc_plan *plan) { return plan ? plan->variables.size() : 0; }

const nncc_variable_info *nncc_plan_variable(const nncc_plan *plan, size_t variable) {
  return variable < nncc_plan_variable_count(plan) ? &plan->variables[variable] : nullptr;
}

size_t nncc_plan_metadata_count(const nncc_plan *plan) { return plan ? plan->metadata.size() : 0; }

const nncc_property *nncc_plan_metadata(const nncc_plan *plan, size_t index) {
  return index < nncc_plan_metadata_count(plan) ? &plan->metadata[index] : nullptr;
}

size_t nncc_plan_state_capacity(const nncc_plan *plan) {
  return plan ? plan->plan.stateCapacity() : 0;
}

nncc_status nncc_plan_find_entry(const nncc_plan *plan, const char *name, size_t *out_entry,
                                 nncc_error *out_error) {
  return guard(out_error, {plan, name, out_entry}, NNCC_INVALID_ARGUMENT, [&] {
    std::optional<size_t> found = plan->plan.findEntry(name);
    require(found.has_value(), "the plan has no entry point '{}'", name);
    *out_entry = *found;
  });
}

nncc_status nncc_plan_find_variable(const nncc_plan *plan, const char *name, size_t *out_variable,
                                    nncc_error *out_error) {
  return guard(out_error, {plan, name, out_variable}, NNCC_INVALID_ARGUMENT, [&] {
    std::optional<size_t> found = plan->plan.findVariable(name);
    require(found.has_value(), "the plan has no variable '{}'", name);
    *out_variable = *found;
  });
}

static GivenShapes readShapes(const nncc_input_shape *shapes, size_t count) {
  require(shapes || count == 0, "a required pointer is null");
  GivenShapes given;
  for (const auto &[name, rank, sizes] : std::span(shapes, count)) {
    require(name && (sizes || rank == 0), "a required pointer is null");
    given[name] = {sizes, sizes + rank};
  }
  return given;
}

nncc_status nncc_plan_select_entry(const nncc_plan *plan, const nncc_input_shape *shapes,
                                   size_t count, size_t *out_entry, nncc_error *out_error) {
  return guard(out_error, {plan, out_entry}, NNCC_INVALID_ARGUMENT, [&] {
    const GivenShapes given = readShapes(shapes, count);
    for (const auto &[name, shape] : given)
      requireKnownInput(name, plan->plan.entries[0].inputs);
    *out_entry = selectEntry(plan->plan.entries, given);
  });
}

nncc_status nncc_plan_requirements(const nncc_plan *plan, int threads,
                                   nncc_requirements *out_requirements, nncc_error *out_error) {
  return guard(out_error, {plan, out_requirements}, NNCC_INVALID_ARGUMENT, [&] {
    int count = Instance::threadCount(plan->plan, threads);
    const Executable &executable = plan->executable();
    out_requirements->arena_bytes = plan->plan.arenaBytes;
    out_requirements->extra_bytes = executable.extraBytes;
    out_requirements->weight_bytes = plan->plan.weightBytes;
    out_requirements->threads = count;
    out_requirements->staging_bytes = Offload::stagingBytes(plan->plan);
  });
}

nncc_status nncc_plan_tune(const nncc_plan *plan, nncc_error *out_error) {
  return guard(out_error, {plan}, NNCC_OUT_OF_ORDER, [&] { Offload::tune(plan->executable()); });
}

nncc_status nncc_instance_create(const nncc_plan *plan, void *arena, size_t arena_bytes,
                                 nncc_instance **out_instance, nncc_error *out_error) {
  nncc_instance_options options{arena, arena_bytes, nullptr, 0, 0, nullptr};
  return nncc_instance_create_with(plan, &options, out_instance, out_error);
}

nncc_status nncc_instance_create_with(const nncc_plan *plan, const nncc_instance_options *options,
                                      nncc_instance **out_instance, nncc_error *out_error) {
  clear(out_instance);
  return guard(out_error, {plan, options, static_cast<void *>(out_instance)}, NNCC_INVALID_ARGUMENT,
               [&] {
                 *out_instance = new nncc_instance(plan->executable(), options->threads,
                                                   bytesAt(options->arena, options->arena_bytes),
                                                   bytesAt(options->extra, options->extra_bytes),
                                                   options->stream);
               });
}

void nncc_instance_destroy(nncc_instance *instance) { delete instance; }

nncc_status nncc_instance_set_shapes(nncc_instance *instance, size_t entry,
                                     const nncc_input_shape *shapes, size_t count,
                                     nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_ARGUMENT,
               [&] { instance->setShapes(entry, readShapes(shapes, count)); });
}

nncc_status nncc_instance_output_shape(nncc_instance *instance, size_t entry, size_t index,
                                       int64_t *out_sizes, nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_ARGUMENT, [&] {
    const Shape shape = instance->outputShape(entry, index);
    require(out_sizes || shape.empty(), "a required pointer is null");
    std::ranges::copy(shape, out_sizes);
  });
}

void nncc_instance_cancel(nncc_instance *instance) {
  if (instance)
    instance->cancel();
}

nncc_status nncc_instance_bind_input(nncc_instance *instance, size_t entry, size_t index,
                                     const void *data, size_t bytes, nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_ARGUMENT,
               [&] { instance->bindInput(entry, index, bytesAt(data, bytes)); });
}

nncc_status nncc_instance_bind_output(nncc_instance *instance, size_t entry, size_t index,
                                      void *data, size_t bytes, nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_ARGUMENT,
               [&] { instance->bindOutput(entry, index, bytesAt(data, bytes)); });
}

nncc_status nncc_instance_variable(const nncc_instance *instance, size_t variable,
                                   const void **out_data, nncc_error *out_error) {
  clear(out_data);
  return guard(out_error, {instance, static_cast<void *>(out_data)}, NNCC_INVALID_ARGUMENT,
               [&] { *out_data = instance->variable(variable).data(); });
}

nncc_status nncc_instance_mutable_variable(nncc_instance *instance, size_t variable,
                                           void **out_data, nncc_error *out_error) {
  clear(out_data);
  return guard(out_error, {instance, static_cast<void *>(out_data)}, NNCC_INVALID_ARGUMENT,
               [&] { *out_data = instance->mutableVariable(variable).data(); });
}

nncc_status nncc_instance_read_variable(nncc_instance *instance, size_t variable, void *data,
                                        size_t bytes, nncc_error *out_error) {
  return guard(out_error, {instance, data}, NNCC_INVALID_ARGUMENT,
               [&] { instance->readVariable(variable, bytesAt(data, bytes)); });
}

nncc_status nncc_instance_write_variable(nncc_instance *instance, size_t variable, const void *data,
                                         size_t bytes, nncc_error *out_error) {
  return guard(out_error, {instance, data}, NNCC_INVALID_ARGUMENT,
               [&] { instance->writeVariable(variable, bytesAt(data, bytes)); });
}

nncc_status nncc_instance_keep_outputs(nncc_instance *instance, size_t tokens,
                                       nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_ARGUMENT,
               [&] { instance->keepOutputs(std::min<size_t>(tokens, maxElements)); });
}

size_t nncc_instance_state_length(const nncc_instance *instance) {
  return instance ? instance->state().length() : 0;
}

nncc_status nncc_instance_reset_state(nncc_instance *instance, nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_ARGUMENT, [&] { instance->state().reset(); });
}

nncc_status nncc_instance_rewind_state(nncc_instance *instance, size_t length,
                                       nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_ARGUMENT,
               [&] { instance->state().rewind(length); });
}

nncc_status nncc_instance_saved_state_bytes(const nncc_instance *instance, size_t *out_bytes,
                                            nncc_error *out_error) {
  return guard(out_error, {instance, out_bytes}, NNCC_INVALID_ARGUMENT,
               [&] { *out_bytes = instance->state().savedBytes(); });
}

nncc_status nncc_instance_save_state(const nncc_instance *instance, void *data, size_t bytes,
                                     nncc_error *out_error) {
  return guard(out_error, {instance, data}, NNCC_INVALID_ARGUMENT,
               [&] { instance->state().save(bytesAt(data, bytes)); });
}

nncc_status nncc_instance_restore_state(nncc_instance *instance, const void *data, size_t bytes,
                                        nncc_error *out_error) {
  return guard(out_error, {instance, data}, NNCC_INVALID_ARGUMENT,
               [&] { instance->state().restore(bytesAt(data, bytes)); });
}

nncc_status nncc_instance_record(nncc_instance *instance, size_t entry, nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_ARGUMENT, [&] {
    instance->checkBindings(entry);
    instance->record(entry);
  });
}

nncc_status nncc_instance_wait(nncc_instance *instance, nncc_error *out_error) {
  return guard(out_error, {instance}, NNCC_INVALID_DATA, [&] { instance->wait(); });
}

nncc_status nncc_instance_run(nncc_instance *instance, size_t entry, nncc_error *out_error) {
  nncc_status status =
      guard(out_error, {instance}, NNCC_INVALID_ARGUMENT, [&] { instance->checkBindings(entry); });
  if (status == NNCC_OK)
    status = guard(out_error, {}, NNCC_OUT_OF_ORDER, [&] { instance->checkOrder(entry); });
  if (status != NNCC_OK)
    return status;
  return guard(out_error, {}, NNCC_INVALID_DATA, [&] { instance->run(entry); });
}
