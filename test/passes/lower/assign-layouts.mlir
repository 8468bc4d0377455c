// RUN: nncc-opt %s --nn-assign-layouts --nn-fold-constants | FileCheck %s

!x = tensor<1x2x3xf32>
!w = tensor<2x2x1xf32>
!b = tensor<2xf32>

// One copy serves both readers of the input, and the last map writes the caller's order itself.
// CHECK-LABEL: func @channels_last_between_layers
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}, %[[W:[^:]+]]: {{.+}}, %[[B:[^:]+]]:
// CHECK-NEXT:    %[[COPY:.+]] = nn.map <identity(x0)> %[[X]] {nn.order = array<i64: 0, 2, 1>}
// CHECK-NEXT:    %[[A:.+]] = nn.conv %[[COPY]], %[[W]], %[[B]] {{.+}} nn.order = array<i64: 0, 2, 1>
// CHECK-NEXT:    %[[E:.+]] = nn.map <exp(x0)> %[[A]] {nn.order = array<i64: 0, 2, 1>}
// CHECK-NEXT:    %[[P:.+]] = nn.max_pool %[[E]] {{.+}} nn.order = array<i64: 0, 2, 1>
// CHECK-NEXT:    %[[C:.+]] = nn.conv %[[P]], %[[W]], %[[B]], %[[COPY]] {{.+}} nn.order = array<i64: 0, 2, 1>
// CHECK-NEXT:    %[[Y:.+]] = nn.map <sin(x0)> %[[C]] :
// CHECK-NEXT:    return %[[Y]]
func.func @channels_last_between_layers(%x: !x, %w: !w, %b: !b) -> !x {
  %0 = nn.conv %x, %w, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
                           pads = array<i64: 1, 1>, groups = 1} : (!x, !w, !b) -> !x
  %1 = nn.map <exp(x0)> %0 : (!x) -> !x
  %2 = nn.max_pool %1 {kernel = array<i64: 3>, strides = array<i64: 1>, dilations = array<i64: 1>,
                       pads = array<i64: 1, 1>} : (!x) -> !x
  %3 = nn.conv %2, %w, %b, %x {strides = array<i64: 2>, dilations = array<i64: 1>,
                               pads = array<i64: 1, 1>, groups = 1} : (!x, !w, !b, !x) -> !x
  %4 = nn.map <sin(x0)> %3 : (!x) -> !x
  return %4 : !x
}

// CHECK-LABEL: func @producer_writes_what_its_reader_needs
// CHECK-NEXT:    %[[E:.+]] = nn.map <exp(x0)> %{{.+}} {nn.order = array<i64: 0, 2, 1>}
// CHECK-NEXT:    nn.conv %[[E]],
func.func @producer_writes_what_its_reader_needs(%x: !x, %w: !w, %b: !b) -> !x {
  %0 = nn.map <exp(x0)> %x : (!x) -> !x
  %1 = nn.conv %0, %w, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
                           pads = array<i64: 1, 1>, groups = 1} : (!x, !w, !b) -> !x
  return %1 : !x
}

// CHECK-LABEL: func @channels_last_model_needs_no_copy
// CHECK-NEXT:    %[[T:.+]] = nn.transpose
// CHECK-NEXT:    %[[C:.+]] = nn.conv %[[T]],
// CHECK-NEXT:    %[[Y:.+]] = nn.transpose %[[C]]
// CHECK-NEXT:    return %[[Y]]
func.func @channels_last_model_needs_no_copy(%x: tensor<1x3x2xf32>, %w: !w, %b: !b)
    -> tensor<1x3x2xf32> {
  %0 = nn.transpose %x {permutation = array<i64: 0, 2, 1>} : (tensor<1x3x2xf32>) -> !x
  %1 = nn.conv %0, %w, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
                           pads = array<i64: 1, 1>, groups = 1} : (!x, !w, !b) -> !x
  %2 = nn.transpose %1 {permutation = array<i64: 0, 2, 1>} : (!x) -> tensor<1x3x2xf32>
  return %2 : tensor<1x3x2xf32>
}

// CHECK-LABEL: func @row_major_network_stays
// CHECK-NEXT:    %[[E:.+]] = nn.map <exp(x0)> %{{[^ ]+}} :
// CHECK-NEXT:    %[[R:.+]] = nn.reshape %[[E]]
// CHECK-NEXT:    %[[Y:.+]] = nn.softmax %[[R]] {axes = array<i64: 1>}
// CHECK-NEXT:    return %[[Y]]
func.func @row_major_network_stays(%x: !x) -> tensor<1x6xf32> {
  %0 = nn.map <exp(x0)> %x : (!x) -> !x
  %1 = nn.reshape %0 : (!x) -> tensor<1x6xf32>
  %2 = nn.softmax %1 {axes = array<i64: 1>} : (tensor<1x6xf32>) -> tensor<1x6xf32>
  return %2 : tensor<1x6xf32>
}

!flat = tensor<1x6xf32>

// CHECK-LABEL: func @dense_reads_an_image_as_it_lies
// CHECK:         %[[C:.+]] = nn.conv
// CHECK-NEXT:    %[[T:.+]] = nn.transpose %[[C]] {permutation = array<i64: 0, 2, 1>}
// CHECK-NEXT:    %[[F:.+]] = nn.reshape %[[T]]
// CHECK-NEXT:    %[[M:.+]] = nn.constant dense<{{\[}}[1.{{.+}}, 4.{{.+}}, 2.{{.+}}, 5.{{.+}}, 3.{{.+}}, 6.{{.+}}]]>
// CHECK-NEXT:    nn.dense %[[F]], %[[M]],
func.func @dense_reads_an_image_as_it_lies(%x: !x, %w: !w, %b: !b, %bias: tensor<1xf32>)
    -> tensor<1x1xf32> {
  %m = nn.constant dense<[[1.0, 2.0, 3.0, 4.0, 5.0, 6.0]]> : !flat
  %0 = nn.conv %x, %w, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
                           pads = array<i64: 1, 1>, groups = 1} : (!x, !w, !b) -> !x
  %1 = nn.reshape %0 : (!x) -> !flat
  %2 = nn.dense %1, %m, %bias : (!flat, !flat, tensor<1xf32>) -> tensor<1x1xf32>
  return %2 : tensor<1x1xf32>
}

// CHECK-LABEL: func @parameter_is_not_permuted
// CHECK-NEXT:    %[[M:.+]] = nn.parameter
// CHECK:         %[[C:.+]] = nn.conv
// CHECK-NEXT:    %[[COPY:.+]] = nn.map <identity(x0)> %[[C]] {nn.order = array<i64: 0, 1, 2>}
// CHECK-NEXT:    %[[F:.+]] = nn.reshape %[[COPY]]
// CHECK-NEXT:    nn.dense %[[F]], %[[M]],
func.func @parameter_is_not_permuted(%x: !x, %w: !w, %b: !b, %bias: tensor<1xf32>)
    -> tensor<1x1xf32> {
  %m = nn.parameter "m" : !flat
  %0 = nn.conv %x, %w, %b {strides = array<i64: 2>, dilations = array<i64: 1>,
                           pads = array<i64: 1, 1>, groups = 1} : (!x, !w, !b) -> !x
  %1 = nn.reshape %0 : (!x) -> !flat
  %2 = nn.dense %1, %m, %bias : (!flat, !flat, tensor<1xf32>) -> tensor<1x1xf32>
  return %2 : tensor<1x1xf32>
}
