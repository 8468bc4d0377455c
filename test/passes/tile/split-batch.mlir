// RUN: nncc-opt %s --plan-split-batch=limit=0 | FileCheck %s

!rows = !plan.buffer<6x8xf32>

// CHECK-LABEL: func @independent
// CHECK-SAME:    (%[[X:[^:]+]]: !plan.buffer<1x8xf32> {plan.has_samples})
// CHECK-SAME:    {plan.batch = 6 : i64, plan.samples = 1 : i64}
// CHECK-NEXT:    %[[HALVES:.+]] = plan.view %[[X]] {{.+}} -> !plan.buffer<2x4xf32>
// CHECK-NEXT:    plan.call "softmax" {{.+}}(%[[HALVES]]) {{.+}} -> !plan.buffer<2x4xf32>
func.func @independent(%x: !rows) -> !plan.buffer<12x4xf32> {
  %halves = plan.view %x : !rows -> !plan.buffer<12x4xf32>
  %y = plan.call "softmax" {axes = array<i64: 1>}(%halves)
      : (!plan.buffer<12x4xf32>) -> !plan.buffer<12x4xf32>
  return %y : !plan.buffer<12x4xf32>
}

// CHECK-LABEL: func @mixes_samples
// CHECK-SAME:    (%{{[^:]+}}: !plan.buffer<6x8xf32>) -> !plan.buffer<6x8xf32> {
func.func @mixes_samples(%x: !rows) -> !rows {
  %y = plan.call "softmax" {axes = array<i64: 0>}(%x) : (!rows) -> !rows
  return %y : !rows
}
