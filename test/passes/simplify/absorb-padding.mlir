// RUN: nncc-opt %s --nn-simplify | FileCheck %s

!x = tensor<1x2x4xf32>
!edge = tensor<1x2x1xf32>
!padded = tensor<1x2x5xf32>
!w = tensor<2x2x1xf32>
!b = tensor<2xf32>

// CHECK-LABEL: func @adds_to_each_edges_own_padding
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[Y:.+]] = nn.conv %[[X]], {{.+}} pads = array<i64: 2, 0, 0, 3>
// CHECK-NEXT:    return %[[Y]]
func.func @adds_to_each_edges_own_padding(%x: tensor<1x2x4x4xf32>, %w: tensor<2x2x4x4xf32>, %b: !b)
    -> tensor<1x2x3x4xf32> {
  %zero = nn.constant dense<0.0> : tensor<f32>
  %top = nn.broadcast %zero : (tensor<f32>) -> tensor<1x2x1x4xf32>
  %right = nn.constant dense<0.0> : tensor<1x2x5x2xf32>
  %0 = nn.concat %top, %x {axis = 2}
      : (tensor<1x2x1x4xf32>, tensor<1x2x4x4xf32>) -> tensor<1x2x5x4xf32>
  %1 = nn.concat %0, %right {axis = 3}
      : (tensor<1x2x5x4xf32>, tensor<1x2x5x2xf32>) -> tensor<1x2x5x6xf32>
  %2 = nn.conv %1, %w, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>,
                           pads = array<i64: 1, 0, 0, 1>, groups = 1}
      : (tensor<1x2x5x6xf32>, tensor<2x2x4x4xf32>, !b) -> tensor<1x2x3x4xf32>
  return %2 : tensor<1x2x3x4xf32>
}

// CHECK-LABEL: func @keeps_other_fillers
// CHECK:         %[[PADDED:.+]] = nn.concat
// CHECK-NEXT:    nn.conv %[[PADDED]], {{.+}} pads = array<i64: 0, 0>
func.func @keeps_other_fillers(%x: !x, %w: !w, %b: !b) -> !padded {
  %ones = nn.constant dense<1.0> : !edge
  %0 = nn.concat %x, %ones {axis = 2} : (!x, !edge) -> !padded
  %1 = nn.conv %0, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
                           pads = array<i64: 0, 0>, groups = 1} : (!padded, !w, !b) -> !padded
  return %1 : !padded
}

// CHECK-LABEL: func @keeps_zeros_between_pieces
// CHECK:         %[[JOINED:.+]] = nn.concat
// CHECK-NEXT:    nn.conv %[[JOINED]], {{.+}} pads = array<i64: 0, 0>
func.func @keeps_zeros_between_pieces(%x: !edge, %w: !w, %b: !b) -> !x {
  %zeros = nn.constant dense<0.0> : !edge
  %0 = nn.concat %zeros, %x, %zeros, %x {axis = 2} : (!edge, !edge, !edge, !edge) -> !x
  %1 = nn.conv %0, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
                           pads = array<i64: 0, 0>, groups = 1} : (!x, !w, !b) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @keeps_zero_channels
// CHECK:         %[[PADDED:.+]] = nn.concat
// CHECK-NEXT:    nn.conv %[[PADDED]], {{.+}} pads = array<i64: 0, 0>
func.func @keeps_zero_channels(%x: tensor<1x1x4xf32>, %w: !w, %b: !b) -> !x {
  %zeros = nn.constant dense<0.0> : tensor<1x1x4xf32>
  %0 = nn.concat %x, %zeros {axis = 1} : (tensor<1x1x4xf32>, tensor<1x1x4xf32>) -> !x
  %1 = nn.conv %0, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
                           pads = array<i64: 0, 0>, groups = 1} : (!x, !w, !b) -> !x
  return %1 : !x
}

// A max pool ignores its own padding, but would pick a zero over negative elements.
// CHECK-LABEL: func @keeps_zeros_before_a_max_pool
// CHECK:         %[[PADDED:.+]] = nn.concat
// CHECK-NEXT:    nn.max_pool %[[PADDED]] {{.+}} pads = array<i64: 0, 0>
func.func @keeps_zeros_before_a_max_pool(%x: !x) -> !x {
  %zeros = nn.constant dense<0.0> : !edge
  %0 = nn.concat %x, %zeros {axis = 2} : (!x, !edge) -> !padded
  %1 = nn.max_pool %0 {kernel = array<i64: 2>, strides = array<i64: 1>, dilations = array<i64: 1>,
                       pads = array<i64: 0, 0>} : (!padded) -> !x
  return %1 : !x
}
