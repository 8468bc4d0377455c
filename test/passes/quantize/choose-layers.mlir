// RUN: nncc-opt %s --nn-lower-int8 | FileCheck %s --check-prefixes=CHECK,USUAL
// RUN: nncc-opt %s --nn-lower-int8=force | FileCheck %s --check-prefixes=CHECK,FORCE
// RUN: nncc-opt %s --nn-lower-int8='force keep-float=wide' | FileCheck %s --check-prefixes=CHECK,KEEP

!x = tensor<32x32xf32>
!b = tensor<32xf32>
!image = tensor<1x32x8x8xf32>
!depthwise = tensor<32x1x1x1xf32>
!pointwise = tensor<32x32x1x1xf32>

// CHECK-LABEL: func @wide_then_narrow
// USUAL:         nn.dense {{.+}} : (tensor<32x32x!quant
// USUAL:         nn.dense {{.+}} : (tensor<32x32xf32>, tensor<2x32xf32>
// FORCE-COUNT-2: nn.dense {{.+}} : (tensor<32x32x!quant
// KEEP:          nn.dense {{.+}} : (tensor<32x32xf32>, tensor<32x32xf32>, tensor<32xf32>) -> tensor<32x32xf32>
// KEEP:          nn.dense {{.+}} : (tensor<32x32x!quant
func.func @wide_then_narrow(%x: !x {nn.range = array<f32: 0.0, 1.0>}) -> tensor<32x2xf32> {
  %w = nn.constant dense<1.0> : !x
  %b = nn.constant dense<0.0> : !b
  %v = nn.constant dense<1.0> : tensor<2x32xf32>
  %c = nn.constant dense<0.0> : tensor<2xf32>
  %0 = nn.dense %x, %w, %b {nn.range = array<f32: 0.0, 32.0>} : (!x, !x, !b) -> !x loc("wide")
  %1 = nn.dense %0, %v, %c {nn.range = array<f32: 0.0, 1024.0>}
      : (!x, tensor<2x32xf32>, tensor<2xf32>) -> tensor<32x2xf32> loc("narrow")
  return %1 : tensor<32x2xf32>
}

// CHECK-LABEL: func @matmul_only_by_force
// USUAL-NEXT:    nn.matmul %arg0, %arg0
// FORCE:         nn.matmul {{.+}}<u8:f32{{.+}}<i8:f32
func.func @matmul_only_by_force(%x: !x {nn.range = array<f32: 0.0, 1.0>}) -> !x {
  %0 = nn.matmul %x, %x : (!x, !x) -> !x
  return %0 : !x
}

// CHECK-LABEL: func @depthwise_only_after_int8
// USUAL:         nn.conv %arg0, {{.+}} -> tensor<1x32x8x8xf32>
// USUAL-COUNT-2: nn.conv {{.+}} : (tensor<1x32x8x8x!quant
// FORCE-COUNT-3: nn.conv {{.+}} : (tensor<1x32x8x8x!quant
func.func @depthwise_only_after_int8(%x: !image {nn.range = array<f32: 0.0, 1.0>}) -> !image {
  %d = nn.constant dense<1.0> : !depthwise
  %p = nn.constant dense<1.0> : !pointwise
  %b = nn.constant dense<0.0> : !b
  %0 = nn.conv %x, %d, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>,
                           groups = 32, nn.range = array<f32: 0.0, 1.0>} : (!image, !depthwise, !b) -> !image
  %1 = nn.conv %0, %p, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>,
                           groups = 1, nn.range = array<f32: 0.0, 32.0>} : (!image, !pointwise, !b) -> !image
  %2 = nn.conv %1, %d, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>,
                           groups = 32, nn.range = array<f32: 0.0, 32.0>} : (!image, !depthwise, !b) -> !image
  return %2 : !image
}

// CHECK-LABEL: func @transposed_only_without_a_zero_point
// CHECK:         nn.conv_transpose %arg0, {{.+}} -> tensor<1x32x8x8xf32>
// CHECK:         nn.conv_transpose {{.+}} : (tensor<1x32x8x8x!quant
func.func @transposed_only_without_a_zero_point(%x: !image {nn.range = array<f32: -1.0, 1.0>}) -> !image {
  %p = nn.constant dense<1.0> : !pointwise
  %b = nn.constant dense<32.0> : !b
  %0 = nn.conv_transpose %x, %p, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, groups = 1,
      pads = array<i64: 0, 0, 0, 0>, output_padding = array<i64: 0, 0>, nn.range = array<f32: 0.0, 64.0>}
      : (!image, !pointwise, !b) -> !image
  %1 = nn.conv_transpose %0, %p, %b {strides = array<i64: 1, 1>, dilations = array<i64: 1, 1>, groups = 1,
      pads = array<i64: 0, 0, 0, 0>, output_padding = array<i64: 0, 0>, nn.range = array<f32: 0.0, 2080.0>}
      : (!image, !pointwise, !b) -> !image
  return %1 : !image
}
