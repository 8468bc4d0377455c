#include "passes/simplify/ScoreProgram.h"

#include "mlir/IR/TypeUtilities.h"

namespace nncc {

Value beforeRegrouping(Value value) {
  auto reshape = value.getDefiningOp<nn::ReshapeOp>();
  if (!reshape)
    return nullptr;
  const Sizes from = sizesOf(reshape.getInput()), to = sizesOf(value);
  const bool keepsMatrices =
      from.size() >= 2 && to.size() >= 2 && std::equal(from.end() - 2, from.end(), to.end() - 2);
  return keepsMatrices ? reshape.getInput() : Value();
}

/// A bound on the magnitudes of some integers, such as positions. Infinite if none is known.
static double magnitudeOf(Value value, int depthLeft = 12) {
  Operation *op = value.getDefiningOp();
  if (typeOf(value) == ElementType::Bool)
    return 1;
  if (!op || depthLeft == 0 || holdsFloats(typeOf(value)))
    return INFINITY;
  if (isa<nn::ViewOp>(op))
    return magnitudeOf(op->getOperand(0), depthLeft - 1);
  double bound = 0;
  if (isa<nn::ConstantOp>(op)) {
    for (double element : nn::evaluate(value).values<double>())
      bound = std::max(bound, std::abs(element));
    return bound;
  }
  if (isa<nn::IotaOp>(op)) {
    for (const char *name : {"first", "count"}) {
      const Interval range = toSizes(op->getAttr(name))[0].bounds();
      bound += std::max(-range.least, range.most);
    }
    return bound;
  }
  auto map = dyn_cast<nn::MapOp>(op);
  const bool adds = map && llvm::is_contained({Function::Add, Function::Sub, Function::Identity},
                                              map.getFunction());
  if (!adds || sizeOf(typeOf(value)) < 4)
    return INFINITY;
  for (Value input : map.getInputs())
    bound += magnitudeOf(input, depthLeft - 1);
  return bound;
}

/// Whether computing it in floats, and not storing it, gives the same.
static bool isExactInFloat(nn::MapOp map) {
  constexpr double largestExact = 1 << 24;
  auto isExact = [](Value x) {
    return typeOf(x) == ElementType::F32 || magnitudeOf(x) <= largestExact;
  };
  auto isBool = [](Value x) { return typeOf(x) == ElementType::Bool; };
  const std::optional<Function> function = map.getFunction();
  if (!function || !isDefinedOnFloats(*function) || !llvm::all_of(map.getInputs(), isExact))
    return false;
  if (!isBool(map))
    return isExact(map);
  const bool picks = llvm::is_contained(
      {Function::Identity, Function::Min, Function::Max, Function::Select}, *function);
  return isComparison(*function) || (picks && llvm::all_of(map.getInputs(), isBool));
}

namespace {

/// A constant mask with two values, of which one covers consecutive keys for each query. Causal and
/// sliding ones are such, once a model of a fixed size has had them folded.
struct Band {
  static std::optional<Band> of(Value mask) {
    if (!mask.getDefiningOp<nn::ConstantOp>() || rankOf(mask) < 2 ||
        (typeOf(mask) != ElementType::F32 && typeOf(mask) != ElementType::Bool))
      return std::nullopt;
    const int64_t queries = nn::sizeAlong(mask, -2), keys = nn::sizeAlong(mask, -1);
    if (std::min(queries, keys) < 2 || queries * keys != plannedElementsOf(mask))
      return std::nullopt;

    const std::vector<float> all = nn::evaluate(mask).values<float>();
    const auto [least, most] = std::ranges::minmax(all);
    // A mask may mark what is hidden, as well as what is seen.
    for (Band band : {Band{most, least}, Band{least, most}}) {
      for (ArrayRef<float> rest = all; !rest.empty() && band.addRow(rest.take_front(keys));)
        rest = rest.drop_front(keys);
      if (std::ssize(band.ends) == queries)
        return band;
    }
    return std::nullopt;
  }

  bool addRow(ArrayRef<float> row) {
    auto isInside = [&](float x) { return x == inside; };
    auto isOutside = [&](float x) { return x == outside; };
    const ArrayRef<float> fromBegin = row.drop_while(isOutside),
                          fromEnd = fromBegin.drop_while(isInside);
    if (!llvm::all_of(fromEnd, isOutside))
      return false;
    begins.push_back(row.size() - fromBegin.size());
    ends.push_back(row.size() - fromEnd.size());
    return true;
  }

  float inside, outside;
  std::vector<float> begins = {}, ends = {};
};

class Collector {
public:
  using Argument = Program::Argument;
  /// Takes a tensor that broadcasts to some value's shape to one that broadcasts to the scores'.
  using View = std::function<Value(Value)>;

