// RUN: nncc-opt %s --nn-add-loss | FileCheck %s

!scores = tensor<2x5xf32>

// The head is on the logits, so the model's own softmax is not applied twice.
// CHECK-LABEL: func @forward
// CHECK-SAME:    (%[[X:[^:]+]]: {{.+}}: tensor<2xi64> {nn.name = "label"})
// CHECK:         nn.softmax %[[X]] {axes = array<i64: 1>, log}
// CHECK:         nn.head %[[X]],
// CHECK-NEXT:    %[[Y:.+]] = nn.stop_gradient
// CHECK-NEXT:    return %[[Y]]
func.func @forward(%x: !scores) -> !scores {
  %y = nn.softmax %x {axes = array<i64: 1>} : (!scores) -> !scores
  return %y : !scores
}
