cmake_minimum_required(VERSION 3.19)
project(classify C)

find_package(nncc REQUIRED)
set(RUNTIME nncc::runtime CACHE STRING "nncc::runtime or nncc::runtime_static")

add_executable(classify classify.c)
target_link_libraries(classify PRIVATE ${RUNTIME})
nncc_add_plan(digits MODEL ../digits/model.json OPTIONS --threads 1 LINK_INTO classify)
