// RUN: nncc-opt %s --plan-assign-buffers --plan-verify-memory | FileCheck %s

// 100 bytes, which take 128.
!v = !plan.buffer<25xf32>
!square = !plan.buffer<5x5xf32>
#neg = #nn.program<neg(x0)>
#add = #nn.program<add(x0, x1)>

// CHECK-LABEL: func @chain_alternates
// CHECK-SAME:    plan.arena_bytes = 256
// CHECK-NEXT:    {offsets = array<i64: [[#FIRST:]]>}
// CHECK-NEXT:    {offsets = array<i64: [[#128-FIRST]]>}
// CHECK-NEXT:    {offsets = array<i64: [[#FIRST]]>}
// CHECK-NEXT:    {outputs = array<i64: 0>}
func.func @chain_alternates(%x: !v) -> !v {
  %a = plan.call "map" {program = #neg}(%x) : (!v) -> !v
  %b = plan.call "map" {program = #neg}(%a) : (!v) -> !v
  %c = plan.call "map" {program = #neg}(%b) : (!v) -> !v
  %y = plan.call "map" {program = #neg}(%c) : (!v) -> !v
  return %y : !v
}

// CHECK-LABEL: func @view_keeps_its_buffer_live
// CHECK-SAME:    plan.arena_bytes = 384
func.func @view_keeps_its_buffer_live(%x: !square) -> !v {
  %a = plan.call "map" {program = #neg}(%x) : (!square) -> !square
  %v = plan.view %a : !square -> !v
  %b = plan.call "map" {program = #neg}(%v) : (!v) -> !v
  %c = plan.call "map" {program = #neg}(%b) : (!v) -> !v
  %y = plan.call "map" {program = #add}(%c, %v) : (!v, !v) -> !v
  return %y : !v
}

// CHECK-LABEL: func @shared_storage_has_one_place
// CHECK-SAME:    plan.arena_bytes = 128
// CHECK-NEXT:    {offsets = array<i64: 0>}
// CHECK-NEXT:    {offsets = array<i64: 0>, overwrites = 0 : i64}
// CHECK-NEXT:    {outputs = array<i64: 0>}
// CHECK-NEXT:    {outputs = array<i64: 0>, overwrites = 0 : i64}
func.func @shared_storage_has_one_place(%x: !v) -> !v {
  %a = plan.call "map" {program = #neg}(%x) : (!v) -> !v
  %b = plan.call "map" {program = #neg}(%a) {overwrites = 0} : (!v) -> !v
  %c = plan.call "map" {program = #neg}(%b) : (!v) -> !v
  %y = plan.call "map" {program = #neg}(%c) {overwrites = 0} : (!v) -> !v
  return %y : !v
}

// CHECK-LABEL: func @result_that_is_a_view_stays_out_of_the_arena
// CHECK-SAME:    plan.arena_bytes = 0
// CHECK-NEXT:    {outputs = array<i64: 1>}
// CHECK-NEXT:    plan.view
// CHECK-NEXT:    {outputs = array<i64: 0>}
func.func @result_that_is_a_view_stays_out_of_the_arena(%x: !square) -> (!square, !v) {
  %a = plan.call "map" {program = #neg}(%x) : (!square) -> !square
  %v = plan.view %a : !square -> !v
  %y = plan.call "map" {program = #neg}(%a) : (!square) -> !square
  return %y, %v : !square, !v
}

// The two calls' scratch is never live together.
// CHECK-LABEL: func @scratch_lies_in_the_arena
// CHECK-SAME:    plan.arena_bytes = 1152
func.func @scratch_lies_in_the_arena(%x: !v) -> !v {
  %a = plan.call "map" {program = #neg}(%x) {scratch = 1000} : (!v) -> !v
  %y = plan.call "map" {program = #neg}(%a) {scratch = 900} : (!v) -> !v
  return %y : !v
}

// CHECK-LABEL: func @concat_is_apart_from_all_its_pieces
// CHECK-SAME:    plan.arena_bytes = 512
func.func @concat_is_apart_from_all_its_pieces(%x: !v) -> !plan.buffer<50xf32> {
  %a = plan.call "map" {program = #neg}(%x) : (!v) -> !v
  %b = plan.call "map" {program = #neg}(%a) : (!v) -> !v
  %c = plan.call "concat" {axis = 0}(%a, %b) : (!v, !v) -> !plan.buffer<50xf32>
  %y = plan.call "map" {program = #neg}(%c) : (!plan.buffer<50xf32>) -> !plan.buffer<50xf32>
  return %y : !plan.buffer<50xf32>
}

!huge = !plan.buffer<2147483648xf32>

// CHECK-LABEL: func @sizes_beyond_32_bits
// CHECK-SAME:    plan.arena_bytes = 17179869184
func.func @sizes_beyond_32_bits(%x: !huge) -> !huge {
  %a = plan.call "map" {program = #neg}(%x) : (!huge) -> !huge
  %b = plan.call "map" {program = #neg}(%a) : (!huge) -> !huge
  %y = plan.call "map" {program = #neg}(%b) : (!huge) -> !huge
  return %y : !huge
}
