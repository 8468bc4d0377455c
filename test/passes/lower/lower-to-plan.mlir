// RUN: nncc-opt %s --split-input-file --verify-diagnostics --nn-lower-to-plan | FileCheck %s

!m = tensor<2x3xf32>

// CHECK-LABEL: func @views_become_strides
// CHECK-SAME:    (%[[X:[^:]+]]: !plan.buffer<2x3xf32> {nn.name = "data"})
// CHECK-NEXT:    %[[V:.+]] = plan.view %[[X]] : {{.+}} -> !plan.buffer<4x2x2xf32 strides [0, -2, 3] offset 2>
// CHECK-NEXT:    %[[Y:.+]] = plan.call "softmax" {axes = array<i64: 2>, log}(%[[V]])
// CHECK-NEXT:    return %[[Y]]
func.func @views_become_strides(%x: !m {nn.name = "data"}) -> tensor<4x2x2xf32> {
  %0 = nn.transpose %x {permutation = array<i64: 1, 0>} : (!m) -> tensor<3x2xf32>
  %1 = nn.slice %0 {starts = array<i64: 2, 0>, steps = array<i64: -2, 1>}
      : (tensor<3x2xf32>) -> tensor<2x2xf32>
  %2 = nn.broadcast %1 : (tensor<2x2xf32>) -> tensor<4x2x2xf32>
  %3 = nn.softmax %2 {axes = array<i64: 2>, log} : (tensor<4x2x2xf32>) -> tensor<4x2x2xf32>
  return %3 : tensor<4x2x2xf32>
}

// CHECK-LABEL: func @each_weight_has_one_use
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[W1:.+]] = plan.weight dense<2.000000e+00>
// CHECK-NEXT:    %[[A:.+]] = plan.call "map" {{.+}}(%[[X]], %[[W1]])
// CHECK-NEXT:    %[[W2:.+]] = plan.weight dense<2.000000e+00>
// CHECK-NEXT:    plan.call "map" {{.+}}(%[[A]], %[[W2]])
func.func @each_weight_has_one_use(%x: !m) -> !m {
  %w = nn.constant dense<2.0> : !m
  %0 = nn.map <add(x0, x1)> %x, %w : (!m, !m) -> !m
  %1 = nn.map <mul(x0, x1)> %0, %w : (!m, !m) -> !m
  return %1 : !m
}

// CHECK-LABEL: func @reshape_that_strides_cannot_express
// CHECK-NEXT:    %[[E:.+]] = plan.call "map" {{.+}}exp{{.+}} -> !plan.buffer<2x3xf32 strides [1, 2]>
// CHECK-NEXT:    %[[COPY:.+]] = plan.call "map" {{.+}}identity{{.+}}(%[[E]]) {{.+}} -> !plan.buffer<2x3xf32>
// CHECK-NEXT:    %[[Y:.+]] = plan.view %[[COPY]] : {{.+}} -> !plan.buffer<6xf32>
// CHECK-NEXT:    return %[[Y]]
func.func @reshape_that_strides_cannot_express(%x: !m) -> tensor<6xf32> {
  %0 = nn.map <exp(x0)> %x {nn.order = array<i64: 1, 0>} : (!m) -> !m
  %1 = nn.reshape %0 : (!m) -> tensor<6xf32>
  return %1 : tensor<6xf32>
}

// An input, a weight, a part of a buffer and a second use of one are all copied.
// CHECK-LABEL: func @results_get_their_own_buffers
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[E:.+]] = plan.call "map" {{.+}}exp
// CHECK-NEXT:    %[[INPUT:.+]] = plan.call "map" {{.+}}identity{{.+}}(%[[X]])
// CHECK-NEXT:    %[[W:.+]] = plan.weight
// CHECK-NEXT:    %[[WEIGHT:.+]] = plan.call "map" {{.+}}identity{{.+}}(%[[W]])
// CHECK-NEXT:    %[[V:.+]] = plan.view %[[E]] : {{.+}} -> !plan.buffer<1x3xf32>
// CHECK-NEXT:    %[[PART:.+]] = plan.call "map" {{.+}}identity{{.+}}(%[[V]])
// CHECK-NEXT:    %[[AGAIN:.+]] = plan.call "map" {{.+}}identity{{.+}}(%[[E]])
// CHECK-NEXT:    return %[[INPUT]], %[[WEIGHT]], %[[PART]], %[[E]], %[[AGAIN]]
func.func @results_get_their_own_buffers(%x: !m) -> (!m, !m, tensor<1x3xf32>, !m, !m) {
  %w = nn.constant dense<2.0> : !m
  %e = nn.map <exp(x0)> %x : (!m) -> !m
  %row = nn.slice %e {starts = array<i64: 0, 0>, steps = array<i64: 1, 1>} : (!m) -> tensor<1x3xf32>
  return %x, %w, %row, %e, %e : !m, !m, tensor<1x3xf32>, !m, !m
}

// -----
!v = tensor<4xf32>
func.func @batch_norm(%x: !v) -> !v {
  // expected-error @+1 {{has no form in a plan}}
  %y = nn.batch_norm %x, %x, %x, %x, %x {axis = 0, epsilon = 0.0 : f32} : (!v, !v, !v, !v, !v) -> !v
  return %y : !v
}

// -----
// expected-error @+1 {{whose inputs are tensors of bounded size}}
func.func @dynamic_input(%x: tensor<?xf32>) {
  return
}

// -----
// expected-error @+1 {{a network is a function with one block}}
func.func private @declaration(tensor<4xf32>) -> tensor<4xf32>
