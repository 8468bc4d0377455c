// RUN: nncc-opt %s --nn-fuse-epilogues | FileCheck %s

!x = tensor<2x4xf32>
!w = tensor<4x4xf32>
!b = tensor<4xf32>

// The layer moves down to where its residual exists.
// CHECK-LABEL: func @residual_then_activation
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[W:[^:]+]]: {{.+}}, %[[B:[^:]+]]:
// CHECK-NEXT:    %[[R:.+]] = nn.map <exp(x0)> %[[X]]
// CHECK-NEXT:    %[[Y:.+]] = nn.dense %[[X]], %[[W]], %[[B]], %[[R]] {activation = #nn.program<relu(x0)>}
// CHECK-NEXT:    return %[[Y]]
func.func @residual_then_activation(%x: !x, %w: !w, %b: !b) -> !x {
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %r = nn.map <exp(x0)> %x : (!x) -> !x
  %1 = nn.map <add(x0, x1)> %r, %0 : (!x, !x) -> !x
  %2 = nn.map <relu(x0)> %1 : (!x) -> !x
  return %2 : !x
}

// CHECK-LABEL: func @nothing_follows_an_activation
// CHECK-NEXT:    %[[D:.+]] = nn.dense {{.+}} {activation = #nn.program<clip(x0, -1.000000e+00, 6.000000e+00)>}
// CHECK-NEXT:    %[[SUM:.+]] = nn.map <add(x0, x1)> %[[D]],
// CHECK-NEXT:    %[[E:.+]] = nn.dense %[[SUM]], {{.+}} {activation = #nn.program<tanh(x0)>}
// CHECK-NEXT:    nn.map <relu(x0)> %[[E]]
func.func @nothing_follows_an_activation(%x: !x, %w: !w, %b: !b) -> !x {
  %low = nn.constant dense<-1.0> : tensor<f32>
  %high = nn.constant dense<6.0> : tensor<f32>
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.map <clip(x0, x1, x2)> %0, %low, %high : (!x, tensor<f32>, tensor<f32>) -> !x
  %2 = nn.map <add(x0, x1)> %1, %x : (!x, !x) -> !x
  %3 = nn.dense %2, %w, %b : (!x, !w, !b) -> !x
  %4 = nn.map <tanh(x0)> %3 : (!x) -> !x
  %5 = nn.map <relu(x0)> %4 : (!x) -> !x
  return %5 : !x
}

// CHECK-LABEL: func @takes_one_residual
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[W:[^:]+]]: {{.+}}, %[[B:[^:]+]]:
// CHECK-NEXT:    %[[D:.+]] = nn.dense %[[X]], %[[W]], %[[B]], %[[X]] :
// CHECK-NEXT:    nn.map <add(x0, x1)> %[[D]], %[[X]]
func.func @takes_one_residual(%x: !x, %w: !w, %b: !b) -> !x {
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.map <add(x0, x1)> %0, %x : (!x, !x) -> !x
  %2 = nn.map <add(x0, x1)> %1, %x : (!x, !x) -> !x
  return %2 : !x
}

// CHECK-LABEL: func @keeps_results_with_other_readers
// CHECK-NEXT:    %[[D:.+]] = nn.dense
// CHECK-NEXT:    %[[R:.+]] = nn.map <relu(x0)> %[[D]]
// CHECK-NEXT:    %[[E:.+]] = nn.dense %[[R]],
// CHECK-NEXT:    %[[TWICE:.+]] = nn.map <add(x0, x1)> %[[E]], %[[E]]
// CHECK-NEXT:    return %[[D]], %[[TWICE]]
func.func @keeps_results_with_other_readers(%x: !x, %w: !w, %b: !b) -> (!x, !x) {
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.map <relu(x0)> %0 : (!x) -> !x
  %2 = nn.dense %1, %w, %b : (!x, !w, !b) -> !x
  %3 = nn.map <add(x0, x1)> %2, %2 : (!x, !x) -> !x
  return %0, %3 : !x, !x
}

// A broadcast addend, a slope for each channel, and a function that no layer applies.
// CHECK-LABEL: func @keeps_other_maps
// CHECK-NEXT:    %[[D:.+]] = nn.dense
// CHECK-NEXT:    nn.map <add(x0, x1)> %[[D]],
// CHECK-NEXT:    %[[E:.+]] = nn.dense
// CHECK-NEXT:    nn.map <leaky_relu(x0, x1)> %[[E]],
// CHECK-NEXT:    %[[F:.+]] = nn.dense
// CHECK-NEXT:    nn.map <sin(x0)> %[[F]]
func.func @keeps_other_maps(%x: !x, %w: !w, %b: !b) -> !x {
  %0 = nn.dense %x, %w, %b : (!x, !w, !b) -> !x
  %1 = nn.map <add(x0, x1)> %0, %b : (!x, !b) -> !x
  %2 = nn.dense %1, %w, %b : (!x, !w, !b) -> !x
  %3 = nn.map <leaky_relu(x0, x1)> %2, %b : (!x, !b) -> !x
  %4 = nn.dense %3, %w, %b : (!x, !w, !b) -> !x
  %5 = nn.map <sin(x0)> %4 : (!x) -> !x
  return %5 : !x
}
