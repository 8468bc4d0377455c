// RUN: nncc-opt %s --nn-simplify | FileCheck %s

!s = tensor<f32>
!v = tensor<4xf32>
!m = tensor<2x4xf32>

// x * (erf(x / sqrt 2) + 1) * 0.5, with each pair of factors multiplied first.
// CHECK-LABEL: func @gelu_bracketings
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[A:.+]] = nn.map <gelu(x0)> %[[X]]
// CHECK-NEXT:    %[[B:.+]] = nn.map <gelu(x0)> %[[X]]
// CHECK-NEXT:    %[[C:.+]] = nn.map <gelu(x0)> %[[X]]
// CHECK-NEXT:    return %[[A]], %[[B]], %[[C]]
func.func @gelu_bracketings(%x: !v) -> (!v, !v, !v) {
  %half = nn.constant dense<0.5> : !s
  %one = nn.constant dense<1.0> : !s
  %root = nn.constant dense<1.4142135> : !s
  %scaled = nn.map <div(x0, x1)> %x, %root : (!v, !s) -> !v
  %erf = nn.map <erf(x0)> %scaled : (!v) -> !v
  %gate = nn.map <add(x0, x1)> %erf, %one : (!v, !s) -> !v
  %a0 = nn.map <mul(x0, x1)> %x, %gate : (!v, !v) -> !v
  %a = nn.map <mul(x0, x1)> %a0, %half : (!v, !s) -> !v
  %b0 = nn.map <mul(x0, x1)> %x, %half : (!v, !s) -> !v
  %b = nn.map <mul(x0, x1)> %gate, %b0 : (!v, !v) -> !v
  %c0 = nn.map <mul(x0, x1)> %half, %gate : (!s, !v) -> !v
  %c = nn.map <mul(x0, x1)> %x, %c0 : (!v, !v) -> !v
  return %a, %b, %c : !v, !v, !v
}

// CHECK-LABEL: func @gelu_with_reciprocal_constants
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[Y:.+]] = nn.map <gelu(x0)> %[[X]]
// CHECK-NEXT:    return %[[Y]]
func.func @gelu_with_reciprocal_constants(%x: !v) -> !v {
  %one = nn.constant dense<1.0> : !s
  %two = nn.constant dense<2.0> : !s
  %root = nn.constant dense<0.707107> : !s
  %0 = nn.map <mul(x0, x1)> %root, %x : (!s, !v) -> !v
  %1 = nn.map <erf(x0)> %0 : (!v) -> !v
  %2 = nn.map <add(x0, x1)> %one, %1 : (!s, !v) -> !v
  %3 = nn.map <mul(x0, x1)> %x, %2 : (!v, !v) -> !v
  %4 = nn.map <div(x0, x1)> %3, %two : (!v, !s) -> !v
  return %4 : !v
}

// CHECK-LABEL: func @near_misses_of_gelu
// CHECK-NOT:     <gelu
// CHECK:         return
func.func @near_misses_of_gelu(%x: !v, %y: !v) -> (!v, !v, !v) {
  %half = nn.constant dense<0.5> : !s
  %one = nn.constant dense<1.0> : !s
  %root = nn.constant dense<1.4142135> : !s
  %rough = nn.constant dense<1.414> : !s
  %0 = nn.map <div(x0, x1)> %x, %root : (!v, !s) -> !v
  %1 = nn.map <erf(x0)> %0 : (!v) -> !v
  %gate = nn.map <add(x0, x1)> %1, %one : (!v, !s) -> !v
  %not_halved = nn.map <mul(x0, x1)> %x, %gate : (!v, !v) -> !v
  %2 = nn.map <mul(x0, x1)> %y, %gate : (!v, !v) -> !v
  %other_input = nn.map <mul(x0, x1)> %2, %half : (!v, !s) -> !v
  %3 = nn.map <div(x0, x1)> %x, %rough : (!v, !s) -> !v
  %4 = nn.map <erf(x0)> %3 : (!v) -> !v
  %5 = nn.map <add(x0, x1)> %4, %one : (!v, !s) -> !v
  %6 = nn.map <mul(x0, x1)> %x, %5 : (!v, !v) -> !v
  %other_constant = nn.map <mul(x0, x1)> %6, %half : (!v, !s) -> !v
  return %not_halved, %other_input, %other_constant : !v, !v, !v
}

