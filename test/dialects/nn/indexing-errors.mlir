// RUN: nncc-opt %s --split-input-file --verify-diagnostics

func.func @matmul_inner_size(%a: tensor<2x3xf32>, %b: tensor<4x5xf32>) {
  // expected-error @+1 {{cannot multiply 2x3 by 4x5}}
  %y = nn.matmul %a, %b : (tensor<2x3xf32>, tensor<4x5xf32>) -> tensor<2x5xf32>
  return
}

// -----
func.func @matmul_does_not_broadcast(%a: tensor<1x2x3xf32>, %b: tensor<7x3x4xf32>) {
  // expected-error @+1 {{cannot multiply 1x2x3 by 7x3x4}}
  %y = nn.matmul %a, %b : (tensor<1x2x3xf32>, tensor<7x3x4xf32>) -> tensor<7x2x4xf32>
  return
}

// -----
func.func @matmul_of_vectors(%a: tensor<3xf32>, %b: tensor<3xf32>) {
  // expected-error @+1 {{cannot multiply 3 by 3}}
  %y = nn.matmul %a, %b : (tensor<3xf32>, tensor<3xf32>) -> tensor<1xf32>
  return
}

// -----
func.func @matmul_type(%a: tensor<2x2xi32>, %b: tensor<2x2xi32>) {
  // expected-error @+1 {{expected a tensor of type float32, got int32}}
  %y = nn.matmul %a, %b : (tensor<2x2xi32>, tensor<2x2xi32>) -> tensor<2x2xi32>
  return
}

// -----
func.func @gather_index_type(%x: tensor<5xf32>, %i: tensor<3xf32>) {
  // expected-error @+1 {{indices must be a vector of int32 or int64}}
  %y = nn.gather %x, %i {axis = 0} : (tensor<5xf32>, tensor<3xf32>) -> tensor<3xf32>
  return
}

// -----
func.func @gather_index_rank(%x: tensor<5xf32>, %i: tensor<1x3xi64>) {
  // expected-error @+1 {{indices must be a vector}}
  %y = nn.gather %x, %i {axis = 0} : (tensor<5xf32>, tensor<1x3xi64>) -> tensor<1x3xf32>
  return
}

// -----
func.func @gather_axis(%x: tensor<5xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{a tensor of rank 1 has no axis 1}}
  %y = nn.gather %x, %i {axis = 1} : (tensor<5xf32>, tensor<3xi64>) -> tensor<3xf32>
  return
}

// -----
func.func @gather_result(%x: tensor<5xf32>, %i: tensor<3xi64>) {
  // expected-error @+1 {{expected a result of shape 3, got 5}}
  %y = nn.gather %x, %i {axis = 0} : (tensor<5xf32>, tensor<3xi64>) -> tensor<5xf32>
  return
}

