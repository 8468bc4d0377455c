add_library(nncc_bands STATIC Grouping.cpp Streaming.cpp)
target_link_libraries(nncc_bands PUBLIC nncc_schedule nncc_memory_search)
target_compile_options(nncc_bands PRIVATE -ffp-contract=off)
