// RUN: nncc-opt %s | nncc-opt | FileCheck %s
// RUN: nncc-opt %s --mlir-print-op-generic | nncc-opt | FileCheck %s
// RUN: nncc-opt %s --emit-bytecode | nncc-opt | FileCheck %s

// CHECK-LABEL: func @weights
// CHECK-NEXT:    nn.constant dense<[1, -2]> : tensor<2xi32>
// CHECK-NEXT:    nn.constant dense_resource<pair> : tensor<2xf32>
// CHECK-NEXT:    nn.parameter "bias" : tensor<4xf32>
func.func @weights() {
  %0 = nn.constant dense<[1, -2]> : tensor<2xi32>
  %1 = nn.constant dense_resource<pair> : tensor<2xf32>
  %2 = nn.parameter "bias" : tensor<4xf32>
  return
}

// CHECK-LABEL: func @views
// CHECK-SAME:    (%[[X:[^:]+]]: tensor<2x6xf32> {nn.name = "data"})
// CHECK-NEXT:    %[[R:.+]] = nn.reshape %[[X]] : (tensor<2x6xf32>) -> tensor<3x4xf32>
// CHECK-NEXT:    %[[T:.+]] = nn.transpose %[[R]] {permutation = array<i64: 1, 0>}
// CHECK-NEXT:    %[[S:.+]] = nn.slice %[[T]] {starts = array<i64: 3, 1>, steps = array<i64: -2, 1>}
// CHECK-NEXT:    nn.broadcast %[[S]] : (tensor<2x1xf32>) -> tensor<5x2x7xf32>
func.func @views(%x: tensor<2x6xf32> {nn.name = "data"}) {
  %r = nn.reshape %x : (tensor<2x6xf32>) -> tensor<3x4xf32>
  %t = nn.transpose %r {permutation = array<i64: 1, 0>} : (tensor<3x4xf32>) -> tensor<4x3xf32>
  %s = nn.slice %t {starts = array<i64: 3, 1>, steps = array<i64: -2, 1>}
      : (tensor<4x3xf32>) -> tensor<2x1xf32>
  %b = nn.broadcast %s : (tensor<2x1xf32>) -> tensor<5x2x7xf32>
  return
}

// CHECK-LABEL: func @layers
// CHECK-SAME:    (%[[X:[^:]+]]: {{[^,]+}}, %[[W:[^:]+]]: {{[^,]+}}, %[[B:[^:]+]]: {{[^,]+}}, %[[M:[^:]+]]:
// CHECK-NEXT:    %[[C:.+]] = nn.conv %[[X]], %[[W]], %[[B]] {dilations = array<i64: 2>, groups = 2 : i64,
// CHECK-SAME:      nn.order = array<i64: 0, 2, 1>, pads = array<i64: 1, 0>, strides = array<i64: 2>}
// CHECK-NEXT:    %[[U:.+]] = nn.conv_transpose %[[C]], %[[W]], %[[B]] {{.+}} output_padding = array<i64: 1>
// CHECK-NEXT:    nn.dense %[[U]], %[[M]], %[[B]], %[[C]] {activation = #nn.program<leaky_relu(x0, 2.500000e-01)>}
func.func @layers(%x: tensor<1x4x10xf32>, %w: tensor<4x2x3xf32>, %b: tensor<4xf32>,
                  %m: tensor<4x10xf32>) {
  %c = nn.conv %x, %w, %b {strides = array<i64: 2>, dilations = array<i64: 2>,
                           pads = array<i64: 1, 0>, groups = 2, nn.order = array<i64: 0, 2, 1>}
      : (tensor<1x4x10xf32>, tensor<4x2x3xf32>, tensor<4xf32>) -> tensor<1x4x4xf32>
  %u = nn.conv_transpose %c, %w, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
                                     pads = array<i64: 0, 0>, groups = 2,
                                     output_padding = array<i64: 1>}
      : (tensor<1x4x4xf32>, tensor<4x2x3xf32>, tensor<4xf32>) -> tensor<1x4x10xf32>
  %d = nn.dense %u, %m, %b, %c {activation = #nn.program<leaky_relu(x0, 0.25)>}
      : (tensor<1x4x10xf32>, tensor<4x10xf32>, tensor<4xf32>, tensor<1x4x4xf32>) -> tensor<1x4x4xf32>
  return
}

