// RUN: nncc-opt %s | nncc-opt | FileCheck %s
// RUN: nncc-opt %s --mlir-print-op-generic | nncc-opt | FileCheck %s

// CHECK-LABEL: func private @layouts
// CHECK-SAME:    !plan.buffer<f32>,
// CHECK-SAME:    !plan.buffer<0x3xui8>,
// CHECK-SAME:    !plan.buffer<2x3xi1>,
// CHECK-SAME:    !plan.buffer<2x3xi64 strides [0, -1] offset 2>)
func.func private @layouts(!plan.buffer<f32>, !plan.buffer<0x3xui8>,
                           !plan.buffer<2x3xi1 strides [3, 1] offset 0>,
                           !plan.buffer<2x3xi64 strides [0, -1] offset 2>)

!packed = !plan.buffer<4x8xf32 packed [4, 8, 1, 1] [0, 16, 0, 0] [0] [16]>
!rows = !plan.buffer<2x4xf32>

// CHECK-LABEL: func @steps
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}} attributes {plan.arena_bytes = 192 : i64}
// CHECK-NEXT:    %[[V:.+]] = plan.view %[[X]] : !plan.buffer<8x2xf32> -> !plan.buffer<2x8xf32 strides [1, 2]>
// CHECK-NEXT:    %[[W:.+]] = plan.weight dense<1.000000e+00> : tensor<4x8xf32>
// CHECK-SAME:      -> !plan.buffer<4x8xf32 packed [4, 8, 1, 1] [0, 16, 0, 0] [0] [16]>
// CHECK-NEXT:    %[[B:.+]] = plan.weight dense<0.000000e+00> : tensor<4xf32> -> !plan.buffer<4xf32>
// CHECK-NEXT:    %[[D:.+]] = plan.call "dense" {}(%[[V]], %[[W]], %[[B]])
// CHECK-SAME:      {outputs = array<i64: 0>, scratch = 100 : i64, scratch_offset = 64 : i64}
// CHECK-NEXT:    %[[Y:.+]] = plan.call "softmax" {axes = array<i64: 1>, log}(%[[D]])
// CHECK-SAME:      {outputs = array<i64: 0>, overwrites = 0 : i64}
// CHECK-NEXT:    return %[[Y]]
func.func @steps(%x: !plan.buffer<8x2xf32>) -> !rows attributes {plan.arena_bytes = 192} {
  %v = plan.view %x : !plan.buffer<8x2xf32> -> !plan.buffer<2x8xf32 strides [1, 2]>
  %w = plan.weight dense<1.0> : tensor<4x8xf32> -> !packed
  %b = plan.weight dense<0.0> : tensor<4xf32> -> !plan.buffer<4xf32>
  %d = plan.call "dense" {}(%v, %w, %b) {outputs = array<i64: 0>, scratch = 100, scratch_offset = 64}
      : (!plan.buffer<2x8xf32 strides [1, 2]>, !packed, !plan.buffer<4xf32>) -> !rows
  %y = plan.call "softmax" {axes = array<i64: 1>, log}(%d) {outputs = array<i64: 0>, overwrites = 0}
      : (!rows) -> !rows
  return %y : !rows
}
