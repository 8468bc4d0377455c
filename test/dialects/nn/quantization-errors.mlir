// RUN: nncc-opt %s --split-input-file --verify-diagnostics

func.func @quantize_integers(%x: tensor<2xi32>) {
  // expected-error @+1 {{converts between f32 and an 8-bit quantized type}}
  %y = nn.quantize %x : (tensor<2xi32>) -> tensor<2x!quant.uniform<u8:f32, 0.5>>
  return
}

// -----
func.func @quantize_to_plain_bytes(%x: tensor<2xf32>) {
  // expected-error @+1 {{converts between f32 and an 8-bit quantized type}}
  %y = nn.quantize %x : (tensor<2xf32>) -> tensor<2xui8>
  return
}

// -----
func.func @quantize_by_channel(%x: tensor<2xf32>) {
  // expected-error @+1 {{takes one scale; only weights have several}}
  %y = nn.quantize %x : (tensor<2xf32>) -> tensor<2x!quant.uniform<i8:f32:0, {0.5, 1.0}>>
  return
}

// -----
func.func @quantize_reshapes(%x: tensor<3xf32>) {
  // expected-error @+1 {{requires the same shape}}
  %y = nn.quantize %x : (tensor<3xf32>) -> tensor<2x!quant.uniform<u8:f32, 0.5>>
  return
}

// -----
func.func @dequantize_plain_bytes(%x: tensor<2xi8>) {
  // expected-error @+1 {{converts between f32 and an 8-bit quantized type}}
  %y = nn.dequantize %x : (tensor<2xi8>) -> tensor<2xf32>
  return
}

// -----
func.func @dequantize_to_integers(%x: tensor<2x!quant.uniform<u8:f32, 0.5>>) {
  // expected-error @+1 {{converts between f32 and an 8-bit quantized type}}
  %y = nn.dequantize %x : (tensor<2x!quant.uniform<u8:f32, 0.5>>) -> tensor<2xi32>
  return
}

// -----
func.func @too_many_scales(%x: tensor<2x!quant.uniform<i8:f32:0, {0.5, 1.0, 2.0}>>) {
  // expected-error @+1 {{expected a scale for each position along the quantized axis}}
  %y = nn.dequantize %x : (tensor<2x!quant.uniform<i8:f32:0, {0.5, 1.0, 2.0}>>) -> tensor<2xf32>
  return
}

// -----
func.func @axis_beyond_the_rank(%x: tensor<2x!quant.uniform<i8:f32:1, {0.5, 1.0}>>) {
  // expected-error @+1 {{expected a scale for each position along the quantized axis}}
  %y = nn.dequantize %x : (tensor<2x!quant.uniform<i8:f32:1, {0.5, 1.0}>>) -> tensor<2xf32>
  return
}

// -----
func.func @cast_changes_sign(%x: tensor<2xi8>) {
  // expected-error @+1 {{keeps the storage type}}
  %y = nn.storage_cast %x : (tensor<2xi8>) -> tensor<2x!quant.uniform<u8:f32, 0.5>>
  return
}

// -----
func.func @cast_from_floats(%x: tensor<2xf32>) {
  // expected-error @+1 {{keeps the storage type}}
  %y = nn.storage_cast %x : (tensor<2xf32>) -> tensor<2x!quant.uniform<u8:f32, 0.5>>
  return
}

// -----
func.func @cast_reshapes(%x: tensor<3xui8>) {
  // expected-error @+1 {{requires the same shape}}
  %y = nn.storage_cast %x : (tensor<3xui8>) -> tensor<2x!quant.uniform<u8:f32, 0.5>>
  return
}
