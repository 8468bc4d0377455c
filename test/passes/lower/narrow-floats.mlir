// RUN: nncc-opt %s --nn-narrow-floats=backend=cuda | FileCheck %s

!x = tensor<2x4xf32>
!w = tensor<4x4xf32>
!b = tensor<4xf32>

// CHECK-LABEL: func @between_products
// CHECK:         %[[W:.+]] = nn.map <identity(x0)> {{.+}} -> tensor<4x4xbf16>
// CHECK:         %[[B:.+]] = nn.map <identity(x0)> {{.+}} -> tensor<4xbf16>
// CHECK:         %[[A:.+]] = nn.dense %arg0, %[[W]], %[[B]] {{.+}} -> tensor<2x4xbf16>
// CHECK:         %[[T:.+]] = nn.map <tanh(x0)> %[[A]] {{.+}} -> tensor<2x4xbf16>
// CHECK:         %[[V:.+]] = nn.transpose %[[T]] {{.+}} -> tensor<4x2xbf16>
// CHECK:         nn.matmul %[[T]], %[[V]] {{.+}} -> tensor<2x2xf32>
func.func @between_products(%x: !x) -> tensor<2x2xf32> {
  %w = nn.constant dense<1.0> : !w
  %b = nn.constant dense<1.0> : !b
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.map <tanh(x0)> %0 : (!x) -> !x
  %2 = nn.transpose %1 {permutation = array<i64: 1, 0>} : (!x) -> tensor<4x2xf32>
  %3 = nn.matmul %1, %2 : (!x, tensor<4x2xf32>) -> tensor<2x2xf32>
  return %3 : tensor<2x2xf32>
}

// CHECK-LABEL: func @sums_and_what_no_product_touches_stay
// CHECK:         nn.dense {{.+}} -> tensor<2x4xbf16>
// CHECK-NEXT:    nn.reduce {{.+}} -> tensor<2x1xf32>
// CHECK-NEXT:    nn.map <exp(x0)> {{.+}} -> tensor<2x4xf32>
// CHECK-NEXT:    nn.map <add(x0, x1)> {{.+}} -> tensor<2x4xf32>
func.func @sums_and_what_no_product_touches_stay(%x: !x, %w: !w, %b: !b) -> !x {
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.reduce %0 {axes = array<i64: 1>, combiner = #nn.function<add>} : (!x) -> tensor<2x1xf32>
  %2 = nn.map <exp(x0)> %x : (!x) -> !x
  %3 = nn.map <add(x0, x1)> %2, %1 : (!x, tensor<2x1xf32>) -> !x
  return %3 : !x
}
