add_library(nncc_bands STATIC Geometry.cpp Grouping.cpp Schedule.cpp)
target_link_libraries(nncc_bands PUBLIC nncc_backends nncc_memory_search)
target_compile_options(nncc_bands PRIVATE -ffp-contract=off)
