// The compiler's command line.

#include "compiler/Compiler.h"
#include "compiler/io/NumPy.h"
#include "compiler/io/Progress.h"
#include "passes/Passes.h"
#include "tools/common/ImageFlags.h"
#include "tools/common/Report.h"
#include "tools/common/Tool.h"
#include "tools/nncc/TrainingFlags.h"
#include "tools/nncc/Values.h"

#include "mlir/IR/AsmState.h"
#include "mlir/Pass/PassManager.h"
#include "mlir/Support/Timing.h"
#include "llvm/ADT/StringSwitch.h"
#include "llvm/Support/CommandLine.h"

#include <filesystem>

using namespace nncc;

/// Hands the --mlir-* flags to MLIR, and returns the other arguments.
static std::vector<char *> applyMlirFlags(std::span<char *> arguments) {
  std::vector<char *> ours, theirs = {arguments[0]};
  for (char *argument : arguments)
    (StringRef(argument).starts_with("--mlir-") ? theirs : ours).push_back(argument);
  registerPasses();
  mlir::registerAsmPrinterCLOptions();
  mlir::registerPassManagerCLOptions();
  mlir::registerDefaultTimingManagerCLOptions();
  if (!llvm::cl::ParseCommandLineOptions(theirs.size(), theirs.data(), "", &llvm::errs()))
    std::exit(2);
  return ours;
}

namespace {

struct CommandLine {
  CommandLine();
  /// Completes `options` from the parsed arguments.
  void resolve();
  void resolveTarget();
  void addStateOptions();
  void resolveState();
  void addInt8Options();
  void resolveInt8();

