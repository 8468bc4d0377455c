// Runs a layer with a weight as one of oneDNN's convolutions.

#include "runtime/backends/Workers.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/StagedInput.h"
#include "runtime/core/Copy.h"

namespace nncc::cpu {
namespace {

using enum LinearLayer::Input;

/// Runs a layer as one primitive. Its scratch holds oneDNN's own, and then what it adds.
class Convolution : public Primitive {
public:
  Convolution(const Call &call, const LinearLayer &layer, const ConvolutionProblem &problem,
              const dnnl::primitive_desc &chosen, const Packing &packing)
      : Primitive(chosen), weightType(call.inputs[Weight].type),
        shiftsAt(layer.hasMultipliers ? call.inputs[Bias].shape[1] : 0) {
    attributeLayout = {{shiftsAt}, dnnl::memory::data_type::f32, dnnl::memory::format_tag::a};
    if (layer.hasResidual)
      copyResidual = selectConversion(call.inputs[Residual], call.outputs[0]);
    if (problem.adaptation.stagesInput()) {
      stagedInput.emplace(call, layer, problem);
      stagedAt = reserve(problem.source.byteRange().second);
    }
    if (call.inputs[Weight].packing == packing)
      return;
    if (call.constantWeight) {
      repacking = packing;
    } else {
      packingOnEachRun = packing;
      packedAt = reserve(packing.storedElements() * sizeOf(weightType));
    }
  }

  void run(const Buffers &buffers) const final {
    auto *scratch = static_cast<std::byte *>(buffers.scratch);
    // oneDNN adds to what the destination holds.
    if (copyResidual && buffers.inputs[Residual] != buffers.outputs[0])
      copyResidual->run({buffers.inputs.subspan(Residual), buffers.outputs});
    std::array inputs = {buffers.inputs[Data], buffers.inputs[Weight], buffers.inputs[Bias]};
    if (stagedInput)
      stagedInput->write(std::exchange(inputs[Data], scratch + stagedAt), scratch + stagedAt);
    if (packingOnEachRun)
      repack(weightType, std::exchange(inputs[Weight], scratch + packedAt),
             Packing::rowMajor(packingOnEachRun->shape), scratch + packedAt, *packingOnEachRun);
    compute({inputs, buffers.outputs, scratch});
  }

protected:
  virtual void compute(const Buffers &buffers) const {
    convolve(buffers, buffers.inputs[Data], buffers.outputs[0], buffers.scratch);
  }

  void convolve(const Buffers &buffers, const void *source, void *destination,
                void *scratch) const {
    execute(
        {{DNNL_ARG_SRC, source},
         {DNNL_ARG_WEIGHTS, buffers.inputs[Weight]},
         {DNNL_ARG_ATTR_SCALES | DNNL_ARG_WEIGHTS, shiftsAt > 0 ? buffers.input(Bias) : nullptr},
         {DNNL_ARG_BIAS, buffers.input(Bias) + shiftsAt},
         {DNNL_ARG_DST, destination},
         {DNNL_ARG_SCRATCHPAD, scratch}});
  }

