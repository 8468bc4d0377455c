// RUN: nncc-opt %s --plan-tile-bands=limit=0 --plan-assign-buffers --plan-verify-memory | FileCheck %s

!image = !plan.buffer<1x16x256x64xf32 strides [262144, 1, 1024, 16]>
!pooled = !plan.buffer<1x16x254x62xf32 strides [251968, 1, 992, 16]>
!row = !plan.buffer<1x16x1x64xf32 strides [1024, 1, 1024, 16]>
#sin = #nn.program<sin(x0)>

// The sines never exist whole: the arena holds three rows of them, and one of maxima.
// CHECK-LABEL: func @keeps_a_halo
// CHECK-SAME:    plan.arena_bytes = 16256
// CHECK-NEXT:    plan.call "bands" {lanes = 1 : i64, {{.+}}rows = 1 : i64}
// CHECK-NEXT:    ^bb0(%[[X:[^:]+]]:
// CHECK-NEXT:      %[[A:.+]] = plan.call "map" {{.+}}(%[[X]])
// CHECK-NEXT:      %[[B:.+]] = plan.call "max_pool" {{.+}}(%[[A]])
// CHECK:           plan.band "map" {{.+}}(%[[X]], %[[A]]) {{.+}}in_scratch = array<i1: false, true>
// CHECK:           plan.band "max_pool" {{.+}}(%[[A]], %[[B]]) {{.+}}turns = 254
func.func @keeps_a_halo(%x: !image) -> !plan.buffer<1x16x254x62xf32> {
  %a = plan.call "map" {program = #sin}(%x) : (!image) -> !image
  %b = plan.call "max_pool" {kernel = array<i64: 3, 3>, strides = array<i64: 1, 1>,
      dilations = array<i64: 1, 1>, pads = array<i64: 0, 0, 0, 0>}(%a) : (!image) -> !pooled
  %y = plan.call "map" {program = #sin}(%b) : (!pooled) -> !plan.buffer<1x16x254x62xf32>
  return %y : !plan.buffer<1x16x254x62xf32>
}

// CHECK-LABEL: func @needs_all_rows
// CHECK-NOT:     "bands"
func.func @needs_all_rows(%x: !image) -> !plan.buffer<1x16x1x64xf32> {
  %a = plan.call "map" {program = #sin}(%x) : (!image) -> !image
  %b = plan.call "reduce" {axes = array<i64: 2>, combiner = #nn.function<add>}(%a) : (!image) -> !row
  %y = plan.call "map" {program = #sin}(%b) : (!row) -> !plan.buffer<1x16x1x64xf32>
  return %y : !plan.buffer<1x16x1x64xf32>
}
