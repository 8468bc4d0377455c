// RUN: nncc-opt %s --nn-expand-batch-norm --nn-fold-constants | FileCheck %s

!c = tensor<2xf32>
!x = tensor<1x2x3xf32>

// With the op's own epsilon of 1, the deviations are 2 and 4.
// CHECK-LABEL: func @scales_and_shifts_along_its_axis
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-DAG:     %[[SCALE:.+]] = nn.constant dense<{{\[+}}3.000000e+00], [5.000000e-01]{{.+}}2x1xf32>
// CHECK-DAG:     %[[SHIFT:.+]] = nn.constant dense<{{\[+}}7.000000e+00], [1.800000e+01]{{.+}}2x1xf32>
// CHECK-DAG:     %[[SCALED:.+]] = nn.map <mul(x0, x1)> %[[X]], %[[SCALE]]
// CHECK:         %[[Y:.+]] = nn.map <add(x0, x1)> %[[SCALED]], %[[SHIFT]]
// CHECK-NEXT:    return %[[Y]]
func.func @scales_and_shifts_along_its_axis(%x: !x) -> !x {
  %scale = nn.constant dense<[6.0, 2.0]> : !c
  %bias = nn.constant dense<[10.0, 20.0]> : !c
  %mean = nn.constant dense<[1.0, 4.0]> : !c
  %variance = nn.constant dense<[3.0, 15.0]> : !c
  %y = nn.batch_norm %x, %scale, %bias, %mean, %variance {axis = 1, epsilon = 1.0 : f32}
      : (!x, !c, !c, !c, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: func @expands_variable_statistics
// CHECK-NOT:     nn.batch_norm
// CHECK:         nn.map <sqrt(x0)>
// CHECK-NOT:     nn.batch_norm
// CHECK:         return
func.func @expands_variable_statistics(%x: !x, %c: !c) -> !x {
  %y = nn.batch_norm %x, %c, %c, %c, %c {axis = 1, epsilon = 1.0 : f32} : (!x, !c, !c, !c, !c) -> !x
  return %y : !x
}

// CHECK-LABEL: func @keeps_measured_statistics
// CHECK-NEXT:    %[[Y:.+]] = nn.normalize
// CHECK-NEXT:    return %[[Y]]
func.func @keeps_measured_statistics(%x: !x) -> !x {
  %y = nn.normalize %x {axes = array<i64: 2>, epsilon = 1.0 : f32} : (!x) -> !x
  return %y : !x
}
