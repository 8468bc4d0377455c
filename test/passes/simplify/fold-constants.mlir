// RUN: nncc-opt %s --split-input-file --nn-fold-constants | FileCheck %s

!m = tensor<2x2xi32>

// CHECK-LABEL: func @folds_views_and_kernels
// CHECK-NEXT:    %[[Y:.+]] = nn.constant dense<{{\[}}[34], [36]]> : tensor<2x1xi32>
// CHECK-NEXT:    return %[[Y]]
func.func @folds_views_and_kernels() -> tensor<2x1xi32> {
  %a = nn.constant dense<[[1, 2], [3, 4]]> : !m
  %b = nn.constant dense<[10, 20]> : tensor<2xi32>
  %t = nn.transpose %a {permutation = array<i64: 1, 0>} : (!m) -> !m
  %wide = nn.broadcast %b : (tensor<2xi32>) -> !m
  %sum = nn.map <add(x0, x1)> %t, %wide : (!m, !m) -> !m
  %y = nn.reduce %sum {axes = array<i64: 1>, combiner = #nn.function<add>} : (!m) -> tensor<2x1xi32>
  return %y : tensor<2x1xi32>
}

// CHECK-LABEL: func @keeps_what_can_change
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[C:.+]] = nn.constant dense<2>
// CHECK-NEXT:    %[[P:.+]] = nn.parameter "w"
// CHECK-NEXT:    %[[A:.+]] = nn.map <mul(x0, x1)> %[[P]], %[[C]]
// CHECK-NEXT:    %[[B:.+]] = nn.map <mul(x0, x1)> %[[X]], %[[C]]
// CHECK-NEXT:    return %[[A]], %[[B]]
func.func @keeps_what_can_change(%x: !m) -> (!m, !m) {
  %c = nn.constant dense<2> : !m
  %p = nn.parameter "w" : !m
  %a = nn.map <mul(x0, x1)> %p, %c : (!m, !m) -> !m
  %b = nn.map <mul(x0, x1)> %x, %c : (!m, !m) -> !m
  return %a, %b : !m, !m
}

// CHECK-LABEL: func @keeps_what_would_grow
// CHECK:         %[[WIDE:.+]] = nn.broadcast
// CHECK-NEXT:    %[[OUTER:.+]] = nn.map <mul(x0, x1)>
// CHECK-NEXT:    return %[[WIDE]], %[[OUTER]]
func.func @keeps_what_would_grow() -> (tensor<2x4096xf32>, tensor<4096x4096xf32>) {
  %column = nn.constant dense<2.0> : tensor<4096x1xf32>
  %row = nn.constant dense<3.0> : tensor<4096xf32>
  %wide = nn.broadcast %row : (tensor<4096xf32>) -> tensor<2x4096xf32>
  %outer = nn.map <mul(x0, x1)> %column, %row
      : (tensor<4096x1xf32>, tensor<4096xf32>) -> tensor<4096x4096xf32>
  return %wide, %outer : tensor<2x4096xf32>, tensor<4096x4096xf32>
}

// -----
// A blob outlives one reader if another function or a parameter still holds it.

!v = tensor<2xi32>

// CHECK-LABEL: func @folds_blobs
// CHECK-NEXT:    %[[Y:.+]] = nn.constant dense<[3, 8]>
// CHECK-NEXT:    return %[[Y]]
func.func @folds_blobs() -> !v {
  %a = nn.constant dense_resource<also_constant> : !v
  %b = nn.constant dense_resource<also_variable> : !v
  %y = nn.map <mul(x0, x1)> %a, %b : (!v, !v) -> !v
  return %y : !v
}

nn.variable "weight" "w" dense_resource<also_variable> : !v
func.func @holds_blobs() -> !v {
  %a = nn.constant dense_resource<also_constant> : !v
  return %a : !v
}

// CHECK-DAG: also_constant: "0x040000000100000002000000"
// CHECK-DAG: also_variable: "0x040000000300000004000000"
{-# dialect_resources: { builtin: {
  also_constant: "0x040000000100000002000000",
  also_variable: "0x040000000300000004000000"
} } #-}
