find_package(CLI11 CONFIG REQUIRED)
find_package(nlohmann_json CONFIG REQUIRED)

add_library(nncc_tool_support STATIC common/ImageFlags.cpp common/Report.cpp common/Training.cpp)
target_compile_definitions(nncc_tool_support PUBLIC NNCC_VERSION="${PROJECT_VERSION}")
target_link_libraries(nncc_tool_support
  PUBLIC nncc_io nncc_loader CLI11::CLI11 nlohmann_json::nlohmann_json)

file(GLOB run_sources CONFIGURE_DEPENDS nncc-run/*.cpp)
add_executable(nncc-run ${run_sources})
target_link_libraries(nncc-run PRIVATE nncc_tool_support)

foreach(kind html css js)
  file(READ nncc-inspect/page.${kind} page_${kind})
  set_property(DIRECTORY APPEND PROPERTY CMAKE_CONFIGURE_DEPENDS nncc-inspect/page.${kind})
endforeach()
string(CONFIGURE "${page_html}" page @ONLY)
file(CONFIGURE OUTPUT page.inc CONTENT "R\"page(@page@)page\"" @ONLY)
add_executable(nncc-inspect nncc-inspect/nncc-inspect.cpp nncc-inspect/Levers.cpp nncc-inspect/Page.cpp)
target_include_directories(nncc-inspect PRIVATE ${CMAKE_CURRENT_BINARY_DIR})
target_link_libraries(nncc-inspect PRIVATE nncc_tool_support)

add_executable(nncc nncc/nncc.cpp nncc/TrainingFlags.cpp nncc/Values.cpp)
target_link_libraries(nncc PRIVATE nncc_compiler nncc_tool_support)

# Each of their files would instantiate CLI11 or the JSON library again.
set_target_properties(nncc nncc-inspect nncc-run PROPERTIES UNITY_BUILD ${NNCC_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 14)

add_executable(nncc-opt nncc-opt/nncc-opt.cpp)
target_link_libraries(nncc-opt PRIVATE nncc_passes MLIROptLib MLIRTransforms)

add_subdirectory(nncc-pack)

configure_file(nncc-check.in ${CMAKE_RUNTIME_OUTPUT_DIRECTORY}/nncc-check @ONLY)

set(programs nncc nncc-inspect nncc-opt nncc-pack nncc-run)
add_custom_target(nncc-tools DEPENDS ${programs} nncc_runtime nncc_runtime_static)
foreach(plugin nncc_cuda nncc_onednn)
  if(TARGET ${plugin})
    add_dependencies(nncc-tools ${plugin})
  endif()
endforeach()
if(NNCC_BUNDLE_FROM)
  # The part of the C++ library that it uses is much smaller than the whole.
  target_link_options(nncc-run PRIVATE -static-libstdc++ LINKER:--exclude-libs,ALL)
endif()
nncc_install(programs nncc-run nncc-inspect)
nncc_install(compiler nncc nncc-opt nncc-pack)
