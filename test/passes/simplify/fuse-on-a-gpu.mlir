// RUN: nncc-opt %s --nn-fuse-elementwise=backend=cuda | FileCheck %s
// RUN: nncc-opt %s --nn-fuse-elementwise | FileCheck %s --check-prefix=CPU

!v = tensor<4xf32>

// CHECK-LABEL: func @repeats_arithmetic_to_save_a_pass
// CHECK-NEXT:    nn.map <exp(x0), neg(t0)>
// CHECK-NEXT:    nn.map <exp(x0), abs(t0)>
// CPU:           nn.map <exp(x0)>
func.func @repeats_arithmetic_to_save_a_pass(%x: !v) -> (!v, !v) {
  %0 = nn.map <exp(x0)> %x : (!v) -> !v
  %1 = nn.map <neg(x0)> %0 : (!v) -> !v
  %2 = nn.map <abs(x0)> %0 : (!v) -> !v
  return %1, %2 : !v, !v
}

// CHECK-LABEL: func @keeps_what_would_take_more_reads
// CHECK-NEXT:    nn.map <select(x0, x1, x2)>
func.func @keeps_what_would_take_more_reads(%x: !v, %y: !v, %z: !v) -> (!v, !v, !v) {
  %0 = nn.map <select(x0, x1, x2)> %x, %y, %z : (!v, !v, !v) -> !v
  %1 = nn.map <neg(x0)> %0 : (!v) -> !v
  %2 = nn.map <abs(x0)> %0 : (!v) -> !v
  %3 = nn.map <exp(x0)> %0 : (!v) -> !v
  return %1, %2, %3 : !v, !v, !v
}
