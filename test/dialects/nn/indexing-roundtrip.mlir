// RUN: nncc-opt %s | nncc-opt | FileCheck %s
// RUN: nncc-opt %s --mlir-print-op-generic | nncc-opt | FileCheck %s
// RUN: nncc-opt %s --emit-bytecode | nncc-opt | FileCheck %s

!x = tensor<2x5xf32>
!some = tensor<2x3xf32>

// CHECK-LABEL: func @matmul
// CHECK-SAME:    (%[[A:[^:]+]]: {{.+}}, %[[B:[^:]+]]:
// CHECK-NEXT:    nn.matmul %[[A]], %[[B]] : {{.+}} -> tensor<7x2x4xf32>
func.func @matmul(%a: tensor<7x2x3xf32>, %b: tensor<7x3x4xf32>) {
  %y = nn.matmul %a, %b : (tensor<7x2x3xf32>, tensor<7x3x4xf32>) -> tensor<7x2x4xf32>
  return
}

// CHECK-LABEL: func @gather_and_scatter
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[I:[^:]+]]:
// CHECK-NEXT:    %[[G:.+]] = nn.gather %[[X]], %[[I]] {axis = 1 : i64}
// CHECK-NEXT:    nn.scatter %[[X]], %[[I]], %[[G]] {axis = 1 : i64, combiner = #nn.function<max>}
func.func @gather_and_scatter(%x: !x, %i: tensor<3xi32>) {
  %g = nn.gather %x, %i {axis = 1} : (!x, tensor<3xi32>) -> !some
  %s = nn.scatter %x, %i, %g {axis = 1, combiner = #nn.function<max>}
      : (!x, tensor<3xi32>, !some) -> !x
  return
}

// CHECK-LABEL: func @top_k_and_scan
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %{{.+}}, %[[I:.+]] = nn.top_k %[[X]] {axis = 1 : i64, count = 3 : i64, smallest}
// CHECK-NEXT:    nn.scan %[[I]] {axis = 0 : i64, combiner = #nn.function<add>}
func.func @top_k_and_scan(%x: !x) {
  %v, %i = nn.top_k %x {axis = 1, count = 3, smallest} : (!x) -> (!some, tensor<2x3xi64>)
  %s = nn.scan %i {axis = 0, combiner = #nn.function<add>} : (tensor<2x3xi64>) -> tensor<2x3xi64>
  return
}

// CHECK-LABEL: func @roi_align
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[BOXES:[^:]+]]: {{.+}}, %[[N:[^:]+]]:
// CHECK-NEXT:    nn.roi_align %[[X]], %[[BOXES]], %[[N]] {aligned, bins = array<i64: 2, 3>,
// CHECK-SAME:      largest, samples = 0 : i64, scale = 2.500000e-01 : f32}
func.func @roi_align(%x: tensor<1x6x8x8xf32>, %boxes: tensor<5x4xf32>, %n: tensor<5xi64>) {
  %y = nn.roi_align %x, %boxes, %n
      {bins = array<i64: 2, 3>, scale = 0.25 : f32, samples = 0, aligned, largest}
      : (tensor<1x6x8x8xf32>, tensor<5x4xf32>, tensor<5xi64>) -> tensor<5x6x2x3xf32>
  return
}

// CHECK-LABEL: func @box_nms
// CHECK-NEXT:    nn.box_nms %{{.+}} {across_classes, background_class = -1 : i64,
// CHECK-SAME:      box_column = 2 : i64, centred, class_column = 0 : i64, limit = 4 : i64,
// CHECK-SAME:      overlap_threshold = 5.000000e-01 : f32, score_column = 1 : i64,
// CHECK-SAME:      score_threshold = 2.500000e-01 : f32}
func.func @box_nms(%x: tensor<1x9x6xf32>) {
  %y = nn.box_nms %x {overlap_threshold = 0.5 : f32, score_threshold = 0.25 : f32, limit = 4,
                      box_column = 2, score_column = 1, class_column = 0, background_class = -1,
                      centred, across_classes} : (tensor<1x9x6xf32>) -> tensor<1x9x6xf32>
  return
}