// CHECK-LABEL: func @tanh_gelu_with_a_power
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[Y:.+]] = nn.map <gelu_tanh(x0)> %[[X]]
// CHECK-NEXT:    return %[[Y]]
func.func @tanh_gelu_with_a_power(%x: !v) -> !v {
  %half = nn.constant dense<0.5> : !s
  %one = nn.constant dense<1.0> : !s
  %three = nn.constant dense<3.0> : !s
  %cubic = nn.constant dense<0.044715> : !s
  %slope = nn.constant dense<0.7978846> : !s
  %0 = nn.map <pow(x0, x1)> %x, %three : (!v, !s) -> !v
  %1 = nn.map <mul(x0, x1)> %0, %cubic : (!v, !s) -> !v
  %2 = nn.map <add(x0, x1)> %x, %1 : (!v, !v) -> !v
  %3 = nn.map <mul(x0, x1)> %2, %slope : (!v, !s) -> !v
  %4 = nn.map <tanh(x0)> %3 : (!v) -> !v
  %5 = nn.map <add(x0, x1)> %4, %one : (!v, !s) -> !v
  %6 = nn.map <mul(x0, x1)> %x, %half : (!v, !s) -> !v
  %7 = nn.map <mul(x0, x1)> %6, %5 : (!v, !v) -> !v
  return %7 : !v
}

// CHECK-LABEL: func @tanh_gelu_by_horners_rule
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[Y:.+]] = nn.map <gelu_tanh(x0)> %[[X]]
// CHECK-NEXT:    return %[[Y]]
func.func @tanh_gelu_by_horners_rule(%x: !v) -> !v {
  %half = nn.constant dense<0.5> : !s
  %one = nn.constant dense<1.0> : !s
  %cubic = nn.constant dense<0.044715> : !s
  %slope = nn.constant dense<0.7978846> : !s
  %0 = nn.map <mul(x0, x1)> %cubic, %x : (!s, !v) -> !v
  %1 = nn.map <mul(x0, x1)> %0, %x : (!v, !v) -> !v
  %2 = nn.map <add(x0, x1)> %one, %1 : (!s, !v) -> !v
  %3 = nn.map <mul(x0, x1)> %x, %slope : (!v, !s) -> !v
  %4 = nn.map <mul(x0, x1)> %3, %2 : (!v, !v) -> !v
  %5 = nn.map <tanh(x0)> %4 : (!v) -> !v
  %6 = nn.map <add(x0, x1)> %one, %5 : (!s, !v) -> !v
  %7 = nn.map <mul(x0, x1)> %half, %6 : (!s, !v) -> !v
  %8 = nn.map <mul(x0, x1)> %x, %7 : (!v, !v) -> !v
  return %8 : !v
}

// CHECK-LABEL: func @square_in_place_of_the_cube
// CHECK-NOT:     <gelu
// CHECK:         return
func.func @square_in_place_of_the_cube(%x: !v) -> !v {
  %half = nn.constant dense<0.5> : !s
  %one = nn.constant dense<1.0> : !s
  %cubic = nn.constant dense<0.044715> : !s
  %slope = nn.constant dense<0.7978846> : !s
  %0 = nn.map <mul(x0, x1)> %x, %x : (!v, !v) -> !v
  %1 = nn.map <mul(x0, x1)> %0, %cubic : (!v, !s) -> !v
  %2 = nn.map <add(x0, x1)> %x, %1 : (!v, !v) -> !v
  %3 = nn.map <mul(x0, x1)> %2, %slope : (!v, !s) -> !v
  %4 = nn.map <tanh(x0)> %3 : (!v) -> !v
  %5 = nn.map <add(x0, x1)> %4, %one : (!v, !s) -> !v
  %6 = nn.map <mul(x0, x1)> %x, %half : (!v, !s) -> !v
  %7 = nn.map <mul(x0, x1)> %6, %5 : (!v, !v) -> !v
  return %7 : !v
}

