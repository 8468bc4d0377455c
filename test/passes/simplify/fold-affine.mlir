// RUN: nncc-opt %s --nn-fold-affine --nn-fold-constants | FileCheck %s

!x = tensor<3x2xf32>
!w = tensor<2x2xf32>
!c = tensor<2xf32>
!signal = tensor<1x2x4xf32>
!taps = tensor<2x1x1xf32>
!channels = tensor<2x1xf32>

// CHECK-LABEL: func @into_the_layer_before
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-DAG:     %[[W:.+]] = nn.constant dense<{{\[}}[2.0{{.*}}, 4.0{{.*}}], [9.0{{.*}}, 1.20{{.*}}e+01]]>
// CHECK-DAG:     %[[B:.+]] = nn.constant dense<[8.0{{.*}}e+00, 1.50{{.*}}e+01]>
// CHECK:         %[[Y:.+]] = nn.dense %[[X]], %[[W]], %[[B]] :
// CHECK-NEXT:    return %[[Y]]
func.func @into_the_layer_before(%x: !x) -> !x {
  %w = nn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %b = nn.constant dense<[5.0, 6.0]> : !c
  %c = nn.constant dense<[2.0, 3.0]> : !c
  %0 = nn.dense %x, %w, %b : (!x, !w, !c) -> !x
  %1 = nn.map <mul(x0, x1)> %c, %0 : (!c, !x) -> !x
  %2 = nn.map <sub(x0, x1)> %1, %c : (!x, !c) -> !x
  return %2 : !x
}

// CHECK-LABEL: func @into_the_layer_after
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-DAG:     %[[W:.+]] = nn.constant dense<{{\[}}[2.0{{.*}}, 6.0{{.*}}], [6.0{{.*}}, 1.20{{.*}}e+01]]>
// CHECK-DAG:     %[[B:.+]] = nn.constant dense<[1.30{{.*}}e+01, 2.40{{.*}}e+01]>
// CHECK:         %[[Y:.+]] = nn.dense %[[X]], %[[W]], %[[B]] :
// CHECK-NEXT:    return %[[Y]]
func.func @into_the_layer_after(%x: !x) -> !x {
  %w = nn.constant dense<[[1.0, 2.0], [3.0, 4.0]]> : !w
  %b = nn.constant dense<[5.0, 6.0]> : !c
  %c = nn.constant dense<[2.0, 3.0]> : !c
  %0 = nn.map <mul(x0, x1)> %x, %c : (!x, !c) -> !x
  %1 = nn.map <add(x0, x1)> %0, %c : (!x, !c) -> !x
  %2 = nn.dense %1, %w, %b : (!x, !w, !c) -> !x
  return %2 : !x
}

// CHECK-LABEL: func @prefers_the_layer_before
// CHECK-DAG:     %[[PLAIN:.+]] = nn.constant dense<1.000000e+00> : tensor<2x2xf32>
// CHECK-DAG:     %[[SCALED:.+]] = nn.constant dense<5.000000e-01> : tensor<2x2xf32>
// CHECK:         %[[FIRST:.+]] = nn.dense %{{.+}}, %[[SCALED]],
// CHECK-NEXT:    nn.dense %[[FIRST]], %[[PLAIN]],
func.func @prefers_the_layer_before(%x: !x) -> !x {
  %w = nn.constant dense<1.0> : !w
  %c = nn.constant dense<2.0> : !c
  %0 = nn.dense %x, %w, %c : (!x, !w, !c) -> !x
  %1 = nn.map <div(x0, x1)> %0, %c : (!x, !c) -> !x
  %2 = nn.dense %1, %w, %c : (!x, !w, !c) -> !x
  return %2 : !x
}

// Each group takes its own channel's scale. The shift would not reach the padding.
// CHECK-LABEL: func @padded_layer_takes_only_a_scale
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-DAG:     %[[W:.+]] = nn.constant dense<{{\[+}}1.00{{.*}}e+01]], {{\[+}}1.50{{.*}}e+01]]]>
// CHECK-DAG:     %[[SHIFTED:.+]] = nn.map <add(x0, x1)> %[[X]],
// CHECK:         nn.conv %[[SHIFTED]], %[[W]],
func.func @padded_layer_takes_only_a_scale(%x: !signal) -> tensor<1x2x5xf32> {
  %w = nn.constant dense<5.0> : !taps
  %b = nn.constant dense<0.0> : !c
  %c = nn.constant dense<[[2.0], [3.0]]> : !channels
  %0 = nn.map <add(x0, x1)> %x, %c : (!signal, !channels) -> !signal
  %1 = nn.map <mul(x0, x1)> %0, %c : (!signal, !channels) -> !signal
  %2 = nn.conv %1, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
                           pads = array<i64: 0, 1>, groups = 2}
      : (!signal, !taps, !c) -> tensor<1x2x5xf32>
  return %2 : tensor<1x2x5xf32>
}