// -----
func.func @scatter_update_shape(%x: tensor<5xf32>, %i: tensor<3xi64>, %u: tensor<4xf32>) {
  // expected-error @+1 {{updates of shape 3, got 4}}
  %y = nn.scatter %x, %i, %u {axis = 0, combiner = #nn.function<add>}
      : (tensor<5xf32>, tensor<3xi64>, tensor<4xf32>) -> tensor<5xf32>
  return
}

// -----
func.func @scatter_update_type(%x: tensor<5xf32>, %i: tensor<3xi64>, %u: tensor<3xi32>) {
  // expected-error @+1 {{updates of type float32, got int32}}
  %y = nn.scatter %x, %i, %u {axis = 0, combiner = #nn.function<add>}
      : (tensor<5xf32>, tensor<3xi64>, tensor<3xi32>) -> tensor<5xf32>
  return
}

// -----
func.func @scatter_combiner(%x: tensor<5xf32>, %i: tensor<3xi64>, %u: tensor<3xf32>) {
  // expected-error @+1 {{cannot combine updates with 'clip'}}
  %y = nn.scatter %x, %i, %u {axis = 0, combiner = #nn.function<clip>}
      : (tensor<5xf32>, tensor<3xi64>, tensor<3xf32>) -> tensor<5xf32>
  return
}

// -----
func.func @top_k_count(%x: tensor<5xf32>) {
  // expected-error @+1 {{cannot take the top 6 of 5 elements}}
  %y:2 = nn.top_k %x {axis = 0, count = 6} : (tensor<5xf32>) -> (tensor<6xf32>, tensor<6xi64>)
  return
}

// -----
func.func @top_k_index_type(%x: tensor<5xf32>) {
  // expected-error @+1 {{expected a result of type int64, got int32}}
  %y:2 = nn.top_k %x {axis = 0, count = 2} : (tensor<5xf32>) -> (tensor<2xf32>, tensor<2xi32>)
  return
}

// -----
func.func @scan_axis(%x: tensor<5xf32>) {
  // expected-error @+1 {{a tensor of rank 1 has no axis -1}}
  %y = nn.scan %x {axis = -1, combiner = #nn.function<add>} : (tensor<5xf32>) -> tensor<5xf32>
  return
}

// -----
func.func @scan_combiner(%x: tensor<5xf32>) {
  // expected-error @+1 {{cannot scan with 'max'}}
  %y = nn.scan %x {axis = 0, combiner = #nn.function<max>} : (tensor<5xf32>) -> tensor<5xf32>
  return
}

// -----
func.func @roi_align_rank(%x: tensor<1x6x8xf32>, %b: tensor<5x4xf32>, %n: tensor<5xi64>) {
  // expected-error @+1 {{expected a batch of 2-D images}}
  %y = nn.roi_align %x, %b, %n {bins = array<i64: 2, 2>, scale = 1.0 : f32, samples = 0}
      : (tensor<1x6x8xf32>, tensor<5x4xf32>, tensor<5xi64>) -> tensor<5x6x2x2xf32>
  return
}

// -----
func.func @roi_align_boxes(%x: tensor<1x6x8x8xf32>, %b: tensor<5x5xf32>, %n: tensor<5xi64>) {
  // expected-error @+1 {{expected a list of boxes of shape 5x4, got 5x5}}
  %y = nn.roi_align %x, %b, %n {bins = array<i64: 2, 2>, scale = 1.0 : f32, samples = 0}
      : (tensor<1x6x8x8xf32>, tensor<5x5xf32>, tensor<5xi64>) -> tensor<5x6x2x2xf32>
  return
}

// -----
func.func @roi_align_bins(%x: tensor<1x6x8x8xf32>, %b: tensor<5x4xf32>, %n: tensor<5xi64>) {
  // expected-error @+1 {{'bins' must be from 1 to 1073741824, got 0}}
  %y = nn.roi_align %x, %b, %n {bins = array<i64: 2, 0>, scale = 1.0 : f32, samples = 0}
      : (tensor<1x6x8x8xf32>, tensor<5x4xf32>, tensor<5xi64>) -> tensor<5x6x2x0xf32>
  return
}

// -----
func.func @roi_align_samples(%x: tensor<1x6x8x8xf32>, %b: tensor<5x4xf32>, %n: tensor<5xi64>) {
  // expected-error @+1 {{a bin has at most 1024 samples along each axis}}
  %y = nn.roi_align %x, %b, %n {bins = array<i64: 2, 2>, scale = 1.0 : f32, samples = 1025}
      : (tensor<1x6x8x8xf32>, tensor<5x4xf32>, tensor<5xi64>) -> tensor<5x6x2x2xf32>
  return
}

// -----
func.func @box_nms_limit(%x: tensor<1x9x6xf32>) {
  // expected-error @+1 {{expected batches of at least 10 rows}}
  %y = nn.box_nms %x {overlap_threshold = 0.5 : f32, score_threshold = 0.0 : f32, limit = 10,
                      box_column = 2, score_column = 1, class_column = 0, background_class = -1}
      : (tensor<1x9x6xf32>) -> tensor<1x9x6xf32>
  return
}

// -----
func.func @box_nms_columns(%x: tensor<1x9x6xf32>) {
  // expected-error @+1 {{must lie within the 6 columns}}
  %y = nn.box_nms %x {overlap_threshold = 0.5 : f32, score_threshold = 0.0 : f32, limit = 9,
                      box_column = 3, score_column = 1, class_column = 0, background_class = -1}
      : (tensor<1x9x6xf32>) -> tensor<1x9x6xf32>
  return
}
