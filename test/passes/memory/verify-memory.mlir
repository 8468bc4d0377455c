// RUN: nncc-opt %s --split-input-file --verify-diagnostics --plan-verify-memory

!v = !plan.buffer<32xf32>
func.func @accepts_reuse_and_work_in_place(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>, scratch = 128, scratch_offset = 128}
      : (!v) -> !v
  %b = plan.call "softmax" {axes = array<i64: 0>}(%a) {offsets = array<i64: 128>} : (!v) -> !v
  %c = plan.call "map" {program = #nn.program<add(x0, x1)>}(%a, %b) {offsets = array<i64: 0>}
      : (!v, !v) -> !v
  %d = plan.call "softmax" {axes = array<i64: 0>}(%c) {outputs = array<i64: 0>} : (!v) -> !v
  %y = plan.call "softmax" {axes = array<i64: 0>}(%d) {outputs = array<i64: 0>} : (!v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @reuses_a_live_buffer(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>} : (!v) -> !v
  %b = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>} : (!v) -> !v
  // expected-error @+1 {{a value is overwritten before its last use}}
  %y = plan.call "map" {program = #nn.program<add(x0, x1)>}(%a, %b) {outputs = array<i64: 0>}
      : (!v, !v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @overlaps_in_part(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>} : (!v) -> !v
  %b = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 64>} : (!v) -> !v
  // expected-error @+1 {{a value is overwritten before its last use}}
  %y = plan.call "map" {program = #nn.program<add(x0, x1)>}(%a, %b) {outputs = array<i64: 0>}
      : (!v, !v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @in_place_but_shifted(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>} : (!v) -> !v
  // expected-error @+1 {{a value is overwritten before its last use}}
  %b = plan.call "softmax" {axes = array<i64: 0>}(%a) {offsets = array<i64: 64>} : (!v) -> !v
  %y = plan.call "softmax" {axes = array<i64: 0>}(%b) {outputs = array<i64: 0>} : (!v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @in_place_before_the_last_read(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>} : (!v) -> !v
  %b = plan.call "softmax" {axes = array<i64: 0>}(%a) {offsets = array<i64: 0>} : (!v) -> !v
  // expected-error @+1 {{a value is overwritten before its last use}}
  %y = plan.call "map" {program = #nn.program<add(x0, x1)>}(%a, %b) {outputs = array<i64: 0>}
      : (!v, !v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @scratch_over_a_waiting_value(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>} : (!v) -> !v
  %b = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 128>, scratch = 1}
      : (!v) -> !v
  // expected-error @+1 {{a value is overwritten before its last use}}
  %y = plan.call "map" {program = #nn.program<add(x0, x1)>}(%a, %b) {outputs = array<i64: 0>}
      : (!v, !v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @scratch_over_its_own_input(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>} : (!v) -> !v
  // expected-error @+1 {{a value is overwritten before its last use}}
  %y = plan.call "softmax" {axes = array<i64: 0>}(%a) {outputs = array<i64: 0>, scratch = 1}
      : (!v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @scratch_over_its_own_result(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  // expected-error @+1 {{a value is overwritten before its last use}}
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>, scratch = 1}
      : (!v) -> !v
  %y = plan.call "softmax" {axes = array<i64: 0>}(%a) {outputs = array<i64: 0>} : (!v) -> !v
  return %y : !v
}

// -----
!m = !plan.buffer<4x4xf32>
!b = !plan.buffer<4xf32>
func.func @residual_that_is_also_the_input(%x: !m, %b: !b) -> !m attributes {plan.arena_bytes = 256} {
  %a = plan.call "map" {program = #nn.program<neg(x0)>}(%x) {offsets = array<i64: 0>} : (!m) -> !m
  // expected-error @+1 {{a value is overwritten before its last use}}
  %y = plan.call "dense" {}(%a, %x, %b, %a) {offsets = array<i64: 0>} : (!m, !m, !b, !m) -> !m
  return %y : !m
}

// -----
!m = !plan.buffer<4x4xf32>
!t = !plan.buffer<4x4xf32 strides [1, 4]>
func.func @in_place_through_a_transposed_view(%x: !m) -> !m attributes {plan.arena_bytes = 256} {
  %a = plan.call "map" {program = #nn.program<neg(x0)>}(%x) {offsets = array<i64: 0>} : (!m) -> !m
  %t = plan.view %a : !m -> !t
  // expected-error @+1 {{a value is overwritten before its last use}}
  %y = plan.call "map" {program = #nn.program<neg(x0)>}(%t) {offsets = array<i64: 0>} : (!t) -> !m
  return %y : !m
}

// -----
!v = !plan.buffer<32xf32>
func.func @past_the_end(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  // expected-error @+1 {{a buffer is misaligned or lies outside the arena}}
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 192>} : (!v) -> !v
  %y = plan.call "softmax" {axes = array<i64: 0>}(%a) {outputs = array<i64: 0>} : (!v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @scratch_past_the_end(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  // expected-error @+1 {{a buffer is misaligned or lies outside the arena}}
  %y = plan.call "softmax" {axes = array<i64: 0>}(%x) {outputs = array<i64: 0>, scratch = 257}
      : (!v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @misaligned(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  // expected-error @+1 {{a buffer is misaligned or lies outside the arena}}
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 32>} : (!v) -> !v
  %y = plan.call "softmax" {axes = array<i64: 0>}(%a) {outputs = array<i64: 0>} : (!v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @unplaced(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  // expected-error @+1 {{a result has no place}}
  %y = plan.call "softmax" {axes = array<i64: 0>}(%x) : (!v) -> !v
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @result_in_the_arena(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  %y = plan.call "softmax" {axes = array<i64: 0>}(%x) {offsets = array<i64: 0>} : (!v) -> !v
  // expected-error @+1 {{result 0 is not in its output buffer}}
  return %y : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @result_is_the_input(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  // expected-error @+1 {{result 0 is not in its output buffer}}
  return %x : !v
}

// -----
!v = !plan.buffer<32xf32>
func.func @results_swapped(%x: !v) -> (!v, !v) attributes {plan.arena_bytes = 256} {
  %y = plan.call "softmax" {axes = array<i64: 0>}(%x) {outputs = array<i64: 1>} : (!v) -> !v
  %z = plan.call "softmax" {axes = array<i64: 0>}(%x) {outputs = array<i64: 0>} : (!v) -> !v
  // expected-error @+1 {{result 0 is not in its output buffer}}
  return %y, %z : !v, !v
}

// -----
!v = !plan.buffer<32xf32>
!m = !plan.buffer<4x8xf32>
func.func @viewed_result_is_overwritten(%x: !v) -> !m attributes {plan.arena_bytes = 256} {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {outputs = array<i64: 0>} : (!v) -> !v
  %y = plan.view %a : !v -> !m
  %b = plan.call "softmax" {axes = array<i64: 0>}(%a) {outputs = array<i64: 0>} : (!v) -> !v
  // expected-error @+1 {{a value is overwritten before its last use}}
  return %y : !m
}

// -----
!v = !plan.buffer<32xf32>
!one = !plan.buffer<1xf32>
func.func @output_buffer_too_small(%x: !v) -> !one attributes {plan.arena_bytes = 256} {
  // expected-error @+1 {{outside}}
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {outputs = array<i64: 0>} : (!v) -> !v
  %b = plan.call "reduce" {axes = array<i64: 0>, combiner = #nn.function<add>}(%a)
      {offsets = array<i64: 0>} : (!v) -> !one
  %y = plan.call "softmax" {axes = array<i64: 0>}(%b) {outputs = array<i64: 0>} : (!one) -> !one
  return %y : !one
}

// -----
!v = !plan.buffer<32xf32>
func.func @output_buffer_does_not_exist(%x: !v) -> !v attributes {plan.arena_bytes = 256} {
  // expected-error @+1 {{outside}}
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) {outputs = array<i64: 7>} : (!v) -> !v
  %y = plan.call "softmax" {axes = array<i64: 0>}(%a) {outputs = array<i64: 0>} : (!v) -> !v
  return %y : !v
}
