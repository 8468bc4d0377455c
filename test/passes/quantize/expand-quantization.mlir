// RUN: nncc-opt %s --nn-expand-quantization --nn-fold-constants | FileCheck %s --implicit-check-not=quant.

!x = tensor<1x2xf32>
!b = tensor<2xf32>
!in = tensor<1x2x!quant.uniform<u8:f32, 0.5:10>>
!out = tensor<1x2x!quant.uniform<u8:f32, 2.0:5>>
!bytes = tensor<2x2xi8>
!weight = tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 0.25}>>
!image = tensor<1x2x4x!quant.uniform<u8:f32, 0.5:10>>
!filter = tensor<2x2x1x!quant.uniform<i8:f32:0, {1.0, 0.25}>>
!positive = tensor<1x2x!quant.uniform<u8:f32, 2.0>>

// CHECK-LABEL: func @conversions_are_maps
// CHECK-NEXT:    %[[Q:.+]] = nn.map <{{.*}}div(x0, 5.000000e-01){{.*}}1.000000e+01)> %arg0 {{.+}} -> tensor<1x2xui8>
// CHECK-NEXT:    nn.map <{{.*}}sub(x0, 1.000000e+01){{.*}}5.000000e-01)> %[[Q]] {{.+}} -> tensor<1x2xf32>
func.func @conversions_are_maps(%x: !x) -> !x {
  %0 = nn.quantize %x : (!x) -> !in
  %1 = nn.dequantize %0 : (!in) -> !x
  return %1 : !x
}

// The multipliers are 0.5 * {1, 0.25} / 2, and each shift is 5 + bias / 2 - multiplier * 10 * sum(row).
// CHECK-LABEL: func @zero_points_fold_into_shifts
// CHECK-SAME:    (%arg0: tensor<1x2xui8>) -> tensor<1x2xui8>
// CHECK:         %[[B:.+]] = nn.constant dense<{{\[\[}}2.500000e-01, 6.250000e-02], [-1.500000e+00, 2.000000e+00]]>
// CHECK:         nn.dense %arg0, %{{.+}}, %[[B]] {narrow_weight} : (tensor<1x2xui8>, tensor<2x2xi8>,
func.func @zero_points_fold_into_shifts(%x: !in) -> !out {
  %i = nn.constant dense<[[1, 2], [3, 5]]> : !bytes
  %w = nn.storage_cast %i : (!bytes) -> !weight
  %b = nn.constant dense<[2.0, 4.0]> : !b
  %0 = nn.dense %x, %w, %b {nn.saturates} : (!in, !weight, !b) -> !out
  return %0 : !out
}

// The weight of -128 is not narrow.
// CHECK-LABEL: func @relu_goes_only_if_saturation_does_its_work
// CHECK:         nn.dense %{{[^ ]+}}, %{{[^ ]+}}, %{{[^ ]+}} : (
// CHECK:         nn.dense {{.+}} {activation = #nn.program<relu(x0)>, output_scale = 5.000000e-01 : f32, output_zero = 5.000000e+00 : f32}
func.func @relu_goes_only_if_saturation_does_its_work(%x: !in, %b: !b) -> !out {
  %i = nn.constant dense<-128> : !bytes
  %w = nn.storage_cast %i : (!bytes) -> !weight
  %0 = nn.dense %x, %w, %b {activation = #nn.program<relu(x0)>} : (!in, !weight, !b) -> !positive
  %1 = nn.dense %0, %w, %b {activation = #nn.program<relu(x0)>} : (!positive, !weight, !b) -> !out
  return %1 : !out
}

// CHECK-LABEL: func @padding_is_the_zero_point
// CHECK:         nn.conv {{.+}} pad_value = 1.000000e+01 : f32, {{.+}} residual_scale = 5.000000e-01 : f32
func.func @padding_is_the_zero_point(%x: !image, %b: !b) -> tensor<1x2x4xf32> {
  %i = nn.constant dense<1> : tensor<2x2x1xi8>
  %w = nn.storage_cast %i : (tensor<2x2x1xi8>) -> !filter
  %0 = nn.conv %x, %w, %b, %x {strides = array<i64: 2>, dilations = array<i64: 1>, pads = array<i64: 2, 2>,
                               groups = 1} : (!image, !filter, !b, !image) -> tensor<1x2x4xf32>
  return %0 : tensor<1x2x4xf32>
}

// CHECK-LABEL: func @average_pool
// CHECK-NEXT:    nn.avg_pool {{.+}} input_zero = 1.000000e+01 : f32, {{.+}} output_scale = 2.500000e-01 : f32, output_zero = 5.000000e+00 : f32
func.func @average_pool(%x: !image) -> tensor<1x2x4x!quant.uniform<u8:f32, 2.0:5>> {
  %0 = nn.avg_pool %x {kernel = array<i64: 3>, strides = array<i64: 1>, dilations = array<i64: 1>,
      pads = array<i64: 1, 1>, counted_pads = array<i64: 1, 1>} : (!image) -> tensor<1x2x4x!quant.uniform<u8:f32, 2.0:5>>
  return %0 : tensor<1x2x4x!quant.uniform<u8:f32, 2.0:5>>
}

// CHECK-LABEL: func @matmul
// CHECK-NEXT:    nn.matmul %arg0, %arg1 {input_zero = 1.000000e+01 : f32, output_scale = 2.000000e+00 : f32}
func.func @matmul(%x: !in, %y: tensor<2x2x!quant.uniform<i8:f32, 4.0>>) -> !x {
  %0 = nn.matmul %x, %y : (!in, tensor<2x2x!quant.uniform<i8:f32, 4.0>>) -> !x
  return %0 : !x
}
