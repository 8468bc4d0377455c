// RUN: nncc-opt %s --nn-fuse-dequantize-conv | FileCheck %s

!x = tensor<1x2xf32>
!b = tensor<2xf32>
!in = tensor<1x2x!quant.uniform<u8:f32, 0.5:10>>
!out = tensor<1x2x!quant.uniform<u8:f32, 2.0:5>>
!weight = tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 0.25}>>
!image = tensor<1x2x4x!quant.uniform<u8:f32, 0.5:10>>
!filter = tensor<2x2x1x!quant.uniform<i8:f32:0, {1.0, 0.25}>>

// CHECK-LABEL: func @through_activation_and_residual
// CHECK-NEXT:    %[[Y:.+]] = nn.conv %arg0, %arg1, %arg2, %arg0 {activation = #nn.program<relu(x0)>,
// CHECK-SAME:      -> tensor<1x2x4xf32>
// CHECK-NEXT:    return %[[Y]]
func.func @through_activation_and_residual(%x: !image, %w: !filter, %b: !b) -> tensor<1x2x4xf32> {
  %0 = nn.conv %x, %w, %b, %x {activation = #nn.program<relu(x0)>, strides = array<i64: 1>, groups = 1,
      dilations = array<i64: 1>, pads = array<i64: 0, 0>} : (!image, !filter, !b, !image) -> !image
  %1 = nn.dequantize %0 : (!image) -> tensor<1x2x4xf32>
  return %1 : tensor<1x2x4xf32>
}

// CHECK-LABEL: func @several_dequantizes
// CHECK-NEXT:    %[[Y:.+]] = nn.dense {{.+}} -> tensor<1x2xf32>
// CHECK-NEXT:    return %[[Y]], %[[Y]]
func.func @several_dequantizes(%x: !in, %w: !weight, %b: !b) -> (!x, !x) {
  %0 = nn.dense %x, %w, %b : (!in, !weight, !b) -> !out
  %1 = nn.dequantize %0 : (!out) -> !x
  %2 = nn.dequantize %0 : (!out) -> !x
  return %1, %2 : !x, !x
}

// CHECK-LABEL: func @keeps_the_clip_when_saturating
// CHECK-DAG:     %[[LOW:.+]] = nn.constant dense<-1.000000e+01>
// CHECK-DAG:     %[[HIGH:.+]] = nn.constant dense<5.000000e+02>
// CHECK-DAG:     %[[Y:.+]] = nn.dense %arg0, %arg1, %arg2 : {{.+}} -> tensor<1x2xf32>
// CHECK:         %[[C:.+]] = nn.map <clip(x0, x1, x2)> %[[Y]], %[[LOW]], %[[HIGH]]
// CHECK-NEXT:    return %[[C]]
func.func @keeps_the_clip_when_saturating(%x: !in, %w: !weight, %b: !b) -> !x {
  %0 = nn.dense %x, %w, %b {nn.saturates} : (!in, !weight, !b) -> !out
  %1 = nn.dequantize %0 : (!out) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @dequantized_with_another_scale
// CHECK-DAG:     %[[RATIO:.+]] = nn.constant dense<1.500000e+00>
// CHECK-DAG:     %[[Y:.+]] = nn.dense {{.+}} -> tensor<1x2xf32>
// CHECK:         nn.map <mul(x0, x1)> %[[Y]], %[[RATIO]]
func.func @dequantized_with_another_scale(%x: !in, %w: !weight, %b: !b) -> !x {
  %0 = nn.dense %x, %w, %b : (!in, !weight, !b) -> !out
  %1 = nn.storage_cast %0 : (!out) -> tensor<1x2x!quant.uniform<u8:f32, 3.0:5>>
  %2 = nn.dequantize %1 : (tensor<1x2x!quant.uniform<u8:f32, 3.0:5>>) -> !x
  return %2 : !x
}

// CHECK-LABEL: func @not_with_another_zero_point
// CHECK-NEXT:    nn.dense {{.+}} -> tensor<1x2x!quant
// CHECK-NEXT:    nn.storage_cast
// CHECK-NEXT:    nn.dequantize
func.func @not_with_another_zero_point(%x: !in, %w: !weight, %b: !b) -> !x {
  %0 = nn.dense %x, %w, %b : (!in, !weight, !b) -> !out
  %1 = nn.storage_cast %0 : (!out) -> !in
  %2 = nn.dequantize %1 : (!in) -> !x
  return %2 : !x
}

// CHECK-LABEL: func @not_when_a_reader_needs_int8
// CHECK-NEXT:    %[[Y:.+]] = nn.dense {{.+}} -> tensor<1x2x!quant
// CHECK-NEXT:    %[[F:.+]] = nn.dequantize %[[Y]]
// CHECK-NEXT:    %[[Z:.+]] = nn.dense %[[Y]], {{.+}} -> tensor<1x2xf32>
// CHECK-NEXT:    return %[[F]], %[[Z]]
func.func @not_when_a_reader_needs_int8(%x: !in, %w: !weight, %b: !b) -> (!x, !x) {
  %0 = nn.dense %x, %w, %b : (!in, !weight, !b) -> !out
  %1 = nn.dequantize %0 : (!out) -> !x
  %2 = nn.dense %0, %w, %b : (!out, !weight, !b) -> !out
  %3 = nn.dequantize %2 : (!out) -> !x
  return %1, %3 : !x, !x
}

// CHECK-LABEL: func @not_when_an_addition_leads_back_to_int8
// CHECK-NEXT:    nn.dense {{.+}} -> tensor<1x2x!quant
// CHECK-NEXT:    nn.dequantize
func.func @not_when_an_addition_leads_back_to_int8(%x: !in, %w: !weight, %b: !b) -> !in {
  %0 = nn.dense %x, %w, %b : (!in, !weight, !b) -> !out
  %1 = nn.dequantize %0 : (!out) -> !x
  %2 = nn.map <add(x0, x1)> %1, %1 : (!x, !x) -> !x
  %3 = nn.quantize %2 : (!x) -> !in
  return %3 : !in
}
