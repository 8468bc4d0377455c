#include "passes/train/Groups.h"

#include "llvm/ADT/StringExtras.h"

namespace nncc {

static void applySetting(Group &group, StringRef assignment) {
  // In the order of `Group::Setting`.
  static constexpr std::array<StringRef, Group::Epsilon + 1> names = {
      "rate", "weight-decay", "momentum", "beta1", "beta2", "epsilon"};
  const auto [name, spelled] = assignment.split('=');
  const size_t setting = llvm::find(names, name) - names.begin();
  require(setting < names.size(), "--group: there is no setting '{}'; use one of {}", name.str(),
          llvm::join(names, ", "));
  const bool isBeta = setting == Group::MeanShare || setting == Group::VarianceShare;
  const double limit = isBeta || setting == Group::Momentum ? 1 : INFINITY;
  double value = 0;
  require(llvm::to_float(spelled, value) && value >= 0 && value < limit,
          "--group: {} must be at least 0 and below {}, got '{}'", name.str(), limit,
          spelled.str());
  group.settings[setting] = isBeta ? 1 - value : value;
}

Groups::Groups(mlir::ModuleOp module, const Group &first, ArrayRef<std::string> arguments)
    : all{first} {
  for (StringRef argument : arguments) {
    const auto [patterns, settings] = argument.rsplit(':');
    require(settings.contains('='), "--group: expected PATTERN:SETTING=VALUE, got '{}'",
            argument.str());
    for (StringRef pattern : llvm::split(patterns, ','))
      for (nn::VariableOp weight : findWeights(module, "--group", pattern.str()))
        require(numbers.try_emplace(weight, all.size()).first->second == all.size(),
                "--group: '{}' is in two groups", weight.getName().str());
    Group &group = all.emplace_back(first);
    for (StringRef assignment : llvm::split(settings, ','))
      applySetting(group, assignment);
  }
}

} // namespace nncc
