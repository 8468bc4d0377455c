// RUN: nncc-opt %s --split-input-file --verify-diagnostics --nn-differentiate --nn-simplify | FileCheck %s

!v = tensor<8xf32>
nn.variable "weight" "w" dense<2.0> : !v

// The weight's gradient is added to its variable, and nothing is built for the input's.
// CHECK:       nn.variable "gradient" "grad:w"
// CHECK-LABEL: func @forward
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[DY:[^:]+]]: {{.+}} {nn.name = "grad:output0"})
// CHECK:         nn.pause "backward" {inputs = 1 : i64, outputs = 1 : i64}
// CHECK-NEXT:    %[[OLD:.+]] = nn.parameter "grad:w"
// CHECK-NEXT:    %[[DW:.+]] = nn.map <mul(x0, x1)> %[[DY]], %[[X]]
// CHECK-NEXT:    %[[SUM:.+]] = nn.map <add(x0, x1)> %[[OLD]], %[[DW]]
// CHECK-NEXT:    nn.assign "grad:w" %[[SUM]]
// CHECK-NEXT:    return
func.func @forward(%x: !v) -> !v {
  %w = nn.parameter "w" : !v
  %y = nn.map <mul(x0, x1)> %x, %w : (!v, !v) -> !v
  return %y : !v
}

// -----
!v = tensor<8xf32>
nn.variable "weight" "w" dense<2.0> : !v

// CHECK-LABEL: func @forward
// CHECK:         %[[MASK:.+]] = nn.pack_mask {{.+}} -> tensor<1xui8>
// CHECK:         nn.pause
// CHECK:         nn.apply_mask %arg0, %[[MASK]]
func.func @forward() -> !v {
  %w = nn.parameter "w" : !v
  %y = nn.map <relu(x0)> %w : (!v) -> !v
  return %y : !v
}

// -----
!v = tensor<8xf32>
// expected-error @+1 {{no gradient can reach a trainable weight}}
module {
  nn.variable "weight" "w" dense<2.0> : !v
  func.func @forward() -> !v {
    %w = nn.parameter "w" : !v
    %y = nn.stop_gradient %w : (!v) -> !v
    return %y : !v
  }
}