  Collector(nn::Builder &b, Value products, float scale, bool takesMasks)
      : b(b), products(products), takesMasks(takesMasks) {
    if (scale != 1)
      scaled = result.program.append(Function::Mul, {scaled, result.program.addLiteral(scale)});
  }

  Argument collect(Value value, const View &view) {
    if (value == products)
      return scaled;
    if (std::optional<float> scalar = nn::getScalar(value))
      return result.program.addLiteral(*scalar);
    if (const std::optional<Band> band = takesMasks ? Band::of(value) : std::nullopt)
      return collectBand(*band, nn::sizeAlong(value, -1), view);
    if (!fits() || !isTaken(value))
      return termFor(view(value));
    Operation *op = value.getDefiningOp();
    if (auto map = dyn_cast<nn::MapOp>(op)) {
      std::vector<Argument> arguments;
      for (Value input : map.getInputs())
        arguments.push_back(collect(input, view));
      return result.program.append(map.getFunction().value_or(Function::Identity), arguments);
    }
    if (isa<nn::BroadcastOp>(op))
      return collect(op->getOperand(0), view);
    return collect(op->getOperand(0), [&](Value part) {
      Value whole = b.broadcast(part, sizesOf(op->getOperand(0)));
      Operation *twin = b.ops.clone(*op);
      twin->setOperand(0, whole);
      twin->getResult(0).setType(tensorType(mlir::getElementTypeOrSelf(part), sizesOf(value)));
      return view(twin->getResult(0));
    });
  }

  bool fits() const {
    const auto &[instructions, literals] = result.program;
    return 1 + result.terms.size() + instructions.size() + literals.size() <= Program::maxValues;
  }

  ScoreProgram result;

private:
  Argument collectBand(const Band &band, int64_t keys, const View &view) {
    Program &program = result.program;
    auto byQuery = [&](const std::vector<float> &positions) {
      return termFor(
          view(b.constant(Array::of(ElementType::F32, {std::ssize(positions), 1}, positions))));
    };
    const Argument key = termFor(view(b.iota(keys)));
    const Argument isInside = program.append(
        Function::Min, {program.append(Function::LessEqual, {byQuery(band.begins), key}),
                        program.append(Function::Less, {key, byQuery(band.ends)})});
    return program.append(Function::Select, {isInside, program.addLiteral(band.inside),
                                             program.addLiteral(band.outside)});
  }

  /// Whether the program computes `value` itself, rather than reading it.
  bool isTaken(Value value) const {
    return followsProducts(value) || (takesMasks && isMask(value));
  }

  bool followsProducts(Value value) const {
    // Whatever follows the products has their elements, and comes after them.
    Operation *op = value.getDefiningOp();
    if (value == products)
      return true;
    if (!op || !products.getDefiningOp()->isBeforeInBlock(op) ||
        plannedElementsOf(value) != plannedElementsOf(products) ||
        !isa<nn::MapOp, nn::ReshapeOp>(op))
      return false;
    return llvm::any_of(op->getOperands(), [&](Value input) { return followsProducts(input); });
  }

  /// Whether it is, or is a view of, a map with a value for each query and key.
  static bool isMask(Value value) {
    Operation *op = value.getDefiningOp();
    // A term whose axes were merged would have to be copied whole.
    const bool splitsAxes = beforeRegrouping(value) && rankOf(value) > rankOf(op->getOperand(0));
    if (splitsAxes || llvm::isa_and_present<nn::BroadcastOp, nn::SliceOp, nn::TransposeOp>(op))
      return isMask(op->getOperand(0));
    auto map = value.getDefiningOp<nn::MapOp>();
    return map && rankOf(value) >= 2 && nn::extentAlong(value, -1) != 1 &&
           nn::extentAlong(value, -2) != 1 && isExactInFloat(map);
  }

  Argument termFor(Value term) {
    if (!llvm::is_contained(result.terms, term))
      result.terms.push_back(term);
    return {Argument::Input,
            static_cast<int>(llvm::find(result.terms, term) - result.terms.begin()) + 1};
  }

  nn::Builder &b;
  Value products;
  bool takesMasks;
  Argument scaled = {Argument::Input, 0};
};

} // namespace

std::optional<ScoreProgram> ScoreProgram::between(nn::Builder &b, Value products, float scale,
                                                  Value scores, const Sizes &shape) {
  auto regroup = [&](Value term) {
    return sizesOf(scores) == shape ? term : b.reshape(b.broadcast(term, sizesOf(scores)), shape);
  };
  for (bool takesMasks : {true, false}) {
    Collector collector(b, products, scale, takesMasks);
    collector.collect(scores, regroup);
    if (collector.fits())
      return collector.result;
  }
  return std::nullopt;
}

} // namespace nncc