// Every second result sees no input, and so no shift.
// CHECK-LABEL: func @transposed_layer_takes_no_shift
// CHECK:         %[[SHIFTED:.+]] = nn.map <add(x0, x1)>
// CHECK-NEXT:    nn.conv_transpose %[[SHIFTED]],
func.func @transposed_layer_takes_no_shift(%x: !signal) -> tensor<1x2x7xf32> {
  %w = nn.constant dense<5.0> : !taps
  %b = nn.constant dense<0.0> : !c
  %c = nn.constant dense<2.0> : !channels
  %0 = nn.map <add(x0, x1)> %x, %c : (!signal, !channels) -> !signal
  %1 = nn.conv_transpose %0, %w, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
                                     pads = array<i64: 0, 0>, groups = 2,
                                     output_padding = array<i64: 0>}
      : (!signal, !taps, !c) -> tensor<1x2x7xf32>
  return %1 : tensor<1x2x7xf32>
}

// CHECK-LABEL: func @keeps_values_with_other_readers
// CHECK:         %[[FIRST:.+]] = nn.dense
// CHECK-NEXT:    %[[SCALED:.+]] = nn.map <mul(x0, x1)> %[[FIRST]],
// CHECK-NEXT:    %[[SECOND:.+]] = nn.dense %[[SCALED]],
// CHECK-NEXT:    return %[[FIRST]], %[[SCALED]], %[[SECOND]]
func.func @keeps_values_with_other_readers(%x: !x) -> (!x, !x, !x) {
  %w = nn.constant dense<1.0> : !w
  %c = nn.constant dense<2.0> : !c
  %0 = nn.dense %x, %w, %c : (!x, !w, !c) -> !x
  %1 = nn.map <mul(x0, x1)> %0, %c : (!x, !c) -> !x
  %2 = nn.dense %1, %w, %c : (!x, !w, !c) -> !x
  return %0, %1, %2 : !x, !x, !x
}

// CHECK-LABEL: func @keeps_parameters
// CHECK:         %[[W:.+]] = nn.parameter "w"
// CHECK:         %[[D:.+]] = nn.dense %{{.+}}, %[[W]],
// CHECK-NEXT:    nn.map <mul(x0, x1)> %[[D]],
func.func @keeps_parameters(%x: !x) -> !x {
  %w = nn.parameter "w" : !w
  %c = nn.constant dense<2.0> : !c
  %0 = nn.dense %x, %w, %c : (!x, !w, !c) -> !x
  %1 = nn.map <mul(x0, x1)> %0, %c : (!x, !c) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @keeps_scales_after_epilogues
// CHECK:         %[[ACTIVATED:.+]] = nn.dense
// CHECK-NEXT:    %[[A:.+]] = nn.map <mul(x0, x1)> %[[ACTIVATED]],
// CHECK-NEXT:    %[[SUMMED:.+]] = nn.dense %{{.+}}, %{{.+}}, %{{.+}}, %[[A]] :
// CHECK-NEXT:    nn.map <mul(x0, x1)> %[[SUMMED]],
func.func @keeps_scales_after_epilogues(%x: !x) -> !x {
  %w = nn.constant dense<1.0> : !w
  %c = nn.constant dense<-2.0> : !c
  %0 = nn.dense %x, %w, %c {activation = #nn.program<relu(x0)>} : (!x, !w, !c) -> !x
  %1 = nn.map <mul(x0, x1)> %0, %c : (!x, !c) -> !x
  %2 = nn.dense %x, %w, %c, %1 : (!x, !w, !c, !x) -> !x
  %3 = nn.map <mul(x0, x1)> %2, %c : (!x, !c) -> !x
  return %3 : !x
}

// There are as many rows as channels, so only the constant's shape tells them apart.
// CHECK-LABEL: func @keeps_row_scales_and_reciprocals
// CHECK:         %[[FIRST:.+]] = nn.dense
// CHECK-NEXT:    %[[ROWS:.+]] = nn.map <mul(x0, x1)> %[[FIRST]],
// CHECK-NEXT:    %[[SECOND:.+]] = nn.dense %[[ROWS]],
// CHECK-NEXT:    nn.map <div(x0, x1)> %{{.+}}, %[[SECOND]]
func.func @keeps_row_scales_and_reciprocals(%x: !w) -> !w {
  %w = nn.constant dense<1.0> : !w
  %c = nn.constant dense<2.0> : !c
  %rows = nn.constant dense<[[2.0], [3.0]]> : tensor<2x1xf32>
  %0 = nn.dense %x, %w, %c : (!w, !w, !c) -> !w
  %1 = nn.map <mul(x0, x1)> %0, %rows : (!w, tensor<2x1xf32>) -> !w
  %2 = nn.dense %1, %w, %c : (!w, !w, !c) -> !w
  %3 = nn.map <div(x0, x1)> %c, %2 : (!c, !w) -> !w
  return %3 : !w
}
