// RUN: nncc-opt %s --nn-lower-int8 | FileCheck %s

!x = tensor<1x2xf32>
!b = tensor<2xf32>
!in = tensor<1x2x!quant.uniform<u8:f32, 0.5:10>>
!out = tensor<1x2x!quant.uniform<u8:f32, 2.0:5>>
!bytes = tensor<2x2xi8>
!weight = tensor<2x2x!quant.uniform<i8:f32:0, {1.0, 0.25}>>
!w = tensor<2x2xf32>
!signed = tensor<1x2x!quant.uniform<i8:f32, 0.5>>

// A layer that arrives quantized is lowered however small it is.
// CHECK-LABEL: func @absorbs_the_conversions
// CHECK:         %[[W:.+]] = nn.storage_cast
// CHECK-NEXT:    %[[Y:.+]] = nn.dense %arg0, %[[W]], %arg1 {nn.saturates} {{.+}} -> tensor<1x2x!quant.uniform<u8:f32, 2.000000e+00:5>>
// CHECK-NEXT:    return %[[Y]]
func.func @absorbs_the_conversions(%q: !in, %b: !b) -> !out {
  %i = nn.constant dense<[[127, -128], [3, 4]]> : !bytes
  %c = nn.storage_cast %i : (!bytes) -> !weight
  %w = nn.dequantize %c : (!weight) -> !w
  %x = nn.dequantize %q : (!in) -> !x
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.quantize %0 {saturates} : (!x) -> !out
  return %1 : !out
}

// CHECK-LABEL: func @signed_input_and_one_weight_scale
// CHECK:         nn.dense {{.+}}<u8:f32, 5.000000e-01:128>>, {{.+}}<i8:f32:0, {2.500000e-01,2.500000e-01}>>
func.func @signed_input_and_one_weight_scale(%f: !x, %b: !b) -> !x {
  %i = nn.constant dense<[[127, -128], [3, 4]]> : !bytes
  %c = nn.storage_cast %i : (!bytes) -> tensor<2x2x!quant.uniform<i8:f32, 0.25>>
  %w = nn.dequantize %c : (tensor<2x2x!quant.uniform<i8:f32, 0.25>>) -> !w
  %q = nn.quantize %f : (!x) -> !signed
  %x = nn.dequantize %q : (!signed) -> !x
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  return %0 : !x
}

// CHECK-LABEL: func @float_reader_keeps_the_quantize_apart
// CHECK:         %[[Y:.+]] = nn.dense %arg0, {{.+}} -> tensor<1x2xf32>
// CHECK-NEXT:    %[[Q:.+]] = nn.quantize %[[Y]]
// CHECK-NEXT:    return %[[Y]], %[[Q]]
func.func @float_reader_keeps_the_quantize_apart(%q: !in, %b: !b) -> (!x, !out) {
  %i = nn.constant dense<1> : !bytes
  %c = nn.storage_cast %i : (!bytes) -> !weight
  %w = nn.dequantize %c : (!weight) -> !w
  %x = nn.dequantize %q : (!in) -> !x
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.quantize %0 : (!x) -> !out
  return %0, %1 : !x, !out
}

// Less its zero point, the weight reaches 227.
// CHECK-LABEL: func @weight_beyond_int8_stays_float
// CHECK:         nn.dense {{.+}} : (tensor<1x2xf32>, tensor<2x2xf32>
func.func @weight_beyond_int8_stays_float(%q: !in, %b: !b) -> !x {
  %i = nn.constant dense<[[127, -128], [3, 4]]> : !bytes
  %c = nn.storage_cast %i : (!bytes) -> tensor<2x2x!quant.uniform<i8:f32, 0.25:-100>>
  %w = nn.dequantize %c : (tensor<2x2x!quant.uniform<i8:f32, 0.25:-100>>) -> !w
  %x = nn.dequantize %q : (!in) -> !x
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  return %0 : !x
}

// CHECK-LABEL: func @concat_brings_pieces_to_one_grid
// CHECK-NEXT:    %[[F:.+]] = nn.dequantize %arg1
// CHECK-NEXT:    %[[Q:.+]] = nn.quantize %[[F]] {{.+}}<u8:f32, 5.000000e-01:10>>
// CHECK-NEXT:    %[[C:.+]] = nn.concat %arg0, %[[Q]]
// CHECK-NEXT:    return %[[C]]
func.func @concat_brings_pieces_to_one_grid(%p: !in, %q: !signed) -> tensor<2x2x!quant.uniform<u8:f32, 0.5:10>> {
  %x = nn.dequantize %p : (!in) -> !x
  %y = nn.dequantize %q : (!signed) -> !x
  %0 = nn.concat %x, %y {axis = 0} : (!x, !x) -> !w
  %1 = nn.quantize %0 : (!w) -> tensor<2x2x!quant.uniform<u8:f32, 0.5:10>>
  return %1 : tensor<2x2x!quant.uniform<u8:f32, 0.5:10>>
}
