#include "passes/train/Optimizer.h"

namespace nncc {

using enum Function;

Optimizer::Optimizer(mlir::ModuleOp module, const AddOptimizerPassOptions &options, nn::Builder &b,
                     Value learningRate)
    : module(module), options(options), b(b),
      groups(module,
             {{1, options.weightDecay, options.momentum, 1 - options.beta1, 1 - options.beta2,
               options.epsilon}},
             options.groups) {
  const Value table = options.groups.empty() ? Value() : declareTable();
  Value steps;
  if (options.kind != "sgd")
    steps =
        advance("adam_step", learningRate.getType(), [&](Value last) { return b.add(last, 1); });
  for (size_t group = 0; group < groups.all.size(); ++group)
    settings.push_back(settingsOf(group, table, learningRate, steps));
}

/// A variable, so that a scheduler can change any setting between steps.
Value Optimizer::declareTable() {
  std::vector<double> numbers;
  for (const Group &group : groups.all)
    llvm::append_range(numbers, group.settings);
  const mlir::ElementsAttr initial = nn::toAttribute(
      module.getContext(),
      Array::of(ElementType::F32, {std::ssize(groups.all), std::ssize(groups.all[0].settings)},
                numbers));
  constexpr const char *name = "group_settings";
  nn::declareVariable(module, b.location, name, nn::Role::Optimizer, initial);
  return b.parameter(name, initial.getType());
}

Optimizer::Settings Optimizer::settingsOf(size_t group, Value table, Value learningRate,
                                          Value steps) {
  const auto &initial = groups.all[group].settings;
  auto read = [&](Group::Setting setting) {
    return table
               ? b.reshape(
                     b.slice(b.slice(table, 0, group, 1), 1, static_cast<int64_t>(setting), 1), {})
               : b.scalar(initial[setting]);
  };
  auto filled = [&](Group::Setting share) {
    return b.map(Neg, b.map(Expm1, b.mul(steps, b.map(Log1p, b.map(Neg, read(share))))));
  };
  return {b.mul(learningRate, read(Group::Rate)),
          table || initial[Group::Decay] != 0 ? read(Group::Decay) : Value(),
          initial[Group::Momentum] != 0 ? read(Group::Momentum) : Value(),
          read(Group::MeanShare),
          read(Group::VarianceShare),
          read(Group::Epsilon),
          steps ? b.div(1, filled(Group::MeanShare)) : Value(),
          steps ? b.div(1, b.map(Sqrt, filled(Group::VarianceShare))) : Value()};
}

Value Optimizer::step(nn::VariableOp variable, Value weight, Value gradient) {
  const Settings &own = settings[groups.numberOf(variable)];
  const std::string name = variable.getName().str();
  Value rate = b.mul(own.rate, variable.getRateMultiplier().convertToDouble());
  if (const double multiplier = variable.getDecayMultiplier().convertToDouble();
      own.decay && multiplier != 0) {
    const Value decay = b.mul(own.decay, multiplier);
    if (options.kind == "adamw")
      weight = b.mul(weight, b.sub(1, b.mul(rate, decay)));
    else
      gradient = b.add(gradient, b.mul(weight, decay));
  }
  if (options.kind == "sgd")
    return b.sub(weight, b.mul(sgd(name, own, gradient), rate));
  rate = b.mul(rate, own.meanCorrection);
  return b.sub(weight, b.mul(adam(name, own, gradient), rate));
}

/// Declares a variable, and gives it the value that `next` makes of its last.
Value Optimizer::advance(const std::string &name, mlir::Type type,
                         llvm::function_ref<Value(Value)> next) {
  nn::declareVariable(module, b.location, name, nn::Role::Optimizer, type);
  Value value = next(b.parameter(name, type));
  b.assign(name, value);
  return value;
}

Value Optimizer::sgd(const std::string &name, const Settings &own, Value gradient) {
  if (!own.momentum)
    return gradient;
  const Value velocity = advance("momentum:" + name, gradient.getType(), [&](Value last) {
    return b.add(b.mul(last, own.momentum), gradient);
  });
  return options.isNesterov ? b.add(gradient, b.mul(velocity, own.momentum)) : velocity;
}

Value Optimizer::adam(const std::string &name, const Settings &own, Value gradient) {
  auto average = [&](const char *prefix, Value sample, Value share) {
    return advance(prefix + name, sample.getType(),
                   [&](Value last) { return b.add(last, b.mul(b.sub(sample, last), share)); });
  };
  const Value mean = average("adam_mean:", gradient, own.meanShare);
  const Value variance = average("adam_variance:", b.mul(gradient, gradient), own.varianceShare);
  return b.div(mean, b.add(b.mul(b.map(Sqrt, variance), own.deviationCorrection), own.epsilon));
}

} // namespace nncc
