// RUN: nncc-opt %s --split-input-file --verify-diagnostics

func.func @stride_count(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{expected a valid layout}}
  %y = plan.view %x : !plan.buffer<4xf32> -> !plan.buffer<2x2xf32 strides [1]>
  return
}

// -----
func.func @element_type(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{expected a valid layout}}
  %y = plan.view %x : !plan.buffer<4xf32> -> !plan.buffer<2xf64>
  return
}

// -----
func.func @view_past_end(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{the view reaches outside its buffer}}
  %y = plan.view %x : !plan.buffer<4xf32> -> !plan.buffer<4xf32 offset 1>
  return
}

// -----
func.func @view_before_start(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{the view reaches outside its buffer}}
  %y = plan.view %x : !plan.buffer<4xf32> -> !plan.buffer<2xf32 strides [-1]>
  return
}

// -----
func.func @view_overflows(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{a size does not fit in 64 bits}}
  %y = plan.view %x : !plan.buffer<4xf32> -> !plan.buffer<4xf32 strides [4611686018427387904]>
  return
}

// -----
func.func @view_changes_type(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{a view keeps the element type}}
  %y = plan.view %x : !plan.buffer<4xf32> -> !plan.buffer<4xi32>
  return
}

// -----
func.func @view_of_view(%x: !plan.buffer<4xf32>) {
  %v = plan.view %x : !plan.buffer<4xf32> -> !plan.buffer<2xf32>
  // expected-error @+1 {{a view must be of a whole buffer, not of a view}}
  %y = plan.view %v : !plan.buffer<2xf32> -> !plan.buffer<1xf32>
  return
}

// -----
func.func @weight_shape() {
  // expected-error @+1 {{expected a row-major or packed result of the value's type and shape}}
  %y = plan.weight dense<1.0> : tensor<5xf32> -> !plan.buffer<4xf32>
  return
}

// -----
func.func @weight_strides() {
  // expected-error @+1 {{expected a row-major or packed result of the value's type and shape}}
  %y = plan.weight dense<1.0> : tensor<2x3xf32> -> !plan.buffer<2x3xf32 strides [1, 2]>
  return
}

// -----
func.func @weight_without_data() {
  // expected-error @+1 {{lacks its data}}
  %y = plan.weight dense_resource<absent> : tensor<4xf32> -> !plan.buffer<4xf32>
  return
}

// -----
func.func @weight_packing() {
  // expected-error @+1 {{a block has no axis}}
  %y = plan.weight dense<1.0> : tensor<4xf32> -> !plan.buffer<4xf32 packed [4] [2] [7] [2]>
  return
}

// -----
func.func @unknown_kernel(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{unknown kernel 'frob'}}
  %y = plan.call "frob" {}(%x)
      : (!plan.buffer<4xf32>) -> !plan.buffer<4xf32>
  return
}

// -----
func.func @input_count(%x: !plan.buffer<4xf32>, %w: !plan.buffer<4xf32>) {
  // expected-error @+1 {{'softmax' does not take 2 inputs}}
  %y = plan.call "softmax" {axes = array<i64: 0>}(%x, %w)
      : (!plan.buffer<4xf32>, !plan.buffer<4xf32>) -> !plan.buffer<4xf32>
  return
}

// -----
func.func @missing_attribute(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{the attribute 'axes' is missing}}
  %y = plan.call "softmax" {}(%x)
      : (!plan.buffer<4xf32>) -> !plan.buffer<4xf32>
  return
}

// -----
func.func @string_attribute(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{a plan cannot hold the attribute 'axes'}}
  %y = plan.call "softmax" {axes = "last"}(%x)
      : (!plan.buffer<4xf32>) -> !plan.buffer<4xf32>
  return
}

// -----
func.func @result_shape(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{expected a result of shape 4, got 2x3}}
  %y = plan.call "map" {program = #nn.program<neg(x0)>}(%x)
      : (!plan.buffer<4xf32>) -> !plan.buffer<2x3xf32>
  return
}

// -----
func.func @result_with_gaps(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{a result must be dense}}
  %y = plan.call "map" {program = #nn.program<neg(x0)>}(%x)
      : (!plan.buffer<4xf32>) -> !plan.buffer<4xf32 strides [2]>
  return
}

// -----
func.func @result_offset(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{a result starts its buffer}}
  %y = plan.call "map" {program = #nn.program<neg(x0)>}(%x)
      : (!plan.buffer<4xf32>) -> !plan.buffer<4xf32 offset 1>
  return
}

// -----
func.func @packed_data(%x: !plan.buffer<4xf32 packed [4] [1] [] []>) {
  // expected-error @+1 {{input 0 of 'map' cannot be packed in this way}}
  %y = plan.call "map" {program = #nn.program<neg(x0)>}(%x)
      : (!plan.buffer<4xf32 packed [4] [1] [] []>) -> !plan.buffer<4xf32>
  return
}

// -----
func.func @kernel_cannot_overwrite(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{the kernel cannot overwrite input 0}}
  %y = plan.call "concat" {axis = 0}(%x) {overwrites = 0}
      : (!plan.buffer<4xf32>) -> !plan.buffer<4xf32>
  return
}

// -----
func.func @overwrites_another_arrangement(%x: !plan.buffer<2x3xf32>) {
  // expected-error @+1 {{the kernel cannot overwrite input 0}}
  %y = plan.call "map" {program = #nn.program<neg(x0)>}(%x) {overwrites = 0}
      : (!plan.buffer<2x3xf32>) -> !plan.buffer<2x3xf32 strides [1, 2]>
  return
}

// -----
func.func @place_count(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{expected one place for each result}}
  %y = plan.call "map" {program = #nn.program<neg(x0)>}(%x) {offsets = array<i64: 0, 64>}
      : (!plan.buffer<4xf32>) -> !plan.buffer<4xf32>
  return
}

// -----
// The caller's inputs and the weights are read-only.
func.func @overwrites_argument(%x: !plan.buffer<4xf32>) {
  // expected-error @+1 {{overwrite}}
  %y = plan.call "map" {program = #nn.program<neg(x0)>}(%x) {overwrites = 0}
      : (!plan.buffer<4xf32>) -> !plan.buffer<4xf32>
  return
}
