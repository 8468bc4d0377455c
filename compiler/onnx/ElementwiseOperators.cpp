#include "compiler/import/Layers.h"
#include "compiler/onnx/Operators.h"
#include "compiler/onnx/Tensor.h"

namespace nncc::onnx {

using enum Function;

/// The second input. Before opset 7, attributes said how it lines up with the first.
static Value rightOperand(Node &node, Builder &b) {
  Value left = node.input(0), right = node.input(1);
  if (node.opset >= 7 || !node.flag("broadcast") || !node.has("axis")) {
    if (node.opset < 7)
      node.ignore({"axis"});
    return right;
  }
  Sizes shape = sizesOf(right);
  shape.resize(std::max<int64_t>(rankOf(left) - nn::resolveAxis(node.integer("axis"), rankOf(left)),
                                 shape.size()),
               1);
  return b.reshape(right, shape);
}

static Value power(Node &node, Builder &b) {
  Value base = node.input(0), exponent = rightOperand(node, b);
  auto raiseAs = [&](ElementType type) {
    return b.cast(b.map(Pow, {b.cast(base, type), b.cast(exponent, type)}), typeOf(base));
  };
  if (typeOf(base) == ElementType::F32)
    return raiseAs(ElementType::F32);
  if (typeOf(exponent) != ElementType::F32)
    return raiseAs(ElementType::I64);
  // A float would lose the last digits of a large whole power.
  Value isWhole = b.map(Equal, {exponent, b.map(Abs, b.map(Floor, exponent))});
  return b.select(isWhole, raiseAs(ElementType::I64), raiseAs(ElementType::F32));
}

static Value clip(Node &node, Builder &b) {
  Value x = node.input();
  auto bound = [&](const char *name, size_t input) {
    return node.has(name) ? b.scalar(node.real(name), typeOf(x)) : node.optionalInput(input);
  };
  Value low = bound("min", 1), high = bound("max", 2);
  if (low && high)
    return b.map(Clip, {x, low, high});
  return low ? b.map(Max, {x, low}) : high ? b.map(Min, {x, high}) : x;
}

/// In training, equal operands of a minimum or a maximum share its gradient, as in PyTorch.
static Value combine(Node &node, Builder &b, Function function, Value x, Value y) {
  Value result = b.map(function, {x, y});
  if (function == Add || !node.mode.trains || typeOf(x) != ElementType::F32)
    return result;
  return b.select(b.map(Equal, {x, y}), b.add(b.mul(x, 0.5), b.mul(y, 0.5)), result);
}

static Value combineAll(Node &node, Builder &b, Function function) {
  Value total;
  for (Value input : node.inputs())
    total = total ? combine(node, b, function, total, input) : input;
  return total;
}

static void addDirectOperators(OperatorTable &table) {
  static constexpr std::pair<const char *, Function> unary[] = {
      {"Abs", Abs},           {"Acos", Acos},
      {"Acosh", Acosh},       {"Asin", Asin},
      {"Asinh", Asinh},       {"Atan", Atan},
      {"Atanh", Atanh},       {"Ceil", Ceil},
      {"Cos", Cos},           {"Cosh", Cosh},
      {"Erf", Erf},           {"Exp", Exp},
      {"Floor", Floor},       {"HardSwish", HardSwish},
      {"Log", Log},           {"Neg", Neg},
      {"Relu", Relu},         {"Round", RoundEven},
      {"Sigmoid", Sigmoid},   {"Sign", Sign},
      {"Sin", Sin},           {"Sinh", Sinh},
      {"Softplus", Softplus}, {"Sqrt", Sqrt},
      {"Tan", Tan},           {"Tanh", Tanh}};
  for (auto [name, function] : unary)
    table.add(name, [function](Node &node, Builder &b) { return b.map(function, node.input()); });

  static constexpr std::pair<const char *, Function> binary[] = {{"Add", Add},
                                                                 {"And", Min},
                                                                 {"BitwiseAnd", BitAnd},
                                                                 {"BitwiseOr", BitOr},
                                                                 {"BitwiseXor", BitXor},
                                                                 {"Div", Div},
                                                                 {"Equal", Equal},
                                                                 {"Less", Less},
                                                                 {"LessOrEqual", LessEqual},
                                                                 {"Mul", Mul},
                                                                 {"Or", Max},
                                                                 {"Sub", Sub},
                                                                 {"Xor", NotEqual}};
  for (auto [name, function] : binary)
    table.add(name, [function](Node &node, Builder &b) {
      return b.map(function, {node.input(), rightOperand(node, b)});
    });
  for (auto [name, function] : {std::pair("Greater", Less), {"GreaterOrEqual", LessEqual}})
    table.add(name, [function](Node &node, Builder &b) {
      return b.map(function, {rightOperand(node, b), node.input()});
    });
  for (auto [name, function] : {std::pair("Sum", Add), {"Min", Min}, {"Max", Max}})
    table.add(name, [function](Node &node, Builder &b) { return combineAll(node, b, function); });
}

static void addActivations(OperatorTable &table) {
  table.add("Clip", clip);
  table.add("Elu", [](Node &node, Builder &b) {
    return b.map(Elu, {node.input(), node.real("alpha", 1)});
  });
  table.add("Gelu", [](Node &node, Builder &b) {
    return b.map(node.choice("approximate", {"none", "tanh"}) == "tanh" ? GeluTanh : Gelu,
                 node.input());
  });
  table.add("HardSigmoid", [](Node &node, Builder &b) {
    return b.map(HardSigmoid, {node.input(), node.real("alpha", 0.2), node.real("beta", 0.5)});
  });
  table.add("LeakyRelu", [](Node &node, Builder &b) {
    return b.map(LeakyRelu, {node.input(), node.real("alpha", 0.01)});
  });
  table.add("PRelu", [](Node &node, Builder &b) {
    Value x = node.input(), slope = node.input(1);
    if (node.opset < 7 && rankOf(slope) == 1 && rankOf(x) > 1)
      slope = b.alongAxis(slope, 1, rankOf(x));
    return b.map(LeakyRelu, {x, slope});
  });
  table.add("Selu", [](Node &node, Builder &b) {
    return compose::selu(b, node.input(), node.real("alpha", 1.6732632),
                         node.real("gamma", 1.050701));
  });
  table.add("Softsign", [](Node &node, Builder &b) { return compose::softsign(b, node.input()); });
}

void addElementwiseOperators(OperatorTable &table) {
  addDirectOperators(table);
  addActivations(table);
  table.add("Pow", power);
  table.add("Mean", [](Node &node, Builder &b) {
    return b.div(combineAll(node, b, Add), static_cast<double>(node.arguments.size()));
  });
  table.add("Reciprocal", [](Node &node, Builder &b) { return b.div(1, node.input()); });
  table.add("Mod", [](Node &node, Builder &b) {
    return b.map(node.flag("fmod") ? Rem : Mod, {node.input(0), node.input(1)});
  });
  table.add("BitShift", [](Node &node, Builder &b) {
    return b.map(node.choice("direction", {"LEFT", "RIGHT"}) == "LEFT" ? ShiftLeft : ShiftRight,
                 {node.input(0), node.input(1)});
  });
  table.add("BitwiseNot",
            [](Node &node, Builder &b) { return b.sub(b.map(Neg, node.input()), 1); });
  table.add("Not", [](Node &node, Builder &b) { return b.map(Equal, {node.input(), 0}); });
  table.add("IsNaN",
            [](Node &node, Builder &b) { return b.map(NotEqual, {node.input(), node.input()}); });
  table.add("IsInf", [](Node &node, Builder &b) {
    // Nothing equals NaN.
    Value isHigh =
        b.map(Equal, {node.input(), node.flag("detect_positive", true) ? INFINITY : NAN});
    return b.map(
        Max, {isHigh,
              b.map(Equal, {node.input(), node.flag("detect_negative", true) ? -INFINITY : NAN})});
  });
  table.add("Where", [](Node &node, Builder &b) {
    return b.select(node.input(0), node.input(1), node.input(2));
  });

  // `round_mode` is for a type that is refused.
  table.add("Cast", [](Node &node, Builder &b) {
    node.ignore({"round_mode"});
    return castAs(b, node.input(), storedTypeOf(node.integer("to")), node.flag("saturate", true));
  });
  table.add("CastLike", [](Node &node, Builder &b) {
    node.ignore({"round_mode"});
    StoredType computed = StoredType::of(typeOf(node.input(1)));
    return castAs(b, node.input(0), node.arguments[1].declaredType.value_or(computed),
                  node.flag("saturate", true));
  });
}

} // namespace nncc::onnx
