// RUN: nncc-opt %s --nn-lower-int8=force | FileCheck %s --implicit-check-not=nn.range
// RUN: nncc-opt %s --nn-lower-int8='force weight-limit=1' | FileCheck %s --check-prefix=NARROW

!x = tensor<1x2xf32>
!w = tensor<2x2xf32>
!b = tensor<2xf32>
!image = tensor<1x2x4x4xf32>
!filter = tensor<2x2x1x1xf32>

// CHECK-LABEL: func @weight_has_a_scale_for_each_channel
// CHECK-DAG:     %[[X:.+]] = nn.quantize %arg0 {{.+}}<u8:f32, 5.000000e-01:10>>
// CHECK-DAG:     %[[I:.+]] = nn.constant dense<{{\[\[}}127, -3], [4, -127]]> : tensor<2x2xi8>
// CHECK-DAG:     %[[W:.+]] = nn.storage_cast %[[I]] {{.+}}<i8:f32:0, {1.000000e+00,2.500000e-01}>>
// CHECK-DAG:     %[[B:.+]] = nn.constant dense<[1.000000e+00, 2.000000e+00]>
// CHECK:         %[[Y:.+]] = nn.dense %[[X]], %[[W]], %[[B]] {activation = #nn.program<relu(x0)>}
// CHECK-SAME:      -> tensor<1x2x!quant.uniform<u8:f32, 2.000000e+00>>
// CHECK-NEXT:    %[[F:.+]] = nn.dequantize %[[Y]]
// CHECK-NEXT:    return %[[F]]
// NARROW-LABEL: func @weight_has_a_scale_for_each_channel
// NARROW:         nn.constant dense<{{\[\[}}1, 0], [0, -1]]> : tensor<2x2xi8>
func.func @weight_has_a_scale_for_each_channel(%x: !x {nn.range = array<f32: -5.0, 122.5>}) -> !x {
  %w = nn.constant dense<[[127.0, -3.2], [0.9, -31.75]]> : !w
  %b = nn.constant dense<[1.0, 2.0]> : !b
  %0 = nn.dense %x, %w, %b {activation = #nn.program<relu(x0)>, nn.range = array<f32: 0.0, 510.0>} : (!x, !w, !b) -> !x
  return %0 : !x
}

// CHECK-LABEL: func @range_grows_to_hold_zero
// CHECK:         nn.quantize {{.+}}<u8:f32, 1.000000e+00>>
// CHECK:         nn.dense {{.+}} -> tensor<1x2x!quant.uniform<u8:f32, 2.000000e+00:255>>
func.func @range_grows_to_hold_zero(%x: !x {nn.range = array<f32: 100.0, 255.0>}) -> !x {
  %w = nn.constant dense<-1.0> : !w
  %b = nn.constant dense<0.0> : !b
  %0 = nn.dense %x, %w, %b {nn.range = array<f32: -510.0, -200.0>} : (!x, !w, !b) -> !x
  return %0 : !x
}

// CHECK-LABEL: func @zeros_get_a_usable_scale
// CHECK:         nn.dense {{.+}} : (tensor<1x2x!quant.uniform<u8:f32, 1.000000e+00>>,
// CHECK-SAME:      <i8:f32:0, {1.000000e+00,1.000000e+00}>>
// CHECK-SAME:      -> tensor<1x2x!quant.uniform<u8:f32, 1.000000e+00>>
func.func @zeros_get_a_usable_scale(%x: !x {nn.range = array<f32: 0.0, 0.0>}) -> !x {
  %w = nn.constant dense<0.0> : !w
  %b = nn.constant dense<0.0> : !b
  %0 = nn.dense %x, %w, %b {nn.range = array<f32: 0.0, 0.0>} : (!x, !w, !b) -> !x
  return %0 : !x
}

// CHECK-LABEL: func @residual_stays_int8
// CHECK:         %[[A:.+]] = nn.dense
// CHECK-NOT:     quantize
// CHECK:         nn.dense %[[A]], %{{[^,]+}}, %{{[^,]+}}, %[[A]] : {{.+}} -> tensor<1x2x!quant
func.func @residual_stays_int8(%x: !x {nn.range = array<f32: 0.0, 1.0>}) -> !x {
  %w = nn.constant dense<1.0> : !w
  %b = nn.constant dense<0.0> : !b
  %0 = nn.dense %x, %w, %b {nn.range = array<f32: 0.0, 2.0>} : (!x, !w, !b) -> !x
  %1 = nn.dense %0, %w, %b, %0 {nn.range = array<f32: 0.0, 6.0>} : (!x, !w, !b, !x) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @float_residual_gives_a_float_result
// CHECK:         %[[Y:.+]] = nn.dense {{.+}}, %arg1 : (tensor<1x2x!quant{{.+}} -> tensor<1x2xf32>
// CHECK-NEXT:    return %[[Y]]
func.func @float_residual_gives_a_float_result(%x: !x {nn.range = array<f32: 0.0, 1.0>}, %r: !x) -> !x {
  %w = nn.constant dense<1.0> : !w
  %b = nn.constant dense<0.0> : !b
  %0 = nn.dense %x, %w, %b, %r {nn.range = array<f32: 0.0, 6.0>} : (!x, !w, !b, !x) -> !x
  return %0 : !x
}

// Both pieces are written on the whole one's grid.
// CHECK-LABEL: func @concat_stays_int8
// CHECK:         %[[A:.+]] = nn.dense {{.+}} -> tensor<1x2x!quant.uniform<u8:f32, 1.000000e+00:55>>
// CHECK-NOT:     quantize
// CHECK:         %[[B:.+]] = nn.dense {{.+}} -> tensor<1x2x!quant.uniform<u8:f32, 1.000000e+00:55>>
// CHECK-NOT:     quantize
// CHECK:         %[[C:.+]] = nn.concat %[[A]], %[[B]]
// CHECK-NOT:     quantize
// CHECK:         nn.dense %[[C]],
func.func @concat_stays_int8(%x: !x {nn.range = array<f32: 0.0, 1.0>}) -> !x {
  %up = nn.constant dense<100.0> : !w
  %down = nn.constant dense<-27.5> : !w
  %w = nn.constant dense<1.0> : tensor<2x4xf32>
  %b = nn.constant dense<0.0> : !b
  %0 = nn.dense %x, %up, %b {nn.range = array<f32: 0.0, 200.0>} : (!x, !w, !b) -> !x
  %1 = nn.dense %x, %down, %b {nn.range = array<f32: -55.0, 0.0>} : (!x, !w, !b) -> !x
  %2 = nn.concat %0, %1 {axis = 1, nn.range = array<f32: -55.0, 200.0>} : (!x, !x) -> tensor<1x4xf32>
  %3 = nn.dense %2, %w, %b {nn.range = array<f32: 0.0, 290.0>} : (tensor<1x4xf32>, tensor<2x4xf32>, !b) -> !x
  return %3 : !x
}

// CHECK-LABEL: func @pooling_stays_int8
// CHECK:         %[[C:.+]] = nn.conv
// CHECK-NOT:     quantize
// CHECK:         %[[M:.+]] = nn.max_pool %[[C]]
// CHECK-NOT:     quantize
// CHECK:         %[[A:.+]] = nn.avg_pool %[[M]] {{.+}} -> tensor<1x2x1x1x!quant.uniform<u8:f32, 5.000000e-01>>
// CHECK-NOT:     quantize
// CHECK:         %[[R:.+]] = nn.reshape %[[A]]
// CHECK-NOT:     quantize
// CHECK:         nn.dense %[[R]],
func.func @pooling_stays_int8(%x: !image {nn.range = array<f32: 0.0, 1.0>}) -> !x {
  %f = nn.constant dense<1.0> : !filter
  %w = nn.constant dense<1.0> : !w
  %b = nn.constant dense<0.0> : !b
  %0 = nn.conv %x, %f, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>,
                           groups = 1, nn.range = array<f32: 0.0, 255.0>} : (!image, !filter, !b) -> !image
  %1 = nn.max_pool %0 {kernel = array<i64: 2, 2>, strides = array<i64: 2, 2>, dilations = array<i64: 1, 1>,
                       pads = array<i64: 0, 0, 0, 0>} : (!image) -> tensor<1x2x2x2xf32>
  %2 = nn.avg_pool %1 {kernel = array<i64: 2, 2>, strides = array<i64: 2, 2>, dilations = array<i64: 1, 1>,
                       pads = array<i64: 0, 0, 0, 0>, counted_pads = array<i64: 0, 0, 0, 0>,
                       nn.range = array<f32: 0.0, 127.5>} : (tensor<1x2x2x2xf32>) -> tensor<1x2x1x1xf32>
  %3 = nn.reshape %2 : (tensor<1x2x1x1xf32>) -> !x
  %4 = nn.dense %3, %w, %b {nn.range = array<f32: 0.0, 255.0>} : (!x, !w, !b) -> !x
  return %4 : !x
}

// CHECK-LABEL: func @matmul_is_unsigned_by_symmetric
// CHECK:         nn.matmul {{.+}}<u8:f32, 1.000000e+00:5>>, {{.+}}<i8:f32, 2.000000e+00>>) -> tensor<1x2xf32>
func.func @matmul_is_unsigned_by_symmetric(%x: !x {nn.range = array<f32: -5.0, 250.0>},
                                           %y: !w {nn.range = array<f32: -254.0, 3.0>}) -> !x {
  %0 = nn.matmul %x, %y : (!x, !w) -> !x
  return %0 : !x
}

// CHECK-LABEL: func @needs_both_ranges_and_a_constant_weight
// CHECK-NOT:     quant
// CHECK:         return
func.func @needs_both_ranges_and_a_constant_weight(%x: !x {nn.range = array<f32: 0.0, 1.0>}, %v: !w) -> !x {
  %w = nn.constant dense<1.0> : !w
  %b = nn.constant dense<0.0> : !b
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.dense %0, %w, %b {nn.range = array<f32: 0.0, 4.0>} : (!x, !w, !b) -> !x
  %2 = nn.dense %1, %v, %b {nn.range = array<f32: 0.0, 8.0>} : (!x, !w, !b) -> !x
  return %2 : !x
}
