// RUN: nncc-opt --nn-hoist-slices %s | FileCheck %s

// Both readers of the sum come to want only its last row.
// CHECK-LABEL: @last_token
// CHECK-NOT: nn.map {{.*}} -> tensor<1x9x4xf32>
// CHECK: nn.dense {{.*}} -> tensor<1x1x4xf32>
// CHECK-NEXT: nn.map <add(x0, x1)> {{.*}} -> tensor<1x1x4xf32>
// CHECK-NEXT: return
func.func @last_token(%x: tensor<1x9x4xf32>, %w: tensor<4x4xf32>, %b: tensor<4xf32>) -> tensor<1x1x4xf32> {
  %0 = nn.map <tanh(x0)> %x : (tensor<1x9x4xf32>) -> tensor<1x9x4xf32>
  %1 = nn.dense %0, %w, %b : (tensor<1x9x4xf32>, tensor<4x4xf32>, tensor<4xf32>) -> tensor<1x9x4xf32>
  %2 = nn.map <add(x0, x1)> %0, %1 : (tensor<1x9x4xf32>, tensor<1x9x4xf32>) -> tensor<1x9x4xf32>
  %3 = nn.slice %2 {starts = array<i64: 0, 8, 0>, steps = array<i64: 1, 1, 1>} : (tensor<1x9x4xf32>) -> tensor<1x1x4xf32>
  return %3 : tensor<1x1x4xf32>
}

// CHECK-LABEL: @along_a_softmax
// CHECK-NEXT: nn.softmax
// CHECK-NEXT: nn.slice
func.func @along_a_softmax(%x: tensor<9xf32>) -> tensor<2xf32> {
  %0 = nn.softmax %x {axes = array<i64: 0>} : (tensor<9xf32>) -> tensor<9xf32>
  %1 = nn.slice %0 {starts = array<i64: 3>, steps = array<i64: 1>} : (tensor<9xf32>) -> tensor<2xf32>
  return %1 : tensor<2xf32>
}
