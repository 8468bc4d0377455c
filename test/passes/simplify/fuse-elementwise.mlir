// RUN: nncc-opt %s --nn-fuse-elementwise | FileCheck %s

!v = tensor<4xf32>
!m = tensor<2x4xf32>
!i = tensor<4xi32>

// CHECK-LABEL: func @merges_a_chain
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[Y:[^:]+]]:
// CHECK-NEXT:    %[[Z:.+]] = nn.map <mul(x0, 5.000000e-01), sub(x1, t0), mul(t1, t1), add(t2, x0)> %[[X]], %[[Y]] :
// CHECK-NEXT:    return %[[Z]]
func.func @merges_a_chain(%x: !m, %y: !v) -> !m {
  %half = nn.constant dense<0.5> : tensor<f32>
  %0 = nn.map <mul(x0, x1)> %x, %half : (!m, tensor<f32>) -> !m
  %1 = nn.map <sub(x0, x1)> %y, %0 : (!v, !m) -> !m
  %2 = nn.map <mul(x0, x1)> %1, %1 : (!m, !m) -> !m
  %3 = nn.map <add(x0, x1)> %2, %x : (!m, !m) -> !m
  return %3 : !m
}

// CHECK-LABEL: func @merges_a_comparison
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[Y:[^:]+]]:
// CHECK-NEXT:    %[[Z:.+]] = nn.map <less(x0, x1), select(t0, x1, x0)> %[[X]], %[[Y]] :
// CHECK-NEXT:    return %[[Z]]
func.func @merges_a_comparison(%x: !v, %y: !v) -> !v {
  %0 = nn.map <less(x0, x1)> %x, %y : (!v, !v) -> tensor<4xi1>
  %1 = nn.map <select(x0, x1, x2)> %0, %y, %x : (tensor<4xi1>, !v, !v) -> !v
  return %1 : !v
}

// CHECK-LABEL: func @never_repeats_work
// CHECK-NEXT:    %[[SMALL:.+]] = nn.map <exp(x0)>
// CHECK-NEXT:    %[[SHARED:.+]] = nn.map <add(x0, x1)> %{{.+}}, %[[SMALL]]
// CHECK-NEXT:    %[[LAST:.+]] = nn.map <neg(x0)> %[[SHARED]]
// CHECK-NEXT:    return %[[SHARED]], %[[LAST]]
func.func @never_repeats_work(%x: !m, %y: !v) -> (!m, !m) {
  %0 = nn.map <exp(x0)> %y : (!v) -> !v
  %1 = nn.map <add(x0, x1)> %x, %0 : (!m, !v) -> !m
  %2 = nn.map <neg(x0)> %1 : (!m) -> !m
  return %1, %2 : !m, !m
}

// Merged, the cast would not truncate, and the product would be rounded to a float.
// CHECK-LABEL: func @keeps_integer_steps
// CHECK-NEXT:    %[[WHOLE:.+]] = nn.map <identity(x0)> {{.+}} -> tensor<4xi32>
// CHECK-NEXT:    %[[SQUARE:.+]] = nn.map <mul(x0, x1)> %[[WHOLE]], %[[WHOLE]]
// CHECK-NEXT:    nn.map <identity(x0)> %[[SQUARE]]
func.func @keeps_integer_steps(%x: !v) -> !v {
  %0 = nn.map <identity(x0)> %x : (!v) -> !i
  %1 = nn.map <mul(x0, x1)> %0, %0 : (!i, !i) -> !i
  %2 = nn.map <identity(x0)> %1 : (!i) -> !v
  return %2 : !v
}

// CHECK-LABEL: func @keeps_a_splat_that_gives_the_shape
// CHECK-NEXT:    %[[C:.+]] = nn.constant
// CHECK-NEXT:    nn.map <add(x0, x1)> %{{.+}}, %[[C]]
func.func @keeps_a_splat_that_gives_the_shape(%x: !v) -> !m {
  %c = nn.constant dense<2.0> : !m
  %0 = nn.map <add(x0, x1)> %x, %c : (!v, !m) -> !m
  return %0 : !m
}

// CHECK-LABEL: func @fuses_through_integers_only_if_exact
// CHECK-NEXT:    %[[I:.+]] = nn.map <neg(x0)> %{{.+}} -> tensor<4xi32>
// CHECK-NEXT:    nn.map <abs(x0), add(t0, x1)> %{{.+}}, %[[I]]
func.func @fuses_through_integers_only_if_exact(%x: tensor<4xf32>) -> tensor<4xf32> {
  %exact = nn.map <abs(x0)> %x {nn.exact} : (tensor<4xf32>) -> tensor<4xi32>
  %cut = nn.map <neg(x0)> %x : (tensor<4xf32>) -> tensor<4xi32>
  %y = nn.map <add(x0, x1)> %exact, %cut : (tensor<4xi32>, tensor<4xi32>) -> tensor<4xf32>
  return %y : tensor<4xf32>
}
