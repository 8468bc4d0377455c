#include "tools/nncc-run/Evaluation.h"

#include "compiler/io/Progress.h"
#include "tools/nncc-run/Accuracy.h"

namespace nncc {
namespace {

/// One output over all the batches.
class JoinedOutput {
public:
  /// An output with no axis of samples gets a new one for the batches.
  JoinedOutput(TensorInfo output, const io::DataSet &data) : info(std::move(output)) {
    if (!info.shape.empty() && info.shape[0] % data.samplesPerBatch == 0)
      info.shape[0] = info.shape[0] / data.samplesPerBatch * data.sampleCount;
    else
      info.shape.insert(info.shape.begin(), data.batchCount);
  }

  /// Leaves out the results of the repeats that fill the last batch.
  void append(const Array &batch) {
    elements.reserve(info.bytes());
    auto real = batch.bytes().first(std::min(batch.bytes().size(), info.bytes() - elements.size()));
    elements.insert(elements.end(), real.begin(), real.end());
  }

  NamedArray view() const { return {info.name, {info.type, info.shape, elements.data(), {}}}; }

  TensorInfo info;

private:
  std::vector<std::byte> elements;
};

} // namespace

void evaluateOnData(const Options &options, Session &session, const TrainingEntries &entries,
                    Json &report) {
  const Entry &entry = session.plan.entries[entries.evaluate];
  std::vector<TensorInfo> inputs = entry.inputs;
  std::optional<Accuracy> accuracy = Accuracy::of(session.plan.entries[entries.forward], entry);
  if (accuracy && io::hasArray(options.dataFiles(), accuracy->label.name))
    inputs.push_back(accuracy->label);
  else
    accuracy.reset();

  io::DataSet data(options.dataFiles(), inputs, options.images);
  NamedArrays outputs = session.bindOutputs(entries.evaluate);
  std::vector<JoinedOutput> joined;
  joined.reserve(outputs.size());
  for (const TensorInfo &output : entry.outputs)
    joined.emplace_back(output, data);

  io::Progress progress("Evaluating", data.batchCount);
  data.forEachBatch([&](const io::Batch &batch, double share) {
    session.bindInputs(entries.evaluate, batch);
    session.instance.run(entries.evaluate);
    if (accuracy)
      accuracy->add(outputs[accuracy->output].array, batch.back(), share);
    if (!options.output.empty())
      for (size_t i = 0; i < outputs.size(); ++i)
        joined[i].append(outputs[i].array);
    progress.advance();
    return true;
  });

  report["entry"] = entry.name;
  report["samples"] = data.sampleCount;
  NamedArrays views;
  for (const JoinedOutput &output : joined) {
    report["outputs"].push_back(toJson(output.info));
    views.push_back(output.view());
  }
  if (accuracy && accuracy->counted > 0) {
    report["accuracy"] = static_cast<double>(accuracy->correct) / accuracy->counted;
    report["correct"] = accuracy->correct;
    report["labels"] = accuracy->counted;
  }
  if (!options.output.empty())
    io::writeNpz(session.createFile(options.output), views);
}

} // namespace nncc
