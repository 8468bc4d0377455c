#include "tools/nncc-inspect/Page.h"

#include "tools/common/Report.h"
#include "tools/common/Training.h"
#include "tools/nncc-inspect/Levers.h"

namespace nncc {

static constexpr std::string_view page =
#include "page.inc"
    ;

static const char *kindOf(const Entry &entry, const schema::AllocationT &allocation) {
  for (const char *kind : {"scratch", "bands"})
    if (allocation.name.starts_with(text("{} of ", kind)))
      return kind;
  return entry.steps[allocation.first_step].recomputes ? "recomputed" : "activation";
}

static Json describeEntry(const Plan &plan, const Entry &entry) {
  std::vector<int64_t> live = liveBytes(plan, entry);
  Json steps = Json::array(), blocks = Json::array();
  for (const Step &step : entry.steps)
    steps.push_back({{"name", step.name},
                     {"kernel", step.call.kernel},
                     {"live", live[steps.size()]},
                     {"recomputes", step.recomputes},
                     {"tiled", step.loop.has_value()}});
  for (const schema::AllocationT &allocation : entry.allocations)
    blocks.push_back({{"name", allocation.name},
                      {"kind", kindOf(entry, allocation)},
                      {"offset", allocation.offset},
                      {"bytes", allocation.bytes},
                      {"first", allocation.first_step},
                      {"last", allocation.last_step}});
  Json sizes = Json::array();
  for (const SizeEffect &size : findSizeEffects(plan, entry))
    sizes.push_back({{"name", size.name},
                     {"least", size.least},
                     {"most", size.most},
                     {"live", size.savedLive},
                     {"buffers", size.savedBuffers}});
  int64_t callerBytes = 0;
  for (const auto *tensors : {&entry.inputs, &entry.outputs})
    for (const TensorInfo &tensor : *tensors)
      callerBytes += tensor.bytes();
  return {{"name", entry.name},
          {"input", entry.inputs.empty() ? "" : describe(entry.inputs[0])},
          {"resumes", entry.resumes},
          {"callerBytes", callerBytes},
          {"steps", steps},
          {"blocks", blocks},
          {"sizes", sizes}};
}

std::string describeAsPage(const Plan &plan, const std::string &title) {
  Json entries = Json::array(), stages = Json::array();
  for (const Entry &entry : plan.entries)
    entries.push_back(describeEntry(plan, entry));
  for (const schema::StageT &stage : plan.stages)
    stages.push_back({{"name", stage.name}, {"bytes", stage.bytes}});
  Json constants = Json::array(), variables = Json::array(), advice = Json::array();
  for (const auto &[reader, storage, bytes] : listWeights(plan))
    constants.push_back({{"name", reader}, {"note", storage}, {"bytes", bytes}});
  for (const Variable &variable : plan.variables)
    if (variable.isMutable())
      variables.push_back(
          {{"name", variable.name},
           {"note", text("{} {}", nameOf(variable.type), formatShape(variable.shape))},
           {"bytes", variable.bytes()}});
  for (const auto &[option, effect, bytes, isInArena] : advise(plan))
    advice.push_back(
        {{"option", option}, {"effect", effect}, {"bytes", bytes}, {"isInArena", isInArena}});
  StateBytes state(plan);
  Json data = {{"title", title},
               {"target", nameOf(plan.backend)},
               {"arena", plan.arenaBytes},
               {"weights", plan.weightBytes},
               {"state",
                {{"trained weights", state.weights},
                 {"gradients", state.gradients},
                 {"optimizer state", state.optimizer},
                 {plan.keepsState() ? "state" : "other state", state.rest}}},
               {"constants", constants},
               {"variables", variables},
               {"advice", advice},
               {"stages", stages},
               {"entries", entries}};

  constexpr std::string_view slot = "{{plan}}";
  std::string result(page.substr(0, page.find(slot)));
  // With no '<' in it, no name can end the element that holds the data.
  for (char c : data.dump(-1, ' ', true, Json::error_handler_t::replace))
    c == '<' ? result += "\\u003c" : result += c;
  return result += page.substr(page.find(slot) + slot.size());
}

} // namespace nncc
