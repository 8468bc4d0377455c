// RUN: nncc-opt %s --split-input-file --verify-diagnostics --plan-order | FileCheck %s

!big = !plan.buffer<1024xf32>
!one = !plan.buffer<1xf32>
#add = #nn.program<add(x0, x1)>
#sum = #nn.function<add>

// Either branch may go first, but each ends before the other begins, and takes its weight along.
// CHECK-LABEL: func @finishes_one_branch_first
// CHECK-NEXT:    %[[W1:.+]] = plan.weight
// CHECK-NEXT:    %[[BIG1:.+]] = plan.call "map" {{.+}}, %[[W1]])
// CHECK-NEXT:    plan.call "reduce" {{.+}}(%[[BIG1]])
// CHECK-NEXT:    %[[W2:.+]] = plan.weight
// CHECK-NEXT:    %[[BIG2:.+]] = plan.call "map" {{.+}}, %[[W2]])
// CHECK-NEXT:    plan.call "reduce" {{.+}}(%[[BIG2]])
// CHECK-NEXT:    %[[Y:.+]] = plan.call "map"
// CHECK-NEXT:    return %[[Y]]
func.func @finishes_one_branch_first(%x: !big) -> !one {
  %v = plan.weight dense<1.0> : tensor<1xf32> -> !one
  %w = plan.weight dense<2.0> : tensor<1xf32> -> !one
  %a = plan.call "map" {program = #add}(%x, %v) : (!big, !one) -> !big
  %b = plan.call "map" {program = #add}(%x, %w) : (!big, !one) -> !big
  %c = plan.call "reduce" {axes = array<i64: 0>, combiner = #sum}(%a) : (!big) -> !one
  %d = plan.call "reduce" {axes = array<i64: 0>, combiner = #sum}(%b) : (!big) -> !one
  %y = plan.call "map" {program = #add}(%c, %d) : (!one, !one) -> !one
  return %y : !one
}

// CHECK-LABEL: func @counts_scratch
// CHECK-NEXT:    plan.call "reduce" {{.+}} {scratch = 8192 : i64}
// CHECK-NEXT:    plan.call "softmax"
func.func @counts_scratch(%x: !big) -> !big {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) : (!big) -> !big
  %b = plan.call "reduce" {axes = array<i64: 0>, combiner = #sum}(%x) {scratch = 8192} : (!big) -> !one
  %y = plan.call "map" {program = #add}(%a, %b) : (!big, !one) -> !big
  return %y : !big
}

// CHECK-LABEL: func @keeps_an_order_that_is_as_good
// CHECK-NEXT:    %[[A:.+]] = plan.call "map" {{.+}}sin
// CHECK-NEXT:    %[[B:.+]] = plan.call "map" {{.+}}cos
// CHECK-NEXT:    plan.call "map" {{.+}}(%[[B]], %[[A]])
func.func @keeps_an_order_that_is_as_good(%x: !big) -> !big {
  %a = plan.call "map" {program = #nn.program<sin(x0)>}(%x) : (!big) -> !big
  %b = plan.call "map" {program = #nn.program<cos(x0)>}(%x) : (!big) -> !big
  %y = plan.call "map" {program = #add}(%b, %a) : (!big, !big) -> !big
  return %y : !big
}

// -----
!v = !plan.buffer<4xf32>
// expected-error @+1 {{calls cannot be reordered once they share storage}}
func.func @shared_storage(%x: !v) -> !v {
  %a = plan.call "softmax" {axes = array<i64: 0>}(%x) : (!v) -> !v
  %y = plan.call "softmax" {axes = array<i64: 0>}(%a) {overwrites = 0} : (!v) -> !v
  return %y : !v
}
