// RUN: nncc-opt %s --split-input-file --verify-diagnostics --plan-verify-memory

!whole = !plan.buffer<4x16xf32>
!row = !plan.buffer<1x16xf32>
#sin = #nn.program<sin(x0)>
func.func @accepts_a_row_at_a_time(%x: !whole) -> !whole attributes {plan.arena_bytes = 128} {
  %y = plan.call "bands" {}(%x) {outputs = array<i64: 0>, scratch = 64} : (!whole) -> !whole {
  ^bb0(%in: !whole):
    %a = plan.call "map" {program = #sin}(%in) : (!whole) -> !whole
    %b = plan.call "map" {program = #sin}(%a) : (!whole) -> !whole
    plan.band "map" {program = #sin}(%in, %a) {lane = 0, first_turn = 0, turns = 4, parts = [!row, !row],
        in_scratch = array<i1: false, true>, turn_strides = array<i64: 16, 0>} : !whole, !whole
    plan.band "map" {program = #sin}(%a, %b) {lane = 0, first_turn = 0, turns = 4, parts = [!row, !row],
        in_scratch = array<i1: true, false>, turn_strides = array<i64: 0, 16>} : !whole, !whole
    plan.yield %b : !whole
  }
  return %y : !whole
}

// -----
!whole = !plan.buffer<4x16xf32>
!row = !plan.buffer<1x16xf32>
#sin = #nn.program<sin(x0)>
func.func @stops_early(%x: !whole) -> !whole attributes {plan.arena_bytes = 128} {
  // expected-error @+1 {{the bands do not add up to the group's result}}
  %y = plan.call "bands" {}(%x) {outputs = array<i64: 0>, scratch = 64} : (!whole) -> !whole {
  ^bb0(%in: !whole):
    %a = plan.call "map" {program = #sin}(%in) : (!whole) -> !whole
    %b = plan.call "map" {program = #sin}(%a) : (!whole) -> !whole
    plan.band "map" {program = #sin}(%in, %a) {lane = 0, first_turn = 0, turns = 4, parts = [!row, !row],
        in_scratch = array<i1: false, true>, turn_strides = array<i64: 16, 0>} : !whole, !whole
    plan.band "map" {program = #sin}(%a, %b) {lane = 0, first_turn = 0, turns = 3, parts = [!row, !row],
        in_scratch = array<i1: true, false>, turn_strides = array<i64: 0, 16>} : !whole, !whole
    plan.yield %b : !whole
  }
  return %y : !whole
}

// -----
!whole = !plan.buffer<4x16xf32>
!row = !plan.buffer<1x16xf32>
#sin = #nn.program<sin(x0)>
func.func @reads_beside_the_row(%x: !whole) -> !whole attributes {plan.arena_bytes = 128} {
  // expected-error @+1 {{a band reads rows that are not there}}
  %y = plan.call "bands" {}(%x) {outputs = array<i64: 0>, scratch = 128} : (!whole) -> !whole {
  ^bb0(%in: !whole):
    %a = plan.call "map" {program = #sin}(%in) : (!whole) -> !whole
    %b = plan.call "map" {program = #sin}(%a) : (!whole) -> !whole
    plan.band "map" {program = #sin}(%in, %a) {lane = 0, first_turn = 0, turns = 4, parts = [!row, !row],
        in_scratch = array<i1: false, true>, turn_strides = array<i64: 16, 0>} : !whole, !whole
    plan.band "map" {program = #sin}(%a, %b) {lane = 0, first_turn = 0, turns = 4, parts = [!plan.buffer<1x16xf32 offset 16>, !row],
        in_scratch = array<i1: true, false>, turn_strides = array<i64: 0, 16>} : !whole, !whole
    plan.yield %b : !whole
  }
  return %y : !whole
}

// -----
!whole = !plan.buffer<4x16xf32>
!row = !plan.buffer<1x16xf32>
#sin = #nn.program<sin(x0)>
func.func @works_on_its_own_input(%x: !whole) -> !whole attributes {plan.arena_bytes = 128} {
  // expected-error @+1 {{a band reads rows that are not there}}
  %y = plan.call "bands" {}(%x) {outputs = array<i64: 0>, scratch = 64} : (!whole) -> !whole {
  ^bb0(%in: !whole):
    %a = plan.call "map" {program = #sin}(%in) : (!whole) -> !whole
    %b = plan.call "map" {program = #sin}(%a) : (!whole) -> !whole
    plan.band "map" {program = #sin}(%in, %a) {lane = 0, first_turn = 0, turns = 4, parts = [!row, !row],
        in_scratch = array<i1: false, true>, turn_strides = array<i64: 16, 0>} : !whole, !whole
    plan.band "map" {program = #sin}(%a, %b) {lane = 0, first_turn = 0, turns = 4, parts = [!row, !row],
        in_scratch = array<i1: true, false>, turn_strides = array<i64: 0, 16>, scratch = 64} : !whole, !whole
    plan.yield %b : !whole
  }
  return %y : !whole
}

// -----
!whole = !plan.buffer<4x16xf32>
!row = !plan.buffer<1x16xf32>
#sin = #nn.program<sin(x0)>
func.func @has_too_little_scratch(%x: !whole) -> !whole attributes {plan.arena_bytes = 128} {
  // expected-error @+1 {{a lane leaves its part of the group's scratch}}
  %y = plan.call "bands" {}(%x) {outputs = array<i64: 0>, scratch = 32} : (!whole) -> !whole {
  ^bb0(%in: !whole):
    %a = plan.call "map" {program = #sin}(%in) : (!whole) -> !whole
    %b = plan.call "map" {program = #sin}(%a) : (!whole) -> !whole
    plan.band "map" {program = #sin}(%in, %a) {lane = 0, first_turn = 0, turns = 4, parts = [!row, !row],
        in_scratch = array<i1: false, true>, turn_strides = array<i64: 16, 0>} : !whole, !whole
    plan.band "map" {program = #sin}(%a, %b) {lane = 0, first_turn = 0, turns = 4, parts = [!row, !row],
        in_scratch = array<i1: true, false>, turn_strides = array<i64: 0, 16>} : !whole, !whole
    plan.yield %b : !whole
  }
  return %y : !whole
}
