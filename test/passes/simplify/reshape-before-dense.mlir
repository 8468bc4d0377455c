// RUN: nncc-opt %s --nn-simplify | FileCheck %s

!x = tensor<6x5xf32>
!w = tensor<4x5xf32>
!b = tensor<4xf32>
!y = tensor<6x4xf32>
!split = tensor<2x3x4xf32>

// CHECK-LABEL: func @moves_a_reshape_of_leading_axes
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[W:[^:]+]]: {{.+}}, %[[B:[^:]+]]:
// CHECK-NEXT:    %[[SPLIT:.+]] = nn.reshape %[[X]] : {{.+}} -> tensor<2x3x5xf32>
// CHECK-NEXT:    %[[Y:.+]] = nn.dense %[[SPLIT]], %[[W]], %[[B]]
// CHECK-NEXT:    return %[[Y]]
func.func @moves_a_reshape_of_leading_axes(%x: !x, %w: !w, %b: !b) -> !split {
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !y
  %1 = nn.reshape %0 : (!y) -> !split
  return %1 : !split
}

// CHECK-LABEL: func @keeps_a_reshape_of_the_channels
// CHECK-NEXT:    %[[Y:.+]] = nn.dense
// CHECK-NEXT:    nn.reshape %[[Y]]
func.func @keeps_a_reshape_of_the_channels(%x: !x, %w: !w, %b: !b) -> tensor<6x2x2xf32> {
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !y
  %1 = nn.reshape %0 : (!y) -> tensor<6x2x2xf32>
  return %1 : tensor<6x2x2xf32>
}

// CHECK-LABEL: func @keeps_a_layer_with_other_readers
// CHECK-NEXT:    %[[Y:.+]] = nn.dense
// CHECK-NEXT:    nn.reshape %[[Y]]
func.func @keeps_a_layer_with_other_readers(%x: !x, %w: !w, %b: !b) -> (!y, !split) {
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !y
  %1 = nn.reshape %0 : (!y) -> !split
  return %0, %1 : !y, !split
}

// CHECK-LABEL: func @keeps_layers_with_epilogues
// CHECK-NEXT:    %[[SUM:.+]] = nn.dense
// CHECK-NEXT:    nn.reshape %[[SUM]]
// CHECK-NEXT:    %[[ACTIVATED:.+]] = nn.dense {{.+}} {activation =
// CHECK-NEXT:    nn.reshape %[[ACTIVATED]]
func.func @keeps_layers_with_epilogues(%x: !x, %w: !w, %b: !b, %residual: !y) -> (!split, !split) {
  %0 = nn.dense %x, %w, %b, %residual : (!x, !w, !b, !y) -> !y
  %1 = nn.reshape %0 : (!y) -> !split
  %2 = nn.dense %x, %w, %b {activation = #nn.program<relu(x0)>} : (!x, !w, !b) -> !y
  %3 = nn.reshape %2 : (!y) -> !split
  return %1, %3 : !split, !split
}
