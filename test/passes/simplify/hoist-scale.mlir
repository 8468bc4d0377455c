// RUN: nncc-opt %s --nn-fold-affine --nn-fold-constants | FileCheck %s

!s = tensor<f32>
!x = tensor<3x4xf32>
!w = tensor<4x4xf32>
!b = tensor<4xf32>
!split = tensor<3x2x2xf32>
!heads = tensor<2x3x2xf32>

// CHECK-LABEL: func @scale_of_the_heads_reaches_the_weight
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-DAG:     %[[W:.+]] = nn.constant dense<2.000000e+00> : tensor<4x4xf32>
// CHECK-DAG:     %[[B:.+]] = nn.constant dense<3.000000e+00> : tensor<4xf32>
// CHECK:         %[[Y:.+]] = nn.dense %[[X]], %[[W]], %[[B]]
// CHECK-NEXT:    %[[SPLIT:.+]] = nn.reshape %[[Y]]
// CHECK-NEXT:    %[[HEADS:.+]] = nn.transpose %[[SPLIT]]
// CHECK-NEXT:    return %[[HEADS]]
func.func @scale_of_the_heads_reaches_the_weight(%x: !x) -> !heads {
  %w = nn.constant dense<8.0> : !w
  %b = nn.constant dense<12.0> : !b
  %four = nn.constant dense<4.0> : !s
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.reshape %0 : (!x) -> !split
  %2 = nn.transpose %1 {permutation = array<i64: 1, 0, 2>} : (!split) -> !heads
  %3 = nn.map <div(x0, x1)> %2, %four : (!heads, !s) -> !heads
  return %3 : !heads
}

// CHECK-LABEL: func @keeps_a_view_with_other_readers
// CHECK:         %[[SPLIT:.+]] = nn.reshape
// CHECK-NEXT:    %[[HEADS:.+]] = nn.transpose %[[SPLIT]]
// CHECK-NEXT:    %[[SCALED:.+]] = nn.map <mul(x0, x1)> %[[HEADS]],
// CHECK-NEXT:    return %[[SPLIT]], %[[SCALED]]
func.func @keeps_a_view_with_other_readers(%x: !x, %w: !w, %b: !b) -> (!split, !heads) {
  %four = nn.constant dense<4.0> : !s
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.reshape %0 : (!x) -> !split
  %2 = nn.transpose %1 {permutation = array<i64: 1, 0, 2>} : (!split) -> !heads
  %3 = nn.map <mul(x0, x1)> %2, %four : (!heads, !s) -> !heads
  return %1, %3 : !split, !heads
}

// CHECK-LABEL: func @keeps_a_layer_with_other_readers
// CHECK:         %[[Y:.+]] = nn.dense
// CHECK-NEXT:    %[[SPLIT:.+]] = nn.reshape %[[Y]]
// CHECK-NEXT:    %[[SCALED:.+]] = nn.map <mul(x0, x1)> %[[SPLIT]],
// CHECK-NEXT:    return %[[Y]], %[[SCALED]]
func.func @keeps_a_layer_with_other_readers(%x: !x, %w: !w, %b: !b) -> (!x, !split) {
  %four = nn.constant dense<4.0> : !s
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.reshape %0 : (!x) -> !split
  %2 = nn.map <mul(x0, x1)> %1, %four : (!split, !s) -> !split
  return %0, %2 : !x, !split
}

// CHECK-LABEL: func @keeps_a_scale_that_varies
// CHECK:         %[[SPLIT:.+]] = nn.reshape
// CHECK-NEXT:    %[[SCALED:.+]] = nn.map <mul(x0, x1)> %[[SPLIT]],
// CHECK-NEXT:    return %[[SCALED]]
func.func @keeps_a_scale_that_varies(%x: !x, %w: !w, %b: !b) -> !split {
  %scales = nn.constant dense<[2.0, 3.0]> : tensor<2xf32>
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.reshape %0 : (!x) -> !split
  %2 = nn.map <mul(x0, x1)> %1, %scales : (!split, tensor<2xf32>) -> !split
  return %2 : !split
}

// CHECK-LABEL: func @keeps_a_scale_with_no_layer_above
// CHECK:         %[[SPLIT:.+]] = nn.reshape
// CHECK-NEXT:    %[[SCALED:.+]] = nn.map <mul(x0, x1)> %[[SPLIT]],
// CHECK-NEXT:    return %[[SCALED]]
func.func @keeps_a_scale_with_no_layer_above(%x: !x) -> !split {
  %four = nn.constant dense<4.0> : !s
  %0 = nn.map <exp(x0)> %x : (!x) -> !x
  %1 = nn.reshape %0 : (!x) -> !split
  %2 = nn.map <mul(x0, x1)> %1, %four : (!split, !s) -> !split
  return %2 : !split
}
