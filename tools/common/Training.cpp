#include "tools/common/Training.h"

namespace nncc {

std::optional<TrainingEntries> TrainingEntries::of(const Plan &plan) {
  auto forward = plan.findEntry("forward"), backward = plan.findEntry("backward"),
       evaluate = plan.findEntry("evaluate"), init = plan.findEntry(initEntryName);
  if (!forward || !backward || !evaluate || !init)
    return std::nullopt;
  require(plan.entries[*backward].inputs.size() >= plan.entries[*forward].inputs.size(),
          "the plan's 'backward' does not take the inputs of 'forward'; compile it again");
  std::optional<size_t> rate = plan.findVariable("learning_rate");
  if (rate && plan.variables[*rate].role != schema::Role::Optimizer)
    rate.reset();
  return TrainingEntries{*forward, *backward, *evaluate, *init, plan.findEntry("update"), rate};
}

bool isTrainable(const Variable &variable) {
  return variable.role == schema::Role::Weight && variable.isMutable();
}

StateBytes::StateBytes(const Plan &plan) {
  for (const Variable &variable : plan.variables) {
    if (variable.isMutable() && variable.isWeightOrStatistic())
      weights += variable.bytes();
    else if (variable.role == schema::Role::Gradient)
      gradients += variable.bytes();
    else if (variable.role == schema::Role::Optimizer)
      optimizer += variable.bytes();
  }
  rest = plan.stateBytes - weights - gradients - optimizer;
}

Recomputation::Recomputation(const Plan &plan) {
  std::optional<TrainingEntries> training = TrainingEntries::of(plan);
  if (!training)
    return;
  double once = 0, again = 0;
  for (size_t entry : {training->forward, training->backward})
    for (const Step &step : plan.entries[entry].steps) {
      steps += step.recomputes;
      (step.recomputes ? again : once) += step.microseconds;
    }
  extraTime = once > 0 ? again / once : 0;
}

} // namespace nncc
