#include "compiler/import/Layers.h"
#include "compiler/mxnet/Operators.h"

#include <numbers>

namespace nncc::mxnet {

using enum Function;
using Operand = Builder::Operand;

static Value activation(Node &node, Builder &b) {
  Value x = node.input();
  node.string("act_type");
  std::string type = node.choice(
      "act_type", {"relu", "sigmoid", "tanh", "softrelu", "softsign", "log_sigmoid", "mish"});
  if (type == "softsign")
    return compose::softsign(b, x);
  if (type == "log_sigmoid")
    return b.map(Neg, b.map(Softplus, b.map(Neg, x)));
  if (type == "mish")
    return b.mul(x, b.map(Tanh, b.map(Softplus, x)));
  return b.map(type == "softrelu" ? Softplus : *findFunction(type), x);
}

static Value leakyRelu(Node &node, Builder &b) {
  Value x = node.input();
  std::string type = node.choice(
      "act_type", {"leaky", "elu", "prelu", "rrelu", "selu", "gelu", "gelu_erf", "gelu_tanh"});
  double slope = node.real("slope", 0.25);
  double meanSlope = (node.real("lower_bound", 0.125) + node.real("upper_bound", 0.334)) / 2;
  require(type != "rrelu" || !node.mode.trains,
          "rrelu's random slopes are not supported in training; use act_type 'leaky'");
  if (type == "selu")
    return compose::selu(b, x);
  if (type.starts_with("gelu"))
    return b.map(type == "gelu_tanh" ? GeluTanh : Gelu, x);
  if (type != "prelu")
    return b.map(type == "elu" ? Elu : LeakyRelu, {x, type == "rrelu" ? meanSlope : slope});
  int64_t axis = std::min<int64_t>(rankOf(x) - 1, 1);
  Value gamma = node.anyWeight(1, {nn::sizeAlong(x, axis)}, WeightRole::Shift);
  return b.map(LeakyRelu, {x, rankOf(gamma) == 1 ? b.alongAxis(gamma, axis, rankOf(x)) : gamma});
}

/// NumPy's operators compute in float what they cannot in integers.
static Value applyUnary(Builder &b, Function function, Value x) {
  bool rounds = function >= Floor && function <= Trunc;
  if (rounds && typeOf(x) != ElementType::F32)
    return x;
  return b.map(function, isDefinedOnIntegers(function) ? x : b.cast(x, ElementType::F32));
}

static void addUnaryOperators(OperatorTable &table) {
  static constexpr std::pair<const char *, Function> direct[] = {
      {"abs _npi_absolute _npi_abs", Abs},
      {"arccos _npi_arccos", Acos},
      {"arccosh _npi_arccosh", Acosh},
      {"arcsin _npi_arcsin", Asin},
      {"arcsinh _npi_arcsinh", Asinh},
      {"arctan _npi_arctan", Atan},
      {"arctanh _npi_arctanh", Atanh},
      {"cbrt _npi_cbrt", Cbrt},
      {"ceil _npi_ceil", Ceil},
      {"cos _npi_cos", Cos},
      {"cosh _npi_cosh", Cosh},
      {"erf _npx_erf", Erf},
      {"exp _npi_exp", Exp},
      {"expm1 _npi_expm1", Expm1},
      {"floor _npi_floor", Floor},
      {"log _npi_log", Log},
      {"log1p _npi_log1p", Log1p},
      {"negative _npi_negative", Neg},
      {"relu _npx_relu", Relu},
      {"round", RoundAway},
      {"sigmoid _npx_sigmoid", Sigmoid},
      {"sign _npi_sign", Sign},
      {"sin _npi_sin", Sin},
      {"sinh _npi_sinh", Sinh},
      {"sqrt _npi_sqrt", Sqrt},
      {"tan _npi_tan", Tan},
      {"tanh _npi_tanh", Tanh},
      {"trunc fix _npi_trunc _npi_fix", Trunc},
  };
  for (auto [names, function] : direct)
    table.add(names,
              [function](Node &node, Builder &b) { return applyUnary(b, function, node.input()); });

  using std::numbers::pi;
  static constexpr std::pair<const char *, Value (*)(Builder &, Value)> composed[] = {
      {"_copy identity _np_copy _npi_copy", [](Builder &, Value x) { return x; }},
      {"degrees _npi_degrees", [](Builder &b, Value x) { return b.mul(x, 180 / pi); }},
      {"log10 _npi_log10",
       [](Builder &b, Value x) { return b.div(applyUnary(b, Log, x), std::numbers::ln10); }},
      {"log2 _npi_log2",
       [](Builder &b, Value x) { return b.div(applyUnary(b, Log, x), std::numbers::ln2); }},
      {"logical_not", [](Builder &b, Value x) { return b.cast(b.map(Equal, {x, 0}), typeOf(x)); }},
      {"_npi_logical_not", [](Builder &b, Value x) { return b.map(Equal, {x, 0}); }},
      {"radians _npi_radians", [](Builder &b, Value x) { return b.mul(x, pi / 180); }},
      {"rcbrt", [](Builder &b, Value x) { return b.div(1, b.map(Cbrt, x)); }},
      {"reciprocal _npi_reciprocal", [](Builder &b, Value x) { return b.div(1, x); }},
      // Unlike C's, MXNet's takes the lower integer on a tie.
      {"rint _npi_rint",
       [](Builder &b, Value x) {
         Value below = b.map(Floor, x);
         return b.select(b.map(LessEqual, {b.sub(x, below), 0.5}), below, b.map(Ceil, x));
       }},
      {"rsqrt", [](Builder &b, Value x) { return b.div(1, b.map(Sqrt, x)); }},
      {"softsign _npx_softsign", compose::softsign},
      {"square _npi_square", [](Builder &b, Value x) { return b.mul(x, x); }},
  };
  for (auto [names, build] : composed)
    table.add(names, [build](Node &node, Builder &b) { return build(b, node.input()); });
}

namespace {

/// One function of two arguments, under all the names that MXNet has for it.
struct BinaryFamily {
  const char *tensors, *scalarRight, *scalarLeft;
  Value (*build)(Builder &, const Operand &, const Operand &);
};

template <Function function>
Value direct(Builder &b, const Operand &x, const Operand &y) {
  return b.map(function, {x, y});
}
template <Function function>
Value swapped(Builder &b, const Operand &x, const Operand &y) {
  return b.map(function, {y, x});
}
template <Function function>
Value logical(Builder &b, const Operand &x, const Operand &y) {
  auto truth = [&](const Operand &z) {
    return z.value ? Operand(b.cast(z.value, ElementType::Bool)) : Operand(z.number != 0);
  };
  return b.map(function, {truth(x), truth(y)});
}
Value hypotenuse(Builder &b, const Operand &x, const Operand &y) {
  return b.map(Sqrt, b.add(b.mul(x, x), b.mul(y, y)));
}
/// MXNet's remainder by zero is zero.
Value modulo(Builder &b, const Operand &x, const Operand &y) {
  Value remainder = b.map(Mod, {x, y});
  return y.value || y.number == 0 ? b.select(b.map(Equal, {y, 0}), 0, remainder) : remainder;
}

constexpr BinaryFamily binaryFamilies[] = {
    {"elemwise_add _Plus _plus _add _grad_add broadcast_add broadcast_plus _npi_add",
     "_plus_scalar _PlusScalar _npi_add_scalar", nullptr, direct<Add>},
    {"elemwise_sub _Minus _minus _sub broadcast_sub broadcast_minus _npi_subtract",
     "_minus_scalar _MinusScalar _npi_subtract_scalar",
     "_rminus_scalar _RMinusScalar _npi_rsubtract_scalar", direct<Sub>},
    {"elemwise_mul _Mul _mul broadcast_mul _npi_multiply",
     "_mul_scalar _MulScalar _npi_multiply_scalar", nullptr, direct<Mul>},
    {"elemwise_div _Div _div broadcast_div _npi_true_divide",
     "_div_scalar _DivScalar _npi_true_divide_scalar",
     "_rdiv_scalar _RDivScalar _npi_rtrue_divide_scalar", direct<Div>},
    {"_mod _Mod broadcast_mod _npi_mod", "_mod_scalar _ModScalar _npi_mod_scalar",
     "_rmod_scalar _RModScalar _npi_rmod_scalar", modulo},
    {"_power _Power broadcast_power _npi_power", "_power_scalar _PowerScalar _npi_power_scalar",
     "_rpower_scalar _RPowerScalar _npi_rpower_scalar", direct<Pow>},
    {"_maximum _Maximum broadcast_maximum _npi_maximum",
     "_maximum_scalar _MaximumScalar _npi_maximum_scalar", nullptr, direct<Max>},
    {"_minimum _Minimum broadcast_minimum _npi_minimum",
     "_minimum_scalar _MinimumScalar _npi_minimum_scalar", nullptr, direct<Min>},
    {"_hypot _Hypot broadcast_hypot _npi_hypot", "_hypot_scalar _HypotScalar _npi_hypot_scalar",
     nullptr, hypotenuse},
    {"_equal _Equal broadcast_equal _npi_equal", "_equal_scalar _EqualScalar _npi_equal_scalar",
     nullptr, direct<Equal>},
    {"_not_equal _Not_Equal broadcast_not_equal _npi_not_equal",
     "_not_equal_scalar _NotEqualScalar _npi_not_equal_scalar", nullptr, direct<NotEqual>},
    {"_lesser _Lesser broadcast_lesser _npi_less", "_lesser_scalar _LesserScalar _npi_less_scalar",
     nullptr, direct<Less>},
    {"_lesser_equal _Lesser_Equal broadcast_lesser_equal _npi_less_equal",
     "_lesser_equal_scalar _LesserEqualScalar _npi_less_equal_scalar", nullptr, direct<LessEqual>},
    {"_greater _Greater broadcast_greater _npi_greater",
     "_greater_scalar _GreaterScalar _npi_greater_scalar", nullptr, swapped<Less>},
    {"_greater_equal _Greater_Equal broadcast_greater_equal _npi_greater_equal",
     "_greater_equal_scalar _GreaterEqualScalar _npi_greater_equal_scalar", nullptr,
     swapped<LessEqual>},
    {"_logical_and broadcast_logical_and _npi_logical_and",
     "_logical_and_scalar _npi_logical_and_scalar", nullptr, logical<Min>},
    {"_logical_or broadcast_logical_or _npi_logical_or",
     "_logical_or_scalar _npi_logical_or_scalar", nullptr, logical<Max>},
    {"_logical_xor broadcast_logical_xor _npi_logical_xor",
     "_logical_xor_scalar _npi_logical_xor_scalar", nullptr, logical<NotEqual>},
};

} // namespace

/// The classic operators keep their input's type, even for a truth value. NumPy's promote.
static Value applyBinary(Node &node, Builder &b, const BinaryFamily &family, const Operand &x,
                         const Operand &y) {
  node.ignore({"is_int"});
  ElementType type = typeOf(x.value ? x.value : y.value);
  if (!node.source.op.starts_with("_npi_"))
    return b.cast(family.build(b, x, y), type);
  for (const Operand &operand : {x, y}) {
    if (node.source.op.find("true_divide") != std::string::npos ||
        (operand.value ? typeOf(operand.value) == ElementType::F32
                       : !node.boolean("is_int", operand.number == std::trunc(operand.number))))
      type = ElementType::F32;
    else if (operand.value && type != ElementType::F32)
      type = std::max(type, typeOf(operand.value));
  }
  auto promote = [&](const Operand &z) { return z.value ? Operand(b.cast(z.value, type)) : z; };
  return family.build(b, promote(x), promote(y));
}

static void addBinaryOperators(OperatorTable &table) {
  for (const BinaryFamily &family : binaryFamilies) {
    table.add(family.tensors, [&family](Node &node, Builder &b) {
      Value x = node.input(0);
      return applyBinary(node, b, family, x, node.input(1));
    });
    table.add(family.scalarRight, [&family](Node &node, Builder &b) {
      return applyBinary(node, b, family, node.input(), node.real("scalar", 1));
    });
    if (family.scalarLeft)
      table.add(family.scalarLeft, [&family](Node &node, Builder &b) {
        return applyBinary(node, b, family, node.real("scalar", 1), node.input());
      });
  }
}

void addElementwiseOperators(OperatorTable &table) {
  addUnaryOperators(table);
  addBinaryOperators(table);
  table.add("Activation _npx_activation", activation);
  table.add("LeakyReLU _npx_leaky_relu", leakyRelu);
  table.add("Cast cast amp_cast _npi_cast _npx_cast _npi_amp_cast", [](Node &node, Builder &b) {
    return castAs(b, node.input(), node.storedType("dtype"));
  });
  table.add("amp_multicast _npi_amp_multicast", [](Node &node, Builder &) {
    node.ignore({"num_outputs", "cast_narrow"});
    return node.inputs();
  });
  table.add("_contrib_div_sqrt_dim", [](Node &node, Builder &b) {
    return b.div(node.input(), std::sqrt(nn::sizeAlong(node.input(), -1)));
  });
  table.add("smooth_l1 _npx_smooth_l1", [](Node &node, Builder &b) {
    double steepness = std::pow(node.real("scalar", 1), 2);
    Value size = b.map(Abs, node.input());
    return b.select(b.map(Less, {size, 1 / steepness}), b.mul(b.mul(size, size), steepness / 2),
                    b.sub(size, 0.5 / steepness));
  });
  table.add("hard_sigmoid", [](Node &node, Builder &b) {
    return b.map(HardSigmoid, {node.input(), node.real("alpha", 0.2), node.real("beta", 0.5)});
  });
  table.add("clip _npi_clip", [](Node &node, Builder &b) {
    return b.map(Clip, {node.input(), node.real("a_min"), node.real("a_max")});
  });
  table.add("add_n ElementWiseSum _npx_add_n", [](Node &node, Builder &b) {
    Value sum;
    for (Value term : node.inputs())
      sum = sum ? b.add(sum, term) : term;
    return sum;
  });
}

} // namespace nncc::mxnet
