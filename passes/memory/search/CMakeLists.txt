add_library(nncc_memory_search STATIC
  Checker.cpp
  ExactPacking.cpp
  GreedyPacking.cpp
  OrderBeam.cpp
  Ordering.cpp
  Packing.cpp
  Skyline.cpp
  StepGraph.cpp
  Timeline.cpp
)
target_link_libraries(nncc_memory_search PUBLIC nncc_core)