  /// Adds `bytes` to the scratch, and returns where they start.
  int64_t reserve(int64_t bytes) {
    int64_t start = alignUp(scratchBytes);
    scratchBytes = start + bytes;
    return start;
  }

private:
  ElementType weightType;
  int64_t shiftsAt, stagedAt = 0, packedAt = 0;
  Selection copyResidual;
  std::optional<StagedInput> stagedInput;
  std::optional<Packing> packingOnEachRun;
};

/// Writes a row-major result, which oneDNN cannot: each worker computes a band of rows that fits in
/// its cache, and transposes it from there.
class BandedConvolution final : public Convolution {
public:
  BandedConvolution(const Call &call, const LinearLayer &layer, const ConvolutionProblem &problem,
                    const dnnl::primitive_desc &chosen, const Packing &packing, int teams)
      : Convolution(call, layer, problem, chosen, packing), source(problem.source),
        result(call.outputs[0]), rows(problem.adaptation.bandRows),
        rowStep(layer.window.strides[0]), teams(teams),
        bandBytes(alignUp(problem.destination.byteRange().second)),
        teamBytes(bandBytes + alignUp(chosen.scratchpad_desc().get_size())),
        teamsAt(reserve(teams * teamBytes)) {
    for (int64_t height : {rows, (result.shape[2] - 1) % rows + 1}) {
      Layout from = problem.destination, to = result;
      from.shape[2] = height;
      to.shape = from.shape;
      transposers.push_back(selectCopy(from, to));
    }
  }

private:
  void compute(const Buffers &buffers) const override {
    int64_t height = result.shape[2], bands = ceilDiv(height, rows),
            count = result.shape[0] * bands;
    runTeams(teams, [&](int team) {
      std::byte *band = static_cast<std::byte *>(buffers.scratch) + teamsAt + team * teamBytes;
      for (int64_t item = count * team / teams; item < count * (team + 1) / teams; ++item) {
        // The last band starts early, so that one primitive serves for all.
        int64_t image = item / bands, wanted = item % bands * rows,
                first = std::min(wanted, height - rows);
        int64_t place = image * source.strides[0] + first * rowStep * source.strides[2];
        convolve(buffers, buffers.input<std::byte>(Data) + place * sizeOf(source.type), band,
                 band + bandBytes);
        const void *from =
            band + (wanted - first) * result.shape[3] * result.shape[1] * sizeOf(result.type);
        void *to = buffers.output<std::byte>() +
                   (image * result.strides[0] + wanted * result.strides[2]) * sizeOf(result.type);
        transposers[first != wanted]->run({{&from, 1}, {&to, 1}});
      }
    });
  }

  Layout source, result;
  int64_t rows, rowStep;
  int teams;
  int64_t bandBytes, teamBytes, teamsAt;
  /// For a whole band, and for what the last one adds.
  std::vector<Selection> transposers;
};

class Selector {
public:
  Selector(const Call &call, const LinearLayer &layer) : call(call), layer(layer) {
    // Waking the other workers would take longer than a small layer does.
    constexpr double smallLayer = 1 << 18;
    const Layout &weight = call.inputs[Weight], &result = call.outputs[0];
    double products = static_cast<double>(result.elements()) * weight.elements() / weight.shape[0];
    threads =
        products < smallLayer && weight.elements() < smallLayer / 4 ? 1 : omp_get_max_threads();

    bool isDepthwise = layer.groups > 1 && weight.shape[0] == layer.groups && weight.shape[1] == 1;
    maySaturate = layer.isInteger && !isDepthwise && !call.has("narrow_weight");
    Adaptation least;
    if (layer.kind != LinearLayer::Dense && !result.isChannelsLast()) {
      constexpr int64_t bandElements = 1 << 15;
      int64_t height = result.shape[2], shared = ceilDiv(height * result.shape[0], threads);
      least.bandRows = std::clamp<int64_t>(bandElements / result.shape[1] / result.shape[3], 1,
                                           std::min(height, shared));
    }
    bool canPad = layer.kind == LinearLayer::Convolution && layer.window.hasPadding();
    least.padsInput = canPad && (layer.padValue != 0 || least.bandRows > 0);
    // Some kernels refuse padding that is wide for the image.
    for (bool pads : {false, true})
      for (bool spreads : {false, true})
        if ((pads ? canPad : !least.padsInput) && (!spreads || maySaturate))
          adaptations.push_back({pads, spreads, least.bandRows});
  }

  /// The first way that is exact and fits in `scratchLimit`, with the weight as it is if `inPlace`.
  Selection find(bool inPlace, int64_t scratchLimit = std::numeric_limits<int64_t>::max()) const {
    for (Adaptation adaptation : adaptations) {
      WorkerScope workers(adaptation.bandRows > 0 ? 1 : threads);
      ConvolutionProblem problem(call, layer, adaptation);
      for (dnnl::primitive_desc &candidate : inPlace
                                                 ? problem.candidates(*call.inputs[Weight].packing)
                                                 : std::vector{problem.candidates()})
        for (bool exists = advanceToJit(candidate); exists;
             exists = candidate.next_impl() && advanceToJit(candidate))
          if (Selection made = make(problem, candidate);
              made && made->scratchBytes <= scratchLimit && !(inPlace && made->repacking))
            return made;
    }
    return nullptr;
  }

private:
  Selection make(const ConvolutionProblem &problem, const dnnl::primitive_desc &candidate) const {
    std::optional<Packing> packing = problem.packingFor(candidate);
    if (!packing ||
        (maySaturate && !problem.adaptation.spreadsChannels && addsPairsIn16Bits(candidate)))
      return nullptr;
    if (problem.adaptation.bandRows > 0)
      return std::make_unique<BandedConvolution>(call, layer, problem, candidate, *packing,
                                                 threads);
    return std::make_unique<Convolution>(call, layer, problem, candidate, *packing);
  }

