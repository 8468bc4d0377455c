// RUN: nncc-opt %s --plan-share-storage | FileCheck %s --implicit-check-not=overwrites
// RUN: nncc-opt %s --plan-share-storage --plan-assign-buffers --plan-verify-memory -o /dev/null

!m = !plan.buffer<4x4xf32>
!row = !plan.buffer<4xf32>
!flat = !plan.buffer<16xf32>
!transposed = !plan.buffer<4x4xf32 strides [1, 4]>
#neg = #nn.program<neg(x0)>
#add = #nn.program<add(x0, x1)>

// CHECK-LABEL: func @only_the_last_reader_overwrites
// CHECK-NEXT:    %[[A:.+]] = plan.call
// CHECK-NEXT:    %[[B:.+]] = plan.call "map" {{.+}}(%[[A]]) :
// CHECK-NEXT:    %[[V:.+]] = plan.view %[[A]]
// CHECK-NEXT:    plan.call "softmax" {{.+}}(%[[V]]) {overwrites = 0 : i64}
func.func @only_the_last_reader_overwrites(%x: !m) -> (!m, !flat) {
  %a = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %b = plan.call "map" {program = #neg}(%a) : (!m) -> !m
  %v = plan.view %a : !m -> !flat
  %c = plan.call "softmax" {axes = array<i64: 0>}(%v) : (!flat) -> !flat
  return %b, %c : !m, !flat
}

// CHECK-LABEL: func @layer_overwrites_its_residual
// CHECK-NEXT:    %[[R:.+]] = plan.call
// CHECK-NEXT:    plan.call "dense" {{.+}}, %[[R]]) {overwrites = 3 : i64}
func.func @layer_overwrites_its_residual(%x: !m, %b: !row) -> !m {
  %r = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %y = plan.call "dense" {}(%x, %x, %b, %r) : (!m, !m, !row, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @map_overwrites_what_it_reads_twice_alike
// CHECK-NEXT:    %[[A:.+]] = plan.call
// CHECK-NEXT:    plan.call "map" {{.+}}(%[[A]], %[[A]]) {overwrites = 0 : i64}
func.func @map_overwrites_what_it_reads_twice_alike(%x: !m) -> !m {
  %a = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %y = plan.call "map" {program = #add}(%a, %a) : (!m, !m) -> !m
  return %y : !m
}

// Nothing below may overwrite anything.

// CHECK-LABEL: func @residual_that_is_also_the_input
func.func @residual_that_is_also_the_input(%x: !m, %b: !row) -> !m {
  %r = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %y = plan.call "dense" {}(%r, %x, %b, %r) : (!m, !m, !row, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @residual_in_another_layout
func.func @residual_in_another_layout(%x: !m, %b: !row) -> !m {
  %r = plan.call "map" {program = #neg}(%x) : (!m) -> !transposed
  %y = plan.call "dense" {}(%x, %x, %b, %r) : (!m, !m, !row, !transposed) -> !m
  return %y : !m
}

// CHECK-LABEL: func @inputs_and_weights
func.func @inputs_and_weights(%x: !m) -> !m {
  %w = plan.weight dense<1.0> : tensor<4x4xf32> -> !m
  %y = plan.call "map" {program = #add}(%x, %w) : (!m, !m) -> !m
  return %y : !m
}

// CHECK-LABEL: func @buffer_that_a_result_views
func.func @buffer_that_a_result_views(%x: !m) -> (!flat, !m) {
  %a = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %v = plan.view %a : !m -> !flat
  %y = plan.call "map" {program = #neg}(%a) : (!m) -> !m
  return %v, %y : !flat, !m
}

// CHECK-LABEL: func @buffer_that_is_also_read_transposed
func.func @buffer_that_is_also_read_transposed(%x: !m) -> !m {
  %a = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %t = plan.view %a : !m -> !transposed
  %y = plan.call "map" {program = #add}(%a, %t) : (!m, !transposed) -> !m
  return %y : !m
}

// CHECK-LABEL: func @buffer_whose_row_is_also_broadcast
func.func @buffer_whose_row_is_also_broadcast(%x: !m) -> !m {
  %a = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %r = plan.view %a : !m -> !row
  %y = plan.call "map" {program = #add}(%a, %r) : (!m, !row) -> !m
  return %y : !m
}

// CHECK-LABEL: func @part_of_a_buffer
func.func @part_of_a_buffer(%x: !m) -> !row {
  %a = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %r = plan.view %a : !m -> !row
  %y = plan.call "map" {program = #neg}(%r) : (!row) -> !row
  return %y : !row
}

// CHECK-LABEL: func @cast_to_another_size
func.func @cast_to_another_size(%x: !m) -> !plan.buffer<4x4xi8> {
  %a = plan.call "map" {program = #neg}(%x) : (!m) -> !m
  %y = plan.call "map" {program = #neg}(%a) : (!m) -> !plan.buffer<4x4xi8>
  return %y : !plan.buffer<4x4xi8>
}