  CLI::App app{"Compiles a neural network into a plan that runs in one fixed arena.", "nncc"};
  CompileOptions options;
  std::vector<std::string> shapes, dimensions, bounds, constants, states;
  std::string target = "cpu", precision = "f32", isa, emit, budget, preference, method = "minmax",
              stateType = "f32";
  bool wantsInt8 = false, onlyDescribes = false;
  Int8Options int8;
  TrainingFlags training;
};

CommandLine::CommandLine() {
  addExamples(app,
              {"nncc model.onnx -o model.plan",
               "nncc model-symbol.json --shape data=1x3x224x224 --memory-budget 4MB -o model.plan",
               "nncc decoder.onnx --context 2048 --weights int8 --state-type f16 -o chat.plan",
               "nncc model.onnx --int8 --calibrate samples.npz -o int8.plan",
               "nncc model.onnx --train --loss cross-entropy --optimizer adam -o train.plan"},
              "MLIR's own --mlir-print-ir-* and --mlir-timing flags work too.");
  app.add_flag_callback(
         "--list-operators",
         [] {
           std::fputs(describeOperators().c_str(), stdout);
           throw CLI::Success();
         },
         "List the operators that can be imported")
      ->trigger_on_parse();

  app.option_defaults()->group("Model");
  app.add_option("MODEL", options.import.model,
                 "An ONNX, MXNet symbol JSON or nn-dialect MLIR file")
      ->required();
  app.add_option("--params", options.import.params,
                 "The weights, as .params or .npz; by default the model's own")
      ->type_name("FILE");
  app.add_option("--shape", shapes,
                 "An input's shape, with a range for any size that is chosen at run time; repeated "
                 "for one input, it adds an entry point")
      ->type_name("NAME=1x3x224x32..960")
      ->allow_extra_args(false);
  app.add_option("--dim", dimensions, "A size or a range, by the model's own symbol; repeatable")
      ->type_name("NAME=1..512")
      ->allow_extra_args(false);
  app.add_option("--bound", bounds, "The most for sizes that depend on data, or for one node's")
      ->type_name("[NAME=]N")
      ->allow_extra_args(false);
  app.add_option("--constant", constants, "Fix an input's value, from a file or as in sr=16000")
      ->type_name("NAME=FILE.npy")
      ->allow_extra_args(false);
  app.add_option("--input", options.import.inputs,
                 "Start the graph at this node's result, which becomes an input; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
  app.add_option("--output", options.import.outputs, "End the graph at this node; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false);
  app.add_flag("--random-weights", options.import.randomWeights,
               "Make up missing weights, for sizing and timing");
  app.add_flag("--describe", onlyDescribes,
               "Print an ONNX file's inputs, outputs and metadata as JSON, and compile nothing");

  app.option_defaults()->group("Plan");
  app.add_option("-o", options.output, "The file to write")->type_name("PLAN");
  app.add_option("--target", target, "The backend")
      ->check(CLI::IsMember({"cpu", "cuda", "reference"}))
      ->capture_default_str();
  app.add_option("--isa", isa,
                 "The instruction set to size and pack for; by default this machine's")
      ->check(CLI::IsMember(isaNames()));
  // Release 1.0.0 needed it for what is now always so.
  app.add_flag("--no-onednn")->group("");
  options.target.workers = defaultThreadCount();
  app.add_option("--threads", options.target.workers, "The most workers that the plan may use")
      ->check(CLI::Range(1, maxThreads))
      ->capture_default_str();
  CLI::Option *rounding =
      app.add_option("--precision", precision, "What float products read; tf32 is for cuda")
          ->check(CLI::IsMember({"f32", "tf32", "bf16"}))
          ->capture_default_str();
  app.add_flag_callback(
         "--tf32", [this] { precision = "tf32"; }, "The same as --precision tf32")
      ->excludes(rounding);
  app.add_option("--weights", options.weights,
                 "How layers and embeddings store them; by default as the model does")
      ->check(CLI::IsMember({"f32", "f16", "bf16", "int8", "int4"}));
  app.add_option("--memory-budget", budget, "The largest arena allowed; MB is 10^6 and MiB is 2^20")
      ->type_name("512MB");
  app.add_option("--prefer", preference, "The default is between the two")
      ->check(CLI::IsMember({"speed", "memory"}));
  app.add_flag("--memory-curve", options.wantsMemoryCurve,
               "Print the time that each smaller arena would cost");
  app.add_flag_callback("--progress", io::Progress::useLines,
                        "Say every few seconds what is going on, even when not on a terminal");

  addStateOptions();
  addInt8Options();
  addImageFlags(app, int8.images);
  training.addTo(app);

  app.option_defaults()->group("Debugging");
  app.add_option("--disable-pass", options.disabledPasses, "Skip a pass; repeatable")
      ->check(CLI::IsMember(optionalPasses()))
      ->allow_extra_args(false);
  app.add_option("--emit", emit, "Write MLIR in this dialect, to -o or standard output")
      ->check(CLI::IsMember({"nn", "plan"}));
}

void CommandLine::resolveTarget() {
  if (precision != "f32" && target != "cuda" && (precision != "bf16" || target != "cpu"))
    throw UsageError(text("--precision {} needs --target {}cuda", precision,
                          precision == "bf16" ? "cpu or " : ""));
  if (precision == "bf16" && wantsInt8)
    throw UsageError("--int8 and --precision bf16 exclude each other");
  if (!options.weights.empty() && options.weights != "f32" && (target == "cuda" || wantsInt8))
    throw UsageError(text("--weights {} is for a CPU, without --int8", options.weights));
  if (target == "cuda" && !isa.empty())
    throw UsageError("--isa is for CPUs; a cuda plan runs on any GPU");
  options.target.backend = llvm::StringSwitch<Backend>(target)
                               .Case("cuda", Backend::Cuda)
                               .Case("reference", Backend::Reference)
                               .Default(Backend::Cpu);
  options.target.precision = llvm::StringSwitch<Precision>(precision)
                                 .Case("tf32", Precision::Tf32)
                                 .Case("bf16", Precision::Bf16)
                                 .Default(Precision::F32);
  options.target.isa = findIsa(isa).value_or(hostIsa());
}

void CommandLine::addStateOptions() {
  app.option_defaults()->group("State");
  app.add_option("--state", states,
                 "Each such output is the next run's input, and lives in the arena; repeatable")
      ->type_name("'OUTPUT*=INPUT*'")
      ->allow_extra_args(false);
  constexpr int64_t longest = 1 << 24;
  app.add_option("--context", options.import.state.context,
                 "Keep the cache of a decoder with Hugging Face's names, for so many tokens")
      ->type_name("N")
      ->check(CLI::Range(int64_t{2}, longest));
  app.add_option("--state-type", stateType, "How state is stored")
      ->check(CLI::IsMember({"f32", "f16"}))
      ->capture_default_str();
}

void CommandLine::resolveState() {
  StateOptions &state = options.import.state;
  for (const std::string &argument : states) {
    auto [output, input] = parseAssignment(argument, "--state 'OUTPUT*=INPUT*'");
    if (llvm::count(output, '*') > 1 || llvm::count(output, '*') != llvm::count(input, '*'))
      throw UsageError(text("--state: expected one * on each side of '{}', or none", argument));
    state.feedbacks.push_back({output, input});
  }
  state.type = stateType == "f16" ? ElementType::F16 : ElementType::F32;
  if (app.count("--state-type") > 0 && !state.isWanted())
    throw UsageError("--state-type needs --state or --context");
  if (state.isWanted() && (training.isWanted || options.import.shapes.size() > 1))
    throw UsageError("--state and --context are for inference, with one --shape for each input");
}

void CommandLine::addInt8Options() {
  app.option_defaults()->group("int8");
  CLI::Option *flag =
      app.add_flag("--int8", wantsInt8, "Quantize a float model; a quantized one needs no flag");
  CLI::Option *data =
      app.add_option("--calibrate", int8.data,
                     "Sample inputs: one array for each, or an image, or a folder of images")
          ->type_name("DATA.npz")
          ->needs(flag);
  CLI::Option *table = app.add_option("--ranges", int8.ranges,
                                      "Use saved ranges; any data then serves for the report")
                           ->type_name("FILE.csv")
                           ->needs(flag);
  app.add_option("--calibration", method, "How to choose ranges")
      ->check(CLI::IsMember({"minmax", "entropy", "percentile"}))
      ->capture_default_str()
      ->needs(data)
      ->excludes(table);
  app.add_option("--percentile", int8.percentile, "How much of each tensor that method keeps")
      ->check(CLI::Range(50.0, 100.0))
      ->capture_default_str();
  app.add_option("--save-ranges", int8.savedRanges, "Save the ranges as an editable table")
      ->type_name("FILE.csv")
      ->needs(flag);
  app.add_option("--keep-float", int8.keepFloat, "Leave this layer in float; repeatable")
      ->type_name("NAME")
      ->allow_extra_args(false)
      ->needs(flag);
  app.add_flag("--force-int8", int8.force, "Also quantize layers that it would not speed up")
      ->needs(flag);
}

void CommandLine::resolveInt8() {
  using Method = Int8Options::Method;
  if (app.count("--percentile") > 0 && method != "percentile")
    throw UsageError("--percentile needs --calibration percentile");
  if (!wantsInt8)
    return;
  if (int8.data.empty() && int8.ranges.empty())
    throw UsageError("--int8 needs --calibrate DATA.npz or --ranges FILE.csv");
  if (std::filesystem::absolute(options.output).lexically_normal() ==
      (std::filesystem::current_path() / int8.savedRanges).lexically_normal())
    throw UsageError("-o and --save-ranges name the same file");
  options.import.beforeReading(int8.data);
  io::requireDistinct(int8.ranges, options.output);
  int8.method = llvm::StringSwitch<Method>(method)
                    .Case("entropy", Method::Entropy)
                    .Case("percentile", Method::Percentile)
                    .Default(Method::MinMax);
  options.int8 = int8;
}

void CommandLine::resolve() {
  using Emit = CompileOptions::Emit;
  options.emit = llvm::StringSwitch<Emit>(emit)
                     .Case("nn", Emit::NN)
                     .Case("plan", Emit::Plan)
                     .Default(Emit::Binary);
  if (options.output.empty() && options.emit == Emit::Binary && !options.wantsMemoryCurve)
    throw UsageError("name the plan to write with -o PLAN");
  if (options.wantsMemoryCurve && options.emit != Emit::Binary)
    throw UsageError("--memory-curve and --emit exclude each other");
  if (options.output.empty() && options.emit != Emit::Binary)
    options.output = "-";
  options.import.beforeReading =
      [outputs = std::array{options.output, int8.savedRanges}](const std::string &path) {
        for (const std::string &output : outputs)
          io::requireDistinct(path, output);
      };
  resolveInt8();
  resolveTarget();
  if (!budget.empty())
    options.memoryBudget = parseBytes(budget);
  using Preference = CompileOptions::Preference;
  options.preference = llvm::StringSwitch<Preference>(preference)
                           .Case("speed", Preference::Speed)
                           .Case("memory", Preference::Memory)
                           .Default(Preference::Balance);
  options.import.shapes = parseShapes(shapes);
  options.import.dimensions = parseDimensions(dimensions);
  options.import.bounds = parseBounds(bounds);
  resolveState();
  training.resolve(app, options);
  for (const std::string &argument : constants) {
    auto [name, path] = parseAssignment(argument, "--constant NAME=FILE.npy");
    std::optional<Array> literal =
        std::filesystem::exists(path) ? std::nullopt : parseLiteral(path);
    if (!literal)
      options.import.beforeReading(path);
    options.import.constants[name] = literal ? *literal : io::readNpy(path);
  }
}

} // namespace

int main(int argc, char **argv) { // NOLINT(bugprone-exception-escape): only if options clash.
  llvm::install_bad_alloc_error_handler([](void *, const char *, bool) {
    std::fputs("error: out of memory\n", stderr);
    std::_Exit(1);
  });
  std::vector<char *> arguments = applyMlirFlags({argv, static_cast<size_t>(argc)});
  CommandLine commandLine;
  return runTool(commandLine.app, arguments.size(), arguments.data(), [&] {
    if (commandLine.onlyDescribes) {
      std::puts(describeModel(commandLine.options.import).c_str());
      return 0;
    }
    commandLine.resolve();
    Compilation compilation = compile(commandLine.options);
    if (compilation.plan)
      printSummary(*compilation.plan);
    if (commandLine.options.emit == CompileOptions::Emit::Binary)
      std::fputs(compilation.report.c_str(), stdout);
    return 0;
  });
}
