// RUN: nncc-opt %s --plan-rematerialize=budget=8192 --plan-share-storage --plan-assign-buffers \
// RUN:   --plan-verify-memory | FileCheck %s
// RUN: nncc-opt %s --plan-rematerialize=budget=12288 | FileCheck %s --check-prefix=ROOMY

!v = !plan.buffer<1024xf32>

// Keeping the sine across the two concatenations would take three buffers.
// CHECK-LABEL: func @skip_connection
// CHECK-SAME:    plan.arena_bytes = 8192
// CHECK:         plan.call "map" {{.+}}sin
// CHECK-COUNT-2: plan.call "concat"
// CHECK-NEXT:    %[[AGAIN:.+]] = plan.call "map" {{.+}}sin{{.+}}recomputes
// CHECK-NEXT:    plan.call "map" {{.+}}add{{.+}}(%[[AGAIN]],
// ROOMY-NOT:     recomputes
func.func @skip_connection(%x: !v) -> !v {
  %a = plan.call "map" {program = #nn.program<sin(x0)>}(%x) : (!v) -> !v
  %b = plan.call "concat" {axis = 0}(%a) : (!v) -> !v
  %c = plan.call "concat" {axis = 0}(%b) : (!v) -> !v
  %y = plan.call "map" {program = #nn.program<add(x0, x1)>}(%a, %c) : (!v, !v) -> !v
  return %y : !v
}
