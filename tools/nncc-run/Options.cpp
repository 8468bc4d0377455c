#include "tools/nncc-run/Options.h"

#include "tools/common/ImageFlags.h"
#include "tools/common/Tool.h"

#include <filesystem>

namespace nncc {

static constexpr const char *trainingGroup = "For a plan compiled with --train";

template <typename... Args>
static void requireUsage(bool condition, Pattern<Args...> pattern, const Args &...arguments) {
  if (!condition)
    throw UsageError(text<Args...>(pattern, arguments...));
}

void Options::addTo(CLI::App &app) {
  addExamples(app, {"nncc-run model.plan --input data=image.npy -o out.npz",
                    "nncc-run model.plan --input photo.jpg", "nncc-run model.plan --bench",
                    "nncc-run train.plan --data set.npz --epochs 3 --learning-rate 0.01 "
                    "--save-weights new.npz"});
  app.add_option("PLAN", plan, "A plan written by nncc")->required();
  app.add_option("--input", inputs,
                 "An input's value, as an array, an image or a folder of images; or a .npz with "
                 "several, by name")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  app.add_option("-o", output, "Save the outputs, and a training step's gradients")
      ->type_name("OUT.npz");
  app.add_option("--trace", trace, "Save each step's result")->type_name("STEPS.npz");
  app.add_option("--threads", threads, "Use fewer workers than the plan allows")
      ->check(CLI::PositiveNumber);
  app.add_flag("--bench", bench, "Time repeated runs, making up any input not given");
  app.add_flag("--profile", profile, "As --bench, with the time of each step");
  app.add_option("--seconds", seconds, "How long to measure")
      ->check(CLI::NonNegativeNumber)
      ->capture_default_str();
  app.add_flag("--tune", tune, "On a GPU, first time the libraries' engines, and keep the fastest");
  app.add_flag("--verify", verify, "First check the weights against their checksum");
  app.add_flag("--json", json, "Print JSON");
  addImageFlags(app, images);

  app.option_defaults()->group(trainingGroup);
  CLI::Range atLeastOne(1, std::numeric_limits<int>::max(), "POSITIVE");
  app.add_option("--data", data, "An input's samples, to stream in batches; or a .npz with several")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  app.add_option("--epochs", epochs, "How many more passes to make over the data; 1 by default")
      ->check(atLeastOne);
  app.add_option("--learning-rate", learningRate, "Update the weights, at this rate");
  app.add_option("--accumulate", accumulate, "Average this many batches' gradients for each update")
      ->check(atLeastOne)
      ->capture_default_str();
  app.add_option("--gradient-scale", gradientScale, "Multiply the gradients before each update")
      ->capture_default_str();
  app.add_flag("--shuffle", shuffle, "Take the samples in a new order in each epoch");
  app.add_option("--seed", seed, "The seed of shuffling and dropout; 0 by default");
  app.add_option("--last-batch", lastBatch, "Drop a short last batch, or fill it with repeats")
      ->check(CLI::IsMember({"drop", "fill"}))
      ->capture_default_str();
  app.add_flag("--evaluate", evaluate, "Run the model without training it, or after --epochs");
  app.add_option("--save-weights", savedWeights, "Save the weights as .npz or MXNet's .params")
      ->type_name("FILE");
  app.add_option("--save-state", savedState, "Save all that training needs to go on")
      ->type_name("FILE.npz");
  app.add_option("--resume", resumedState, "Start from a saved state")->type_name("FILE.npz");
  app.option_defaults()->group(app.get_help_ptr()->get_group());
}

void Options::check(const CLI::App &app, const std::optional<TrainingEntries> &training) const {
  for (const CLI::Option *option : app.get_options())
    requireUsage(training || option->get_group() != trainingGroup || option->empty(),
                 "{} is for training plans, and '{}' is not one; compile the model with --train",
                 option->get_name(), plan);
  if (!training)
    return;

  requireUsage(trace.empty() || (evaluate && data.empty()),
               "--trace follows one run that does not train; give --evaluate and --input");
  for (const char *name : {"--epochs", "--accumulate", "--shuffle", "--last-batch"}) {
    requireUsage(!app.count(name) || !data.empty(), "{} needs a data set; pass --data FILE.npz",
                 name);
    requireUsage(!app.count(name) || trainsOnData(),
                 "{} has no effect on --evaluate; add --epochs N to train first", name);
  }
  requireUsage(data.empty() || inputs.empty(),
               "--data and --input cannot be combined; give every input with one of them");
  requireUsage(data.empty() || !measures(),
               "--bench and --profile time one batch; use --input instead of --data");
  requireUsage(!saves() || !measures(),
               "--bench and --profile take any number of steps; save in a run without them");
  requireUsage(data.empty() || output.empty() || evaluate,
               "training on --data has no outputs for -o; use --save-weights, or add --evaluate");
  requireUsage(
      !learningRate || !evaluate || trainsOnData(),
      "--learning-rate has no effect on --evaluate; add --data and --epochs N to train first");
  requireUsage(
      training->update || training->learningRate || !(learningRate || trainsOnData()),
      "'{}' has no optimizer to update its weights; compile it with --optimizer sgd or adam", plan);
  requireUsage(
      !training->learningRate || (accumulate == 1 && gradientScale == 1),
      "'{}' keeps no gradients to accumulate or scale; compile it without --update-in-backward",
      plan);
  requireUsage(learningRate || !(trainsOnData() || app.count("--gradient-scale")),
               "training needs a learning rate; pass one, as in --learning-rate 0.01");
  requireUsage(!learningRate || (*learningRate >= 0 && std::isfinite(*learningRate)),
               "--learning-rate must be finite and not negative");
  requireUsage(std::isfinite(gradientScale), "--gradient-scale must be finite");
  requireUsage(
      savedWeights.empty() || savedWeights.ends_with(".npz") || savedWeights.ends_with(".params"),
      "--save-weights takes its format from the name; end '{}' in .npz or .params", savedWeights);
}

void Options::checkFiles() const {
  std::vector<std::filesystem::path> written;
  for (const std::string *path : {&output, &trace, &savedWeights, &savedState}) {
    if (path->empty())
      continue;
    io::requireDistinct(plan, *path);
    for (const auto *arguments : {&inputs, &data})
      for (const std::string &argument : *arguments)
        io::requireDistinct(splitAssignment(argument).second, *path);
    if (path != &savedState)
      io::requireDistinct(resumedState, *path);
    io::requireWritable(*path);

    std::error_code ignored;
    auto resolved = std::filesystem::weakly_canonical(std::filesystem::absolute(*path), ignored);
    requireUsage(std::ranges::count(written, resolved) == 0,
                 "'{}' would be written twice; give each file a name of its own", *path);
    written.push_back(resolved);
  }
}

void Options::warnIfNothingIsSaved() const {
  if (!saves())
    std::fputs("warning: the trained weights will be lost; pass --save-weights or --save-state\n",
               stderr);
}

io::DataFiles Options::dataFiles() const {
  io::DataFiles files;
  for (const std::string &argument : data) {
    auto [name, path] = splitAssignment(argument);
    files.push_back({name, path});
  }
  return files;
}

} // namespace nncc
