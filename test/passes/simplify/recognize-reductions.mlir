// RUN: nncc-opt %s --nn-simplify | FileCheck %s

!s = tensor<f32>
!m = tensor<2x4xf32>
!column = tensor<2x1xf32>
!row = tensor<1x4xf32>

// CHECK-LABEL: func @layer_norm
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[A:.+]] = nn.normalize %[[X]] {axes = array<i64: 1>, epsilon = 2.500000e-01
// CHECK-NEXT:    %[[B:.+]] = nn.normalize %[[X]] {axes = array<i64: 1>, epsilon = 2.500000e-01
// CHECK-NEXT:    return %[[A]], %[[B]]
func.func @layer_norm(%x: !m) -> (!m, !m) {
  %one = nn.constant dense<1.0> : !s
  %two = nn.constant dense<2.0> : !s
  %epsilon = nn.constant dense<0.25> : !s
  %mean = nn.reduce %x {axes = array<i64: 1>, combiner = #nn.function<add>, average}
      : (!m) -> !column
  %centred = nn.map <sub(x0, x1)> %x, %mean : (!m, !column) -> !m
  %0 = nn.map <pow(x0, x1)> %centred, %two : (!m, !s) -> !m
  %1 = nn.reduce %0 {axes = array<i64: 1>, combiner = #nn.function<add>, average} : (!m) -> !column
  %2 = nn.map <add(x0, x1)> %epsilon, %1 : (!s, !column) -> !column
  %deviation = nn.map <sqrt(x0)> %2 : (!column) -> !column
  %divided = nn.map <div(x0, x1)> %centred, %deviation : (!m, !column) -> !m
  %reciprocal = nn.map <div(x0, x1)> %one, %deviation : (!s, !column) -> !column
  %multiplied = nn.map <mul(x0, x1)> %reciprocal, %centred : (!column, !m) -> !m
  return %divided, %multiplied : !m, !m
}

// The first is still a root-mean-square norm of what has been centred.
// CHECK-LABEL: func @near_misses_of_layer_norm
// CHECK-NOT:     nn.normalize
// CHECK:         nn.normalize {{.*}}axes = array<i64: 0>, {{.*}}uncentred
// CHECK-NOT:     nn.normalize
// CHECK:         return
func.func @near_misses_of_layer_norm(%x: !m) -> (!m, !m, !m, !m) {
  %epsilon = nn.constant dense<0.25> : !s
  %negative = nn.constant dense<-0.25> : !s
  %mean = nn.reduce %x {axes = array<i64: 1>, combiner = #nn.function<add>, average}
      : (!m) -> !column
  %centred = nn.map <sub(x0, x1)> %x, %mean : (!m, !column) -> !m
  %squares = nn.map <mul(x0, x1)> %centred, %centred : (!m, !m) -> !m

  %a0 = nn.reduce %squares {axes = array<i64: 0>, combiner = #nn.function<add>, average}
      : (!m) -> !row
  %a1 = nn.map <add(x0, x1)> %a0, %epsilon : (!row, !s) -> !row
  %a2 = nn.map <sqrt(x0)> %a1 : (!row) -> !row
  %other_axes = nn.map <div(x0, x1)> %centred, %a2 : (!m, !row) -> !m

  %b0 = nn.reduce %squares {axes = array<i64: 1>, combiner = #nn.function<add>} : (!m) -> !column
  %b1 = nn.map <add(x0, x1)> %b0, %epsilon : (!column, !s) -> !column
  %b2 = nn.map <sqrt(x0)> %b1 : (!column) -> !column
  %sum_for_mean = nn.map <div(x0, x1)> %centred, %b2 : (!m, !column) -> !m

  %variance = nn.reduce %squares {axes = array<i64: 1>, combiner = #nn.function<add>, average}
      : (!m) -> !column
  %c1 = nn.map <add(x0, x1)> %variance, %negative : (!column, !s) -> !column
  %c2 = nn.map <sqrt(x0)> %c1 : (!column) -> !column
  %negative_epsilon = nn.map <div(x0, x1)> %centred, %c2 : (!m, !column) -> !m

  %d1 = nn.map <add(x0, x1)> %variance, %epsilon : (!column, !s) -> !column
  %d2 = nn.map <sqrt(x0)> %d1 : (!column) -> !column
  %not_centred = nn.map <div(x0, x1)> %x, %d2 : (!m, !column) -> !m
  return %other_axes, %sum_for_mean, %negative_epsilon, %not_centred : !m, !m, !m, !m
}

// CHECK-LABEL: func @softmax_and_its_logarithm
// CHECK-SAME:    (%[[X:[^:]+]]:
// CHECK-NEXT:    %[[PLAIN:.+]] = nn.softmax %[[X]] {axes = array<i64: 1>}
// CHECK-NEXT:    %[[LOG:.+]] = nn.softmax %[[X]] {axes = array<i64: 1>, log}
// CHECK-NEXT:    return %[[PLAIN]], %[[LOG]]
func.func @softmax_and_its_logarithm(%x: !m) -> (!m, !m) {
  %largest = nn.reduce %x {axes = array<i64: 1>, combiner = #nn.function<max>} : (!m) -> !column
  %shifted = nn.map <sub(x0, x1)> %x, %largest : (!m, !column) -> !m
  %exp = nn.map <exp(x0)> %shifted : (!m) -> !m
  %sum = nn.reduce %exp {axes = array<i64: 1>, combiner = #nn.function<add>} : (!m) -> !column
  %plain = nn.map <div(x0, x1)> %exp, %sum : (!m, !column) -> !m
  %log_sum = nn.map <log(x0)> %sum : (!column) -> !column
  %log = nn.map <sub(x0, x1)> %shifted, %log_sum : (!m, !column) -> !m
  return %plain, %log : !m, !m
}

// A shift that varies along the softmax's axis changes the result.
// CHECK-LABEL: func @softmax_keeps_a_shift_along_other_axes
// CHECK:         %[[SHIFTED:.+]] = nn.map <sub(x0, x1)>
// CHECK-NEXT:    %[[Y:.+]] = nn.softmax %[[SHIFTED]] {axes = array<i64: 1>}
// CHECK-NEXT:    return %[[Y]]
func.func @softmax_keeps_a_shift_along_other_axes(%x: !m) -> !m {
  %largest = nn.reduce %x {axes = array<i64: 0>, combiner = #nn.function<max>} : (!m) -> !row
  %shifted = nn.map <sub(x0, x1)> %x, %largest : (!m, !row) -> !m
  %exp = nn.map <exp(x0)> %shifted : (!m) -> !m
  %sum = nn.reduce %exp {axes = array<i64: 1>, combiner = #nn.function<add>} : (!m) -> !column
  %y = nn.map <div(x0, x1)> %exp, %sum : (!m, !column) -> !m
  return %y : !m
}

// CHECK-LABEL: func @near_misses_of_softmax
// CHECK-NOT:     nn.softmax
// CHECK:         return
func.func @near_misses_of_softmax(%x: !m, %y: !m) -> (!m, !m, !m) {
  %exp = nn.map <exp(x0)> %x : (!m) -> !m
  %mean = nn.reduce %exp {axes = array<i64: 1>, combiner = #nn.function<add>, average}
      : (!m) -> !column
  %mean_for_sum = nn.map <div(x0, x1)> %exp, %mean : (!m, !column) -> !m
  %sum = nn.reduce %exp {axes = array<i64: 1>, combiner = #nn.function<add>} : (!m) -> !column
  %inverted = nn.map <div(x0, x1)> %sum, %exp : (!column, !m) -> !m
  %other = nn.map <exp(x0)> %y : (!m) -> !m
  %other_input = nn.map <div(x0, x1)> %other, %sum : (!m, !column) -> !m
  return %mean_for_sum, %inverted, %other_input : !m, !m, !m
}
