// RUN: nncc-opt %s --nn-freeze='patterns=stem_*' | FileCheck %s

!v = tensor<4xf32>

// CHECK: nn.variable "weight" "stem_w" {fixed}
// CHECK: nn.variable "weight" "head_w" dense
// A statistic that nothing updates is fixed too.
// CHECK: nn.variable "statistic" "mean" {fixed}
nn.variable "weight" "stem_w" dense<2.0> : !v
nn.variable "weight" "head_w" dense<3.0> : !v
nn.variable "statistic" "mean" dense<0.0> : !v

// CHECK-LABEL: func @forward
// CHECK-NEXT:    %[[STEM:.+]] = nn.constant dense<2.0
// CHECK-NEXT:    %[[HEAD:.+]] = nn.parameter "head_w"
// CHECK-NEXT:    nn.map <mul(x0, x1)> %[[STEM]], %[[HEAD]]
func.func @forward() -> !v {
  %a = nn.parameter "stem_w" : !v
  %b = nn.parameter "head_w" : !v
  %y = nn.map <mul(x0, x1)> %a, %b : (!v, !v) -> !v
  return %y : !v
}
