add_library(nncc_memory_search STATIC
  Checker.cpp
  GreedyPacking.cpp
  OrderBeam.cpp
  Ordering.cpp
  Packing.cpp
  StepGraph.cpp
  Timeline.cpp
)
target_link_libraries(nncc_memory_search PUBLIC nncc_core)
