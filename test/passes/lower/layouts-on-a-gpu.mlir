// RUN: nncc-opt %s --nn-assign-layouts=images=first | FileCheck %s --check-prefix=FIRST --implicit-check-not=nn.order
// RUN: nncc-opt %s --nn-assign-layouts=images=last | FileCheck %s --check-prefix=LAST

!x = tensor<1x2x3xf32>

// The pooling reads the caller's order, and writes whichever the convolution takes.
// FIRST-NOT: nn.map
// FIRST:     nn.conv
// LAST-NOT:  nn.map
// LAST:      %[[P:.+]] = nn.max_pool %arg0 {{.+}} nn.order = array<i64: 0, 2, 1>
// LAST-NEXT: nn.conv %[[P]], {{.+}} nn.order = array<i64: 0, 2, 1>
func.func @only_convolutions_care(%x: !x, %w: tensor<2x2x1xf32>, %b: tensor<2xf32>) -> !x {
  %0 = nn.max_pool %x {kernel = array<i64: 3>, strides = array<i64: 1>, dilations = array<i64: 1>,
                       pads = array<i64: 1, 1>} : (!x) -> !x
  %1 = nn.conv %0, %w, %b {strides = array<i64: 1>, dilations = array<i64: 1>,
                           pads = array<i64: 0, 0>, groups = 1}
      : (!x, tensor<2x2x1xf32>, tensor<2xf32>) -> !x
  return %1 : !x
}