// CHECK-LABEL: func @pooling
// CHECK-NEXT:    %[[M:.+]] = nn.max_pool {{.+}} -> tensor<1x2x56x56xf32>
// CHECK-NEXT:    nn.avg_pool %[[M]] {counted_pads = array<i64: 1, 1, 0, 0>,
func.func @pooling(%x: tensor<1x2x112x112xf32>) {
  %m = nn.max_pool %x {kernel = array<i64: 3, 3>, strides = array<i64: 2, 2>,
                       dilations = array<i64: 1, 1>, pads = array<i64: 1, 1, 1, 1>}
      : (tensor<1x2x112x112xf32>) -> tensor<1x2x56x56xf32>
  %a = nn.avg_pool %m {kernel = array<i64: 3, 3>, strides = array<i64: 1, 1>,
                       dilations = array<i64: 1, 1>, pads = array<i64: 1, 1, 1, 1>,
                       counted_pads = array<i64: 1, 1, 0, 0>}
      : (tensor<1x2x56x56xf32>) -> tensor<1x2x56x56xf32>
  return
}

// CHECK-LABEL: func @along_axes
// CHECK-NEXT:    nn.reduce %{{.+}} {average, axes = array<i64: 1>, combiner = #nn.function<add>}
// CHECK-NEXT:    nn.softmax %{{.+}} {axes = array<i64: 0, 1>, log}
// CHECK-NEXT:    nn.normalize %{{.+}} {axes = array<i64: 1>, epsilon = 2.500000e-01 : f32}
// CHECK-NEXT:    nn.resample %{{.+}} {axis = 1 : i64, sources = array<i64: 0, 2>, taps = 2 : i64,
// CHECK-SAME:      weights = array<f32: 2.500000e-01, 7.500000e-01>}
// CHECK-NEXT:    nn.batch_norm %{{.+}} {axis = 1 : i64, epsilon = 5.000000e-01 : f32}
// CHECK-NEXT:    nn.concat %{{.+}} {axis = 0 : i64}
func.func @along_axes(%x: tensor<2x3xf32>, %c: tensor<3xf32>) {
  %0 = nn.reduce %x {axes = array<i64: 1>, combiner = #nn.function<add>, average}
      : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %1 = nn.softmax %x {axes = array<i64: 0, 1>, log} : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %2 = nn.normalize %x {axes = array<i64: 1>, epsilon = 0.25 : f32}
      : (tensor<2x3xf32>) -> tensor<2x3xf32>
  %3 = nn.resample %x {axis = 1, taps = 2, sources = array<i64: 0, 2>,
                       weights = array<f32: 0.25, 0.75>} : (tensor<2x3xf32>) -> tensor<2x1xf32>
  %4 = nn.batch_norm %x, %c, %c, %c, %c {axis = 1, epsilon = 0.5 : f32}
      : (tensor<2x3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>, tensor<3xf32>) -> tensor<2x3xf32>
  %5 = nn.concat %x, %x {axis = 0} : (tensor<2x3xf32>, tensor<2x3xf32>) -> tensor<4x3xf32>
  return
}

// Literals keep every bit.
// CHECK-LABEL: func @programs
// CHECK-NEXT:    nn.map <mul(x0, 0.333333343), add(t0, x1), less(t1, -0.000000e+00)>
// CHECK-SAME:      -> tensor<2x3xi1>
// CHECK-NEXT:    nn.map <clip(x0, 0xFF800000, 0x7FC00000)>
// CHECK-NEXT:    nn.map <bit_and(x0, x0)> {{.+}} -> tensor<3xui8>
func.func @programs(%x: tensor<2x1xf32>, %y: tensor<3xui8>) {
  %0 = nn.map <mul(x0, 0.333333343), add(t0, x1), less(t1, -0.0)> %x, %y
      : (tensor<2x1xf32>, tensor<3xui8>) -> tensor<2x3xi1>
  %1 = nn.map <clip(x0, 0xFF800000, 0x7FC00000)> %x : (tensor<2x1xf32>) -> tensor<2x1xf32>
  %2 = nn.map <bit_and(x0, x0)> %y : (tensor<3xui8>) -> tensor<3xui8>
  return
}

// CHECK: pair: "0x040000000000803F00000040"
{-# dialect_resources: { builtin: { pair: "0x040000000000803F00000040" } } #-}
