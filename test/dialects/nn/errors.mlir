// RUN: nncc-opt %s --split-input-file --verify-diagnostics

func.func @dynamic_shape(%x: tensor<?xf32>) {
  // expected-error @+1 {{must be statically shaped tensor of a supported type}}
  %y = nn.reshape %x : (tensor<?xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @unsupported_type(%x: tensor<4xf64>) {
  // expected-error @+1 {{must be statically shaped tensor of a supported type}}
  %y = nn.reshape %x : (tensor<4xf64>) -> tensor<4xf64>
  return
}

// -----
func.func @element_count_overflows(%x: tensor<1xf32>) {
  // expected-error @+1 {{must be statically shaped tensor of a supported type}}
  %y = nn.broadcast %x : (tensor<1xf32>) -> tensor<4294967296x4294967296xf32>
  return
}

// -----
func.func @constant_without_data() {
  // expected-error @+1 {{lacks its data}}
  %y = nn.constant dense_resource<absent> : tensor<4xf32>
  return
}

// -----
// expected-error @+1 {{lacks its data}}
nn.variable "weight" "w" dense_resource<absent> : tensor<4xf32>

// -----
// expected-error @+1 {{has an unknown role}}
nn.variable "bias" "w" dense<0.0> : tensor<4xf32>

// -----
func.func @reshape_count(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot reshape 2x3 to 4}}
  %y = nn.reshape %x : (tensor<2x3xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @transpose_repeats_axis(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expected a permutation of the input's axes}}
  %y = nn.transpose %x {permutation = array<i64: 0, 0>} : (tensor<2x3xf32>) -> tensor<2x2xf32>
  return
}

// -----
func.func @transpose_shape(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expected the result to have the permuted shape}}
  %y = nn.transpose %x {permutation = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @slice_rank(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expected a size, a start and a step for each axis}}
  %y = nn.slice %x {starts = array<i64: 0>, steps = array<i64: 1>}
      : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @slice_past_end(%x: tensor<4xf32>) {
  // expected-error @+1 {{reaches outside its input}}
  %y = nn.slice %x {starts = array<i64: 2>, steps = array<i64: 2>}
      : (tensor<4xf32>) -> tensor<2xf32>
  return
}

// -----
func.func @slice_before_start(%x: tensor<4xf32>) {
  // expected-error @+1 {{reaches outside its input}}
  %y = nn.slice %x {starts = array<i64: 1>, steps = array<i64: -1>}
      : (tensor<4xf32>) -> tensor<3xf32>
  return
}

// -----
func.func @broadcast_shrinks(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{cannot broadcast 2x3 to 1x3}}
  %y = nn.broadcast %x : (tensor<2x3xf32>) -> tensor<1x3xf32>
  return
}

// -----
func.func @conv_channels(%x: tensor<1x4x8xf32>, %w: tensor<6x5x3xf32>, %b: tensor<6xf32>) {
  // expected-error @+1 {{the weight takes 5 input channels, but the input has 4}}
  %y = nn.conv %x, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
      pads = array<i64: 0, 0>, groups = 1}
      : (tensor<1x4x8xf32>, tensor<6x5x3xf32>, tensor<6xf32>) -> tensor<1x6x6xf32>
  return
}

// -----
func.func @conv_groups(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>, %b: tensor<6xf32>) {
  // expected-error @+1 {{the group count must divide the 4 input and 6 output channels, got 3}}
  %y = nn.conv %x, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
      pads = array<i64: 0, 0>, groups = 3}
      : (tensor<1x4x8xf32>, tensor<6x4x3xf32>, tensor<6xf32>) -> tensor<1x6x6xf32>
  return
}

// -----
func.func @conv_stride(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>, %b: tensor<6xf32>) {
  // expected-error @+1 {{'strides' must be from 1 to}}
  %y = nn.conv %x, %w, %b {strides = array<i64: 0>, dilations = array<i64: 1>,
      pads = array<i64: 0, 0>, groups = 1}
      : (tensor<1x4x8xf32>, tensor<6x4x3xf32>, tensor<6xf32>) -> tensor<1x6x6xf32>
  return
}

// -----
func.func @conv_pads(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>, %b: tensor<6xf32>) {
  // expected-error @+1 {{expected 2 values in 'pads', got 1}}
  %y = nn.conv %x, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
      pads = array<i64: 0>, groups = 1}
      : (tensor<1x4x8xf32>, tensor<6x4x3xf32>, tensor<6xf32>) -> tensor<1x6x6xf32>
  return
}

// -----
func.func @conv_rounds_down(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>, %b: tensor<6xf32>) {
  // expected-error @+1 {{expected a result of shape 1x6x3, got 1x6x4}}
  %y = nn.conv %x, %w, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
      pads = array<i64: 0, 0>, groups = 1}
      : (tensor<1x4x8xf32>, tensor<6x4x3xf32>, tensor<6xf32>) -> tensor<1x6x4xf32>
  return
}

// -----
func.func @conv_transpose_trims_all(%x: tensor<1x4x8xf32>, %w: tensor<6x4x3xf32>, %b: tensor<6xf32>) {
  // expected-error @+1 {{the padding leaves no output}}
  %y = nn.conv_transpose %x, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
      pads = array<i64: 5, 5>, groups = 1, output_padding = array<i64: 0>}
      : (tensor<1x4x8xf32>, tensor<6x4x3xf32>, tensor<6xf32>) -> tensor<1x6x1xf32>
  return
}

// -----
func.func @dense_bias(%x: tensor<2x8xf32>, %w: tensor<4x8xf32>, %b: tensor<5xf32>) {
  // expected-error @+1 {{expected a bias of shape 4, got 5}}
  %y = nn.dense %x, %w, %b : (tensor<2x8xf32>, tensor<4x8xf32>, tensor<5xf32>) -> tensor<2x4xf32>
  return
}