// CHECK-LABEL: func @silu_gates_only_its_own_input
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[Y:[^:]+]]:
// CHECK-NEXT:    %[[GATE:.+]] = nn.map <sigmoid(x0)> %[[X]]
// CHECK-NEXT:    %[[OWN:.+]] = nn.map <silu(x0)> %[[X]]
// CHECK-NEXT:    %[[OTHER:.+]] = nn.map <mul(x0, x1)> %[[GATE]], %[[Y]]
// CHECK-NEXT:    return %[[OWN]], %[[OTHER]]
func.func @silu_gates_only_its_own_input(%x: !v, %y: !v) -> (!v, !v) {
  %gate = nn.map <sigmoid(x0)> %x : (!v) -> !v
  %own = nn.map <mul(x0, x1)> %gate, %x : (!v, !v) -> !v
  %other = nn.map <mul(x0, x1)> %gate, %y : (!v, !v) -> !v
  return %own, %other : !v, !v
}

// CHECK-LABEL: func @hard_swish_from_a_hard_sigmoid
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK:         %[[SWISH:.+]] = nn.map <hard_swish(x0)> %[[X]]
// CHECK-NEXT:    %[[GATE:.+]] = nn.map <hard_sigmoid(x0, x1, x2)> %[[X]]
// CHECK-NEXT:    %[[OTHER:.+]] = nn.map <mul(x0, x1)> %[[X]], %[[GATE]]
// CHECK-NEXT:    return %[[SWISH]], %[[OTHER]]
func.func @hard_swish_from_a_hard_sigmoid(%x: !v) -> (!v, !v) {
  %sixth = nn.constant dense<0.16666667> : !s
  %fifth = nn.constant dense<0.2> : !s
  %half = nn.constant dense<0.5> : !s
  %0 = nn.map <hard_sigmoid(x0, x1, x2)> %x, %sixth, %half : (!v, !s, !s) -> !v
  %swish = nn.map <mul(x0, x1)> %x, %0 : (!v, !v) -> !v
  %1 = nn.map <hard_sigmoid(x0, x1, x2)> %x, %fifth, %half : (!v, !s, !s) -> !v
  %other_slope = nn.map <mul(x0, x1)> %x, %1 : (!v, !v) -> !v
  return %swish, %other_slope : !v, !v
}

// CHECK-LABEL: func @hard_swish_from_relu6
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[Y:.+]] = nn.map <hard_swish(x0)> %[[X]]
// CHECK-NEXT:    return %[[Y]]
func.func @hard_swish_from_relu6(%x: !v) -> !v {
  %three = nn.constant dense<3.0> : !s
  %six = nn.constant dense<6.0> : !s
  %0 = nn.map <add(x0, x1)> %x, %three : (!v, !s) -> !v
  %1 = nn.map <relu(x0)> %0 : (!v) -> !v
  %2 = nn.map <min(x0, x1)> %1, %six : (!v, !s) -> !v
  %3 = nn.map <div(x0, x1)> %2, %six : (!v, !s) -> !v
  %4 = nn.map <mul(x0, x1)> %x, %3 : (!v, !v) -> !v
  return %4 : !v
}

// CHECK-LABEL: func @constant_that_widens_the_result
// CHECK-NOT:     <hard_swish
// CHECK:         return %{{.+}} : tensor<2x4xf32>
func.func @constant_that_widens_the_result(%x: !v) -> !m {
  %sixth = nn.constant dense<0.16666667> : !s
  %halves = nn.constant dense<0.5> : !m
  %0 = nn.map <hard_sigmoid(x0, x1, x2)> %x, %sixth, %halves : (!v, !s, !m) -> !m
  %1 = nn.map <mul(x0, x1)> %x, %0 : (!v, !m) -> !m
  return %1 : !m
}
