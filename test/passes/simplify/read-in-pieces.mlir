// RUN: nncc-opt %s --nn-read-in-pieces | FileCheck %s

!half = tensor<256x8xf32>
!whole = tensor<256x16xf32>

// CHECK-LABEL: func @read_by_a_map
// CHECK-NEXT:    %[[Y:.+]] = nn.map <relu(x0)> %arg0, %arg1 {piece_axis = 1 : i64, pieces = 2 : i64}
// CHECK-NEXT:    return %[[Y]]
func.func @read_by_a_map(%a: !half, %b: !half) -> !whole {
  %c = nn.concat %a, %b {axis = 1} : (!half, !half) -> !whole
  %y = nn.map <relu(x0)> %c : (!whole) -> !whole
  return %y : !whole
}

// CHECK-LABEL: func @also_needed_whole
// CHECK-NEXT:    %[[C:.+]] = nn.concat
// CHECK-NEXT:    nn.map <relu(x0)> %[[C]] :
func.func @also_needed_whole(%a: !half, %b: !half) -> (!whole, !whole) {
  %c = nn.concat %a, %b {axis = 1} : (!half, !half) -> !whole
  %y = nn.map <relu(x0)> %c : (!whole) -> !whole
  return %y, %c : !whole, !whole
}
