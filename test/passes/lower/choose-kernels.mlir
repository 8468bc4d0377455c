// RUN: nncc-opt %s --plan-choose-kernels=threads=2 | FileCheck %s
// RUN: nncc-opt %s --plan-choose-kernels=backend=reference \
// RUN:   | FileCheck %s --check-prefix=REFERENCE --implicit-check-not=packed --implicit-check-not=scratch

!x = !plan.buffer<8x32xf32>
!w = !plan.buffer<32x32xf32>
!b = !plan.buffer<32xf32>

// The arrangement depends on the machine.
// CHECK-LABEL: func @packs_a_constant_weight
// CHECK-NEXT:    %[[W:.+]] = plan.weight {{.+}} -> !plan.buffer<32x32xf32 packed [32, 32, 1]
// CHECK-NEXT:    %[[B:.+]] = plan.weight {{.+}} -> !plan.buffer<32xf32>
// CHECK-NEXT:    plan.call "dense" {}(%{{.+}}, %[[W]], %[[B]])
// REFERENCE:     plan.weight {{.+}} -> !plan.buffer<32x32xf32>
func.func @packs_a_constant_weight(%x: !x) -> !x {
  %w = plan.weight dense<1.0> : tensor<32x32xf32> -> !w
  %b = plan.weight dense<0.0> : tensor<32xf32> -> !b
  %y = plan.call "dense" {}(%x, %w, %b) : (!x, !w, !b) -> !x
  return %y : !x
}

// CHECK-LABEL: func @variable_weight_is_rearranged_on_each_run
// CHECK-NOT:     packed [
// CHECK:         plan.call "dense" {{.+}} {scratch = {{[1-9][0-9]+}} : i64}
func.func @variable_weight_is_rearranged_on_each_run(%x: !x, %w: !w, %b: !b) -> !x {
  %y = plan.call "dense" {}(%x, %w, %b) : (!x, !w, !b) -> !x
  return %y : !x
}

// CHECK-LABEL: func @map_needs_neither
// CHECK-NEXT:    %[[W:.+]] = plan.weight {{.+}} -> !plan.buffer<32x32xf32>
// CHECK-NEXT:    plan.call "map" {{.+}}(%{{.+}}, %[[W]]) :
func.func @map_needs_neither(%x: !w) -> !w {
  %w = plan.weight dense<1.0> : tensor<32x32xf32> -> !w
  %y = plan.call "map" {program = #nn.program<add(x0, x1)>}(%x, %w) : (!w, !w) -> !w
  return %y : !w
}
