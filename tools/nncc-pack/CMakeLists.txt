add_executable(nncc-pack nncc-pack.cpp ProblemFile.cpp)
target_link_libraries(nncc-pack PRIVATE nncc_memory_search nncc_io CLI11::CLI11)
target_compile_definitions(nncc-pack PRIVATE NNCC_VERSION="${PROJECT_VERSION}")
