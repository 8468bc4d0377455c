// Runs, trains, times or profiles a plan.

#include "tools/common/Tool.h"
#include "tools/nncc-run/Epochs.h"
#include "tools/nncc-run/Evaluation.h"
#include "tools/nncc-run/Inputs.h"
#include "tools/nncc-run/Measure.h"
#include "tools/nncc-run/Results.h"
#include "tools/nncc-run/Trace.h"

using namespace nncc;

namespace {

/// Runs an entry point that changes no variable.
void infer(const Options &options, Session &session, size_t entry, const io::Batch &inputs,
           Json &report) {
  session.bindInputs(entry, inputs);
  NamedArrays outputs = session.bindOutputs(entry);
  Stopwatch firstRun;
  if (options.trace.empty())
    session.instance.run(entry);
  else
    runAndTrace(session, entry, options.trace);
  report["first_run_ms"] = firstRun.milliseconds();
  if (options.measures())
    measure(options, session, {entry}, report);
  session.trimOutputs(entry, outputs);
  report["entry"] = session.plan.entries[entry].name;
  report["outputs"] = describeOutputs(outputs);
  if (!options.output.empty())
    io::writeNpz(session.createFile(options.output), outputs);
}

void runInferencePlan(const Options &options, Session &session, Json &report) {
  const std::vector<Entry> &entries = session.plan.entries;
  auto [entry, inputs] = readInputs(entries, entries[0].inputs, options);
  infer(options, session, entry, inputs, report);
}

/// The inputs of one entry point of a training plan. Those of the others are allowed and ignored.
io::Batch readBatch(const Options &options, const Plan &plan, const TrainingEntries &entries,
                    size_t entry) {
  return readInputs({&plan.entries[entry], 1}, plan.entries[entries.backward].inputs, options)
      .inputs;
}

void takeStep(const Options &options, Session &session, const TrainingEntries &entries,
              Json &report) {
  io::Batch inputs = readBatch(options, session.plan, entries, entries.backward);
  Trainer trainer(session, entries);
  double loss = trainer.addGradients(inputs);
  require(options.measures() || !std::isnan(loss),
          "the loss is NaN, so nothing was saved; check the inputs and the weights");
  report["entry"] = session.plan.entries[entries.forward].name;
  report["outputs"] = describeOutputs(trainer.outputs);
  if (!options.output.empty()) {
    NamedArrays results = trainer.outputs;
    std::ranges::move(trainer.gradients(), std::back_inserter(results));
    io::writeNpz(session.createFile(options.output), results);
  }

  std::vector<size_t> step = {entries.forward, entries.backward};
  if (options.learningRate && entries.update) {
    trainer.update(*options.learningRate, options.gradientScale);
    step.push_back(*entries.update);
  }
  if (options.measures()) {
    measure(options, session, step, report);
  } else if (options.learningRate) {
    trainer.requireSoundWeights();
    options.warnIfNothingIsSaved();
  }
}

History initialize(const Options &options, Session &session, const TrainingEntries &entries) {
  session.instance.run(entries.init);
  History history;
  if (!options.resumedState.empty())
    history = resumeState(session, options.resumedState);
  if (entries.learningRate) {
    const float rate = options.learningRate.value_or(0);
    session.instance.writeVariable(*entries.learningRate, std::as_bytes(std::span(&rate, 1)));
  }
  // Repeating a resumed run's seed must not take dropout back to its first mask.
  if (options.seed && *options.seed != history.seed) {
    history.seed = *options.seed;
    seedDropout(session, history.seed);
  }
  return history;
}

void runTrainingPlan(const Options &options, Session &session, const TrainingEntries &entries,
                     Json &report) {
  requireKnownInputs(options.dataFiles(), session.plan.entries[entries.backward].inputs);
  History history = initialize(options, session, entries);
  if (options.trainsOnData()) {
    Trainer trainer(session, entries);
    trainOnData(options, trainer, history, report);
    trainer.requireSoundWeights();
  } else if (!options.evaluate && !options.onlySaves()) {
    takeStep(options, session, entries, report);
  }

  if (options.evaluate && options.data.empty())
    infer(options, session, entries.evaluate,
          readBatch(options, session.plan, entries, entries.evaluate), report);
  else if (options.evaluate)
    evaluateOnData(options, session, entries, report);

  if (!options.savedWeights.empty())
    saveWeights(session, options.savedWeights);
  if (!options.savedState.empty())
    saveState(session, history, options.savedState);
}

int run(const CLI::App &app, const Options &options) {
  Stopwatch loading;
  Plan plan(options.plan);
  if (options.verify)
    plan.verifyWeights();
  std::optional<TrainingEntries> training = TrainingEntries::of(plan);
  options.check(app, training);
  options.checkFiles();
  Session session(plan, options.threads, options.tune);
  Json report = {{"load_ms", loading.milliseconds()},
                 {"threads", session.instance.threads()},
                 {"arena_bytes", plan.arenaBytes},
                 {"extra_bytes", session.executable.extraBytes}};
  if (training)
    runTrainingPlan(options, session, *training, report);
  else
    runInferencePlan(options, session, report);
  session.commitFiles();
  report["peak_rss_bytes"] = peakResidentBytes();
  if (options.json)
    printJson(report);
  else
    printReport(report);
  return 0;
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): only if options clash.
  CLI::App app("Runs a plan, or trains with one.", "nncc-run");
  Options options;
  options.addTo(app);
  return runTool(app, argc, argv, [&] { return run(app, options); });
}
