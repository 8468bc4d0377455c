add_library(nncc_memory_search STATIC
  Checker.cpp
  ExactPacking.cpp
  GreedyPacking.cpp
  Moves.cpp
  OrderBeam.cpp
  Ordering.cpp
  Packing.cpp
  Profile.cpp
  Rematerialization.cpp
  Sequence.cpp
  SequenceEditor.cpp
  Skyline.cpp
  StepGraph.cpp
  Tidying.cpp
  Timeline.cpp
)
target_link_libraries(nncc_memory_search PUBLIC nncc_core)
# A fused multiply-add rounds differently, and the searches must decide alike on every machine.
target_compile_options(nncc_memory_search PRIVATE -ffp-contract=off)
