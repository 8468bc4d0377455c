// RUN: nncc-opt %s --canonicalize | FileCheck %s

// CHECK-LABEL: func @ops_that_change_nothing
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    return %[[X]]
func.func @ops_that_change_nothing(%x: tensor<2x3xf32>, %none: tensor<0x3xf32>) -> tensor<2x3xf32> {
  %0 = nn.reshape %x : (tensor<2x3xf32>) -> tensor<6xf32>
  %1 = nn.reshape %0 : (tensor<6xf32>) -> tensor<2x3xf32>
  %2 = nn.slice %1 {starts = array<i64: 0, 0>, steps = array<i64: 1, 1>}
      : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = nn.broadcast %2 : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %4 = nn.map <identity(x0)> %3 : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %5 = nn.concat %none, %4 {axis = 0} : (tensor<0x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return %5 : tensor<2x3xf32>
}

// The two permutations do not commute.
// CHECK-LABEL: func @transposes_compose
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[Y:.+]] = nn.transpose %[[X]] {permutation = array<i64: 1, 2, 0>}
// CHECK-NEXT:    return %[[Y]]
func.func @transposes_compose(%x: tensor<2x3x4xf32>) -> tensor<3x4x2xf32> {
  %0 = nn.transpose %x {permutation = array<i64: 1, 0, 2>} : (tensor<2x3x4xf32>) -> tensor<3x2x4xf32>
  %1 = nn.transpose %0 {permutation = array<i64: 0, 2, 1>} : (tensor<3x2x4xf32>) -> tensor<3x4x2xf32>
  return %1 : tensor<3x4x2xf32>
}

// CHECK-LABEL: func @same_shape_is_not_enough
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[T:.+]] = nn.transpose %[[X]]
// CHECK-NEXT:    %[[S:.+]] = nn.slice %[[T]]
// CHECK-NEXT:    %[[COPY:.+]] = nn.map <identity(x0)> %[[S]] {nn.order
// CHECK-NEXT:    %[[CAST:.+]] = nn.map <identity(x0)> %[[COPY]]
// CHECK-NEXT:    return %[[CAST]]
func.func @same_shape_is_not_enough(%x: tensor<3x3xf32>) -> tensor<3x3xi32> {
  %0 = nn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %1 = nn.slice %0 {starts = array<i64: 0, 2>, steps = array<i64: 1, -1>}
      : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %2 = nn.map <identity(x0)> %1 {nn.order = array<i64: 1, 0>} : (tensor<3x3xf32>) -> tensor<3x3xf32>
  %3 = nn.map <identity(x0)> %2 : (tensor<3x3xf32>) -> tensor<3x3xi32>
  return %3 : tensor<3x3xi32>
}
