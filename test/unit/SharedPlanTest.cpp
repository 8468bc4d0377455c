#include "nncc/runtime.h"

#include <gtest/gtest.h>

#include <future>

namespace {

using Buffers = std::vector<std::vector<float>>;

/// Runs every entry point in an instance of its own, and gives all the outputs.
Buffers runAll(const nncc_plan *plan, int threads) {
  nncc_instance_options options{};
  options.threads = threads;
  nncc_instance *instance = nullptr;
  nncc_error error;
  EXPECT_EQ(nncc_instance_create_with(plan, &options, &instance, &error), NNCC_OK) << error.message;
  if (size_t init = 0; nncc_plan_find_entry(plan, "init", &init, nullptr) == NNCC_OK)
    nncc_instance_run(instance, init, nullptr);
  Buffers inputs, outputs;
  for (size_t entry = 0; entry < nncc_plan_entry_count(plan); ++entry) {
    for (size_t i = 0; const nncc_tensor_info *input = nncc_plan_input(plan, entry, i); ++i) {
      inputs.emplace_back(input->bytes / sizeof(float), input->dtype == NNCC_FLOAT32 ? 0.25f : 0);
      nncc_instance_bind_input(instance, entry, i, inputs.back().data(), input->bytes, nullptr);
    }
    for (size_t i = 0; const nncc_tensor_info *output = nncc_plan_output(plan, entry, i); ++i)
      nncc_instance_bind_output(instance, entry, i,
                                outputs.emplace_back(output->bytes / sizeof(float)).data(),
                                output->bytes, nullptr);
    EXPECT_EQ(nncc_instance_run(instance, entry, &error), NNCC_OK) << error.message;
  }
  nncc_instance_destroy(instance);
  return outputs;
}

TEST(SharedPlan, ThreadsPrepareAndRunItAtOnce) {
  for (const char *name : {"/float.plan", "/int8.plan", "/tiled.plan", "/training.plan"}) {
    nncc_plan *plan = nullptr;
    ASSERT_EQ(nncc_plan_open((NNCC_FROZEN_PLANS + std::string(name)).c_str(), &plan, nullptr),
              NNCC_OK);
    std::vector<std::shared_future<Buffers>> results(4);
    for (auto &result : results)
      result = std::async(std::launch::async, runAll, plan, 2);
    for (auto &result : results)
      EXPECT_EQ(result.get(), runAll(plan, 1)) << name;
    nncc_plan_close(plan);
  }
}

} // namespace
