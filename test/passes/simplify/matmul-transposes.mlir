// RUN: nncc-opt %s --nn-simplify --nn-assign-layouts --nn-lower-to-plan | FileCheck %s

!tokens = tensor<5x2x3xf32>
!heads = tensor<2x5x3xf32>
!keys = tensor<2x3x5xf32>
!scores = tensor<2x5x5xf32>

// CHECK-LABEL: func @heads_are_read_through_strides
// CHECK-SAME:    (%[[Q:[^:]+]]: {{.+}}, %[[K:[^:]+]]:
// CHECK-DAG:     %[[LHS:.+]] = plan.view %[[Q]] : {{.+}} strides [3, 6, 1]>
// CHECK-DAG:     %[[RHS:.+]] = plan.view %[[K]] : {{.+}} strides [3, 1, 6]>
// CHECK-NEXT:    %[[Y:.+]] = plan.call "matmul"{{.*}}(%[[LHS]], %[[RHS]])
// CHECK-NEXT:    return %[[Y]]
func.func @heads_are_read_through_strides(%q: !tokens, %k: !tokens) -> !scores {
  %0 = nn.transpose %q {permutation = array<i64: 1, 0, 2>} : (!tokens) -> !heads
  %1 = nn.transpose %k {permutation = array<i64: 1, 0, 2>} : (!tokens) -> !heads
  %2 = nn.transpose %1 {permutation = array<i64: 0, 2, 1>} : (!heads) -> !keys
  %3 = nn.matmul %0, %2 : (!heads, !keys) -> !scores
  return %3 : !scores
}

// CHECK-LABEL: func @heads_are_written_already_merged
// CHECK-NEXT:    %[[Y:.+]] = plan.call "matmul"{{.+}} -> !plan.buffer<2x5x3xf32 strides [3, 6, 1]>
// CHECK-NEXT:    %[[MERGED:.+]] = plan.view %[[Y]] : {{.+}} -> !plan.buffer<5x6xf32>
// CHECK-NEXT:    plan.call "dense"{{.*}}(%[[MERGED]],
func.func @heads_are_written_already_merged(%p: !scores, %v: !heads, %w: tensor<4x6xf32>,
                                            %b: tensor<4xf32>) -> tensor<5x4xf32> {
  %0 = nn.matmul %p, %v : (!scores, !heads) -> !heads
  %1 = nn.transpose %0 {permutation = array<i64: 1, 0, 2>} : (!heads) -> !tokens
  %2 = nn.reshape %1 : (!tokens) -> tensor<5x6xf32>
  %3 = nn.dense %2, %w, %b : (tensor<5x6xf32>, tensor<4x6xf32>, tensor<4xf32>) -> tensor<5x4xf32>
  return %3 : tensor<5x4xf32>
}

// CHECK-LABEL: func @one_matrix_serves_the_batch
// CHECK-NEXT:    %[[RHS:.+]] = plan.view {{.+}} strides [0, 1, 3]>
// CHECK-NEXT:    %[[Y:.+]] = plan.call "matmul"{{.*}}(%{{.+}}, %[[RHS]])
// CHECK-NEXT:    return %[[Y]]
func.func @one_matrix_serves_the_batch(%q: !heads, %k: tensor<5x3xf32>) -> !scores {
  %0 = nn.transpose %k {permutation = array<i64: 1, 0>} : (tensor<5x3xf32>) -> tensor<3x5xf32>
  %1 = nn.broadcast %0 : (tensor<3x5xf32>) -> !keys
  %2 = nn.matmul %q, %1 : (!heads, !keys) -> !scores
  return %2 : !scores
}

// Neither the rows nor the columns of these matrices are contiguous.
// CHECK-LABEL: func @innermost_batch_axis_needs_a_copy
// CHECK-NEXT:    %[[VIEW:.+]] = plan.view {{.+}} strides [1, 6, 2]>
// CHECK-NEXT:    %[[COPY:.+]] = plan.call "map" {{.+}}(%[[VIEW]])
// CHECK-NEXT:    plan.call "matmul"{{.*}}(%[[COPY]],
func.func @innermost_batch_axis_needs_a_copy(%q: tensor<5x3x2xf32>, %k: !keys) -> !scores {
  %0 = nn.transpose %q {permutation = array<i64: 2, 0, 1>} : (tensor<5x3x2xf32>) -> !heads
  %1 = nn.matmul %0, %k : (!heads, !keys) -> !scores
  return %1 : !scores
}
