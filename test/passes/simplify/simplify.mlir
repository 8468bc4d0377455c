// RUN: nncc-opt %s --nn-simplify | FileCheck %s

!s = tensor<f32>
!v = tensor<4xf32>
!m = tensor<2x4xf32>

// CHECK-LABEL: func @drops_dead_ops_and_neutral_operands
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    return %[[X]]
func.func @drops_dead_ops_and_neutral_operands(%x: !v) -> !v {
  %zero = nn.constant dense<0.0> : !s
  %one = nn.constant dense<1.0> : !v
  %dead = nn.map <exp(x0)> %x : (!v) -> !v
  %0 = nn.map <add(x0, x1)> %zero, %x : (!s, !v) -> !v
  %1 = nn.map <sub(x0, x1)> %0, %zero : (!v, !s) -> !v
  %2 = nn.map <mul(x0, x1)> %one, %1 : (!v, !v) -> !v
  %3 = nn.map <div(x0, x1)> %2, %one : (!v, !v) -> !v
  %4 = nn.map <pow(x0, x1)> %3, %one : (!v, !v) -> !v
  return %4 : !v
}

// CHECK-LABEL: func @keeps_operands_that_matter
// CHECK:         %[[NEGATED:.+]] = nn.map <sub(x0, x1)>
// CHECK-NEXT:    %[[INVERTED:.+]] = nn.map <div(x0, x1)> %{{.+}}, %[[NEGATED]]
// CHECK-NEXT:    %[[SCALED:.+]] = nn.map <mul(x0, x1)> %[[INVERTED]],
// CHECK-NEXT:    %[[WIDENED:.+]] = nn.map <add(x0, x1)> %[[SCALED]],
// CHECK-NEXT:    return %[[WIDENED]]
func.func @keeps_operands_that_matter(%x: !v) -> !m {
  %zero = nn.constant dense<0.0> : !s
  %one = nn.constant dense<1.0> : !s
  %nearly_one = nn.constant dense<1.0000001> : !s
  %zeros = nn.constant dense<0.0> : !m
  %0 = nn.map <sub(x0, x1)> %zero, %x : (!s, !v) -> !v
  %1 = nn.map <div(x0, x1)> %one, %0 : (!s, !v) -> !v
  %2 = nn.map <mul(x0, x1)> %1, %nearly_one : (!v, !s) -> !v
  %3 = nn.map <add(x0, x1)> %2, %zeros : (!v, !m) -> !m
  return %3 : !m
}

// CHECK-LABEL: func @cheapens_small_powers
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK:         %[[SQUARE:.+]] = nn.map <mul(x0, x1)> %[[X]], %[[X]]
// CHECK-NEXT:    %[[CUBE:.+]] = nn.map <mul(x0, x1)> %[[SQUARE]], %[[X]]
// CHECK-NEXT:    %[[ROOT:.+]] = nn.map <sqrt(x0)> %[[CUBE]]
// CHECK-NEXT:    %[[OTHER:.+]] = nn.map <pow(x0, x1)> %[[ROOT]],
// CHECK-NEXT:    return %[[OTHER]]
func.func @cheapens_small_powers(%x: !v) -> !v {
  %three = nn.constant dense<3.0> : !s
  %half = nn.constant dense<0.5> : !s
  %other = nn.constant dense<2.5> : !s
  %0 = nn.map <pow(x0, x1)> %x, %three : (!v, !s) -> !v
  %1 = nn.map <pow(x0, x1)> %0, %half : (!v, !s) -> !v
  %2 = nn.map <pow(x0, x1)> %1, %other : (!v, !s) -> !v
  return %2 : !v
}

// CHECK-LABEL: func @recognizes_relu6
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-DAG:     %[[LOW:.+]] = nn.constant dense<0.000000e+00>
// CHECK-DAG:     %[[HIGH:.+]] = nn.constant dense<6.000000e+00>
// CHECK:         %[[Y:.+]] = nn.map <clip(x0, x1, x2)> %[[X]], %[[LOW]], %[[HIGH]]
// CHECK-NEXT:    return %[[Y]]
func.func @recognizes_relu6(%x: !v) -> !v {
  %zero = nn.constant dense<0.0> : !s
  %six = nn.constant dense<6.0> : !s
  %0 = nn.map <max(x0, x1)> %zero, %x : (!s, !v) -> !v
  %1 = nn.map <min(x0, x1)> %0, %six : (!v, !s) -> !v
  return %1 : !v
}

// This gives 6 everywhere, where a clip would give 1.
// CHECK-LABEL: func @keeps_crossed_bounds
// CHECK:         %[[MIN:.+]] = nn.map <min(x0, x1)>
// CHECK-NEXT:    %[[MAX:.+]] = nn.map <max(x0, x1)> %[[MIN]],
// CHECK-NEXT:    return %[[MAX]]
func.func @keeps_crossed_bounds(%x: !v) -> !v {
  %one = nn.constant dense<1.0> : !s
  %six = nn.constant dense<6.0> : !s
  %0 = nn.map <min(x0, x1)> %x, %one : (!v, !s) -> !v
  %1 = nn.map <max(x0, x1)> %0, %six : (!v, !s) -> !v
  return %1 : !v
}

// CHECK-LABEL: func @maps_before_broadcasting
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[Y:[^:]+]]:
// CHECK-NEXT:    %[[E:.+]] = nn.map <exp(x0)> %[[X]] : (tensor<4xf32>) -> tensor<4xf32>
// CHECK-NEXT:    %[[SUM:.+]] = nn.map <add(x0, x1)> %[[E]], %[[Y]]
// CHECK-NEXT:    return %[[SUM]]
func.func @maps_before_broadcasting(%x: !v, %y: !m) -> !m {
  %0 = nn.broadcast %x : (!v) -> !m
  %1 = nn.map <exp(x0)> %0 : (!m) -> !m
  %2 = nn.map <add(x0, x1)> %1, %y : (!m, !m) -> !m
  return %2 : !m
}

// CHECK-LABEL: func @views_of_a_broadcast
// CHECK-SAME:    (%[[ONE:[^:]+]]: {{.+}}, %[[MANY:[^:]+]]:
// CHECK-NEXT:    %[[SPLAT:.+]] = nn.broadcast %[[ONE]] : (tensor<f32>) -> tensor<8xf32>
// CHECK-NEXT:    %[[ROWS:.+]] = nn.broadcast %[[MANY]]
// CHECK-NEXT:    %[[FLAT:.+]] = nn.reshape %[[ROWS]]
// CHECK-NEXT:    return %[[SPLAT]], %[[FLAT]]
func.func @views_of_a_broadcast(%one: !s, %many: !v) -> (tensor<8xf32>, tensor<8xf32>) {
  %0 = nn.broadcast %one : (!s) -> !m
  %1 = nn.reshape %0 : (!m) -> tensor<8xf32>
  %2 = nn.broadcast %many : (!v) -> !m
  %3 = nn.reshape %2 : (!m) -> tensor<8xf32>
  return %1, %3 : tensor<8xf32>, tensor<8xf32>
}
