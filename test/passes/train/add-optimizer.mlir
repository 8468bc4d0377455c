// RUN: nncc-opt %s --nn-differentiate --nn-add-optimizer='kind=sgd momentum=0.9' | FileCheck %s

!v = tensor<4xf32>
nn.variable "weight" "w" dense<2.0> : !v

func.func @forward() -> !v {
  %w = nn.parameter "w" : !v
  return %w : !v
}

// CHECK-LABEL: func @init
// CHECK-DAG:     nn.assign "w"
// CHECK-DAG:     nn.assign "grad:w"
// CHECK-DAG:     nn.assign "momentum:w"
// CHECK-LABEL: func @zero_grad
// CHECK-NOT:     nn.assign "w"
// CHECK:         nn.assign "grad:w"
// CHECK-LABEL: func @update
// CHECK-SAME:    {nn.name = "learning_rate"}{{.+}}{nn.name = "gradient_scale"}
// CHECK:         nn.assign "momentum:w"
// CHECK:         nn.assign "w"
// CHECK:         nn.assign "grad:w"
