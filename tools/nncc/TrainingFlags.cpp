#include "tools/nncc/TrainingFlags.h"

namespace nncc {

void TrainingFlags::addTo(CLI::App &app) {
  app.option_defaults()->group("Training");
  CLI::Option *flag =
      app.add_flag("--train", isWanted, "Compile forward and backward passes")->excludes("--int8");
  app.add_option(
         "--loss", training.loss,
         "Put this loss on the first output, with an input 'label'; or that output is the loss")
      ->check(CLI::IsMember({"cross-entropy", "mse", "output"}))
      ->needs(flag);
  auto addList = [&](const char *name, auto &values, const char *example, const char *description) {
    app.add_option(name, values, description)
        ->type_name(example)
        ->allow_extra_args(false)
        ->needs(flag);
  };
  addList("--train-only", trained, "'*lora*'", "Train only the weights that match; repeatable");
  addList("--freeze", training.frozen, "'conv1_*'",
          "Do not train the weights that match; repeatable");
  addList("--input-gradient", training.inputGradients, "NAME",
          "Also give this input's gradient; repeatable");
  addOptimizer(app, flag);
}

void TrainingFlags::addOptimizer(CLI::App &app, CLI::Option *flag) {
  AddOptimizerPassOptions &optimizer = training.optimizer;
  CLI::Option *kind =
      app.add_option("--optimizer", optimizer.kind, "Add an entry point that updates the weights")
          ->check(CLI::IsMember({"sgd", "adam", "adamw"}))
          ->needs(flag);
  auto addSetting = [&](const char *name, auto &value, const char *description) {
    return app.add_option(name, value, description)->capture_default_str()->needs(kind);
  };
  betas = {optimizer.beta1, optimizer.beta2};
  addSetting("--weight-decay", optimizer.weightDecay,
             "The share of each weight added to its gradient; adamw takes it from the weight");
  addSetting("--momentum", optimizer.momentum, "SGD's");
  app.add_flag("--nesterov", optimizer.isNesterov, "Use Nesterov's momentum")->needs("--momentum");
  addSetting("--betas", betas, "Adam's")->delimiter(',')->allow_extra_args(false);
  addSetting("--epsilon", optimizer.epsilon, "Adam's");
  app.add_option("--group", groups, "Give the weights that match other settings; repeatable")
      ->type_name("'*bias:weight-decay=0'")
      ->allow_extra_args(false)
      ->needs(kind);
  CLI::Option *clipping =
      app.add_option("--clip-norm", optimizer.clipNorm,
                     "Scale the gradients down to this norm, if theirs is larger")
          ->needs(kind);
  app.add_flag("--update-in-backward", optimizer.inBackward,
               "Update each weight as soon as its gradient exists, and keep no gradients")
      ->needs(kind)
      ->excludes(clipping);
}

static void requireBelow(const char *setting, double value, double limit) {
  if (std::isnan(value) || value < 0 || value >= limit)
    throw UsageError(text("{} must be at least 0 and below {}, got {}", setting, limit, value));
}

void TrainingFlags::resolve(const CLI::App &app, CompileOptions &options) {
  if (!isWanted)
    return;
  if (options.import.shapes.size() > 1)
    throw UsageError("--train takes one --shape for each input");
  AddOptimizerPassOptions &optimizer = training.optimizer;
  for (auto [setting, owner] :
       {std::pair("--momentum", "sgd"), {"--betas", "adam"}, {"--epsilon", "adam"}})
    if (app.count(setting) > 0 && !optimizer.kind.starts_with(owner))
      throw UsageError(text("{} needs --optimizer {}", setting, owner));
  if (betas.size() != 2)
    throw UsageError("--betas: expected two numbers, such as 0.9,0.999");
  std::tie(optimizer.beta1, optimizer.beta2) = std::pair(betas[0], betas[1]);
  requireBelow("--momentum", optimizer.momentum, 1);
  requireBelow("--betas", optimizer.beta1, 1);
  requireBelow("--betas", optimizer.beta2, 1);
  requireBelow("--weight-decay", optimizer.weightDecay, INFINITY);
  requireBelow("--epsilon", optimizer.epsilon, INFINITY);
  if (app.count("--clip-norm") > 0 &&
      (!std::isfinite(optimizer.clipNorm) || optimizer.clipNorm <= 0))
    throw UsageError(text("--clip-norm must be finite and above 0, got {}", optimizer.clipNorm));
  optimizer.groups = llvm::to_vector(groups);
  options.import.trained = trained;
  options.training = training;
}

} // namespace nncc