  const Call &call;
  const LinearLayer &layer;
  int threads;
  bool maySaturate;
  /// The cheapest first.
  std::vector<Adaptation> adaptations;
};

/// Copies an input to channels last, and runs another implementation on that.
class Reordering final : public Implementation {
public:
  Reordering(const Layout &from, const Layout &to, Selection layer)
      : copy(selectCopy(from, to)), layer(std::move(layer)),
        copyAt(alignUp(this->layer->scratchBytes)) {
    name = this->layer->name;
    repacking = this->layer->repacking;
    scratchBytes = copyAt + to.byteRange().second;
  }

  void prepare() override { layer->prepare(); }

  void run(const Buffers &buffers) const override {
    void *reordered = static_cast<std::byte *>(buffers.scratch) + copyAt;
    copy->run({buffers.inputs.first(1), {&reordered, 1}});
    std::array<const void *, Residual + 1> inputs;
    std::ranges::copy(buffers.inputs, inputs.begin());
    inputs[Data] = reordered;
    layer->run({{inputs.data(), buffers.inputs.size()}, buffers.outputs, buffers.scratch});
  }

private:
  Selection copy, layer;
  int64_t copyAt;
};

Selection selectReordering(Call call, const LinearLayer &layer,
                           std::optional<int64_t> plannedScratch) {
  Layout from = call.inputs[Data], &to = call.inputs[Data];
  to = Layout::dense(from.type, from.shape, channelsLastOrder(from.rank()));
  if (plannedScratch)
    *plannedScratch -= alignUp(to.byteRange().second);
  Selection inner = selectOneDnnLayer(call, layer, plannedScratch);
  return inner ? std::make_unique<Reordering>(from, to, std::move(inner)) : nullptr;
}

} // namespace

/// oneDNN's generated code has 32-bit displacements, and it finds that out only while generating.
static bool isModest(const Window &window) {
  constexpr int64_t most = 1 << 12;
  for (size_t axis = 0; axis < window.rank(); ++axis)
    if (std::max({window.strides[axis], window.dilations[axis], window.padsBefore[axis],
                  std::abs(window.padsAfter[axis])}) > most)
      return false;
  return true;
}

Selection selectOneDnnLayer(const Call &call, const LinearLayer &layer,
                            std::optional<int64_t> plannedScratch) {
  if (!isModest(layer.window))
    return nullptr;
  if (layer.kind != LinearLayer::Dense && !call.inputs[Data].isChannelsLast())
    return selectReordering(call, layer, plannedScratch);
  const Layout &weight = call.inputs[Weight], &result = call.outputs[0];
  auto suits = layer.kind == LinearLayer::Dense ? &Layout::isRowMajor : &Layout::isChannelsLast;
  bool suitsBands = layer.kind == LinearLayer::Convolution && !layer.hasResidual &&
                    result.rank() == 4 && result.isRowMajor();
  if (!(call.inputs[Data].*suits)() || !((result.*suits)() || suitsBands) ||
      !(weight.packing || weight.isRowMajor()) || !call.inputs[Bias].isRowMajor())
    return nullptr;

  Selector selector(call, layer);
  Selection favourite = selector.find(/*inPlace=*/false);
  if (!plannedScratch || !weight.packing ||
      (favourite && !favourite->repacking && favourite->scratchBytes <= *plannedScratch))
    return favourite;
  // The plan was made for another machine or thread count, but its layout may do.
  Selection inPlace = selector.find(/*inPlace=*/true, *plannedScratch);
  return inPlace ? std::move(inPlace) : std::move(favourite);
}

} // namespace nncc::cpu