// -----
func.func @dense_residual(%x: tensor<2x8xf32>, %w: tensor<4x8xf32>, %b: tensor<4xf32>, %r: tensor<4xf32>) {
  // expected-error @+1 {{expected a residual of shape 2x4, got 4}}
  %y = nn.dense %x, %w, %b, %r
      : (tensor<2x8xf32>, tensor<4x8xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return
}

// -----
func.func @dense_activation(%x: tensor<2x8xf32>, %w: tensor<4x8xf32>, %b: tensor<4xf32>) {
  // expected-error @+1 {{the activation must be one activation function}}
  %y = nn.dense %x, %w, %b {activation = #nn.program<exp(x0)>}
      : (tensor<2x8xf32>, tensor<4x8xf32>, tensor<4xf32>) -> tensor<2x4xf32>
  return
}

// -----
func.func @pool_window(%x: tensor<1x4x8xf32>) {
  // expected-error @+1 {{a 9 window does not fit in the 1x4x8 input}}
  %y = nn.max_pool %x {strides = array<i64: 1>, dilations = array<i64: 1>,
      pads = array<i64: 0, 0>, kernel = array<i64: 9>}
      : (tensor<1x4x8xf32>) -> tensor<1x4x1xf32>
  return
}

// -----
func.func @pool_rank(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{1 to 3 spatial axes, got 2x3}}
  %y = nn.max_pool %x {strides = array<i64: 1>, dilations = array<i64: 1>,
      pads = array<i64: 0, 0>, kernel = array<i64: 1>}
      : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @reduce_combiner(%x: tensor<4xf32>) {
  // expected-error @+1 {{cannot reduce with 'sub'}}
  %y = nn.reduce %x {axes = array<i64: 0>, combiner = #nn.function<sub>}
      : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----
func.func @reduce_average(%x: tensor<4xf32>) {
  // expected-error @+1 {{only a sum can be averaged}}
  %y = nn.reduce %x {axes = array<i64: 0>, combiner = #nn.function<max>, average}
      : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----
func.func @softmax_axes(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{axes must ascend and be below the rank, 2}}
  %y = nn.softmax %x {axes = array<i64: 1, 0>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @softmax_type(%x: tensor<4xi32>) {
  // expected-error @+1 {{expected a tensor of type float32, got int32}}
  %y = nn.softmax %x {axes = array<i64: 0>} : (tensor<4xi32>) -> tensor<4xi32>
  return
}

// -----
func.func @normalize_epsilon(%x: tensor<4xf32>) {
  // expected-error @+1 {{epsilon must not be negative}}
  %y = nn.normalize %x {axes = array<i64: 0>, epsilon = -1.0 : f32}
      : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @resample_source(%x: tensor<4xf32>) {
  // expected-error @+1 {{the source 4 is outside an axis of size 4}}
  %y = nn.resample %x {axis = 0, taps = 1, sources = array<i64: 4>, weights = array<f32: 1.0>}
      : (tensor<4xf32>) -> tensor<1xf32>
  return
}

// -----
func.func @batch_norm_statistic(%x: tensor<2x3xf32>, %c: tensor<4xf32>) {
  // expected-error @+1 {{expected a statistic of shape 3, got 4}}
  %y = nn.batch_norm %x, %c, %c, %c, %c {axis = 1, epsilon = 0.0 : f32}
      : (tensor<2x3xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>, tensor<4xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @batch_norm_input_as_statistic(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{expected a statistic of shape 3, got 2x3}}
  %y = nn.batch_norm %x, %x, %x, %x, %x {axis = 1, epsilon = 0.0 : f32}
      : (tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @concat_pieces(%x: tensor<2x3xf32>, %w: tensor<2x4xf32>) {
  // expected-error @+1 {{expected a piece of shape 2x3, got 2x4}}
  %y = nn.concat %x, %w {axis = 0} : (tensor<2x3xf32>, tensor<2x4xf32>) -> tensor<4x3xf32>
  return
}

// -----
func.func @concat_axis(%x: tensor<4xf32>, %w: tensor<4xf32>) {
  // expected-error @+1 {{a tensor of rank 1 has no axis -1}}
  %y = nn.concat %x, %w {axis = -1} : (tensor<4xf32>, tensor<4xf32>) -> tensor<8xf32>
  return
}

// -----
func.func @order(%x: tensor<2x3xf32>) {
  // expected-error @+1 {{has an order that is not a permutation of its axes}}
  %y = nn.map <neg(x0)> %x {nn.order = array<i64: 1, 1>} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @map_shapes(%x: tensor<2x3xf32>, %w: tensor<4xf32>) {
  // expected-error @+1 {{the shapes 2x3 and 4 do not broadcast}}
  %y = nn.map <add(x0, x1)> %x, %w : (tensor<2x3xf32>, tensor<4xf32>) -> tensor<2x3xf32>
  return
}

// -----
func.func @map_function(%x: tensor<4xf32>) {
  // expected-error @+1 {{unknown function 'frob'}}
  %y = nn.map <frob(x0)> %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @map_arity(%x: tensor<4xf32>) {
  // expected-error @+1 {{'add' takes 2 arguments}}
  %y = nn.map <add(x0)> %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @map_reads_later_result(%x: tensor<4xf32>) {
  // expected-error @+1 {{an argument of 'neg' is not defined}}
  %y = nn.map <neg(t0)> %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}

// -----
func.func @map_bits_of_floats(%x: tensor<4xf32>) {
  // expected-error @+1 {{'bit_and' is not defined on floats}}
  %y = nn.map <bit_and(x0, x0)> %x : (tensor<4xf32>) -> tensor<4xf32>
  return
}
