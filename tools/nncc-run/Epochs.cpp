#include "tools/nncc-run/Epochs.h"

#include "compiler/io/Progress.h"
#include "tools/nncc-run/Measure.h"

namespace nncc {

static void announce(const Options &options, const std::string &line) {
  if (options.json)
    return;
  std::puts(line.c_str());
  std::fflush(stdout);
}

/// Says how the data is cut up. Returns the number of batches in an epoch.
static int64_t planEpoch(const Options &options, const io::DataSet &data, Json &report) {
  int64_t leftOver = data.sampleCount % data.samplesPerBatch;
  bool drops = leftOver > 0 && !options.fillsLastBatch();
  int64_t batches = data.batchCount - drops;
  require(batches > 0,
          "the data has {} samples, but a batch takes {}; pass --last-batch fill, or compile with "
          "a smaller --shape",
          data.sampleCount, data.samplesPerBatch);
  report["samples"] = data.sampleCount;
  report["batches"] = batches;
  report["dropped_samples"] = drops ? leftOver : 0;

  std::string line = text("data: {} samples, {} batch{} of {}", data.sampleCount, batches,
                          batches == 1 ? "" : "es", data.samplesPerBatch);
  if (drops)
    line += text("; the short last batch of {} is dropped, unless you pass --last-batch fill",
                 leftOver);
  else if (leftOver > 0)
    line += text("; the short last batch of {} is filled with repeats", leftOver);
  announce(options, line);
  return batches;
}

/// Returns the mean loss.
static double trainEpoch(const Options &options, Trainer &trainer, const io::DataSet &data,
                         int64_t batches, int64_t epoch) {
  io::Progress progress(text("Epoch {}", epoch), batches);
  int64_t done = 0, accumulated = 0;
  double lossSum = 0, shareSum = 0;
  data.forEachBatch([&](const io::Batch &batch, double share) {
    // A dropped batch is still read, since a file's checksum is tested at its end.
    if (done == batches)
      return false;
    ++done;
    double loss = trainer.addGradients(batch);
    require(!std::isnan(loss),
            "the loss became NaN in batch {} of epoch {}, so nothing was saved; try a lower "
            "--learning-rate",
            done, epoch);
    lossSum += share * loss;
    shareSum += share;
    if (++accumulated == options.accumulate || done == batches)
      trainer.update(*options.learningRate, options.gradientScale / std::exchange(accumulated, 0));
    progress.advance();
    return true;
  });
  return lossSum / shareSum;
}

void trainOnData(const Options &options, Trainer &trainer, History &history, Json &report) {
  if (!trainer.hasLoss())
    throw UsageError(text(
        "'{}' has no loss to train by; compile it with --loss cross-entropy or mse", options.plan));
  io::DataSet data(options.dataFiles(), trainer.inputs(), options.images);
  int64_t batches = planEpoch(options, data, report);
  options.warnIfNothingIsSaved();
  if (options.shuffle && data.isCompressed())
    std::fputs("note: compressed data is unpacked into a temporary file for shuffling; "
               "numpy.savez avoids that\n",
               stderr);

  for (int remaining = options.epochs.value_or(1); remaining > 0; --remaining) {
    int64_t epoch = ++history.epochs;
    Stopwatch stopwatch;
    if (options.shuffle)
      data.shuffle((uint64_t{history.seed} << 32) + epoch);
    double loss = trainEpoch(options, trainer, data, batches, epoch);
    double seconds = stopwatch.milliseconds() / 1000;
    report["epochs"].push_back({{"epoch", epoch}, {"loss", loss}, {"seconds", seconds}});
    announce(options, text("epoch {}: mean loss {:.6g}, {:.1f} s", epoch, loss, seconds));
  }
}

} // namespace nncc
