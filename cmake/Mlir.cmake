find_package(MLIR 21.1 CONFIG REQUIRED)

# Of LLVM, we need only the support library. The whole shared one would add 200 MB to every package.
foreach(library ${MLIR_EXPORTED_TARGETS})
  get_target_property(needs ${library} INTERFACE_LINK_LIBRARIES)
  if(needs)
    list(TRANSFORM needs REPLACE "^(\\$<LINK_ONLY:)?LLVM>?$" LLVMSupport)
    set_target_properties(${library} PROPERTIES INTERFACE_LINK_LIBRARIES "${needs}")
  endif()
endforeach()

# What code on MLIR compiles with. It only walks small graphs, so build time matters more than its
# speed: the heavy loops are in the runtime and in the memory searches.
add_library(nncc_mlir INTERFACE)
target_include_directories(nncc_mlir INTERFACE ${PROJECT_SOURCE_DIR})
target_include_directories(nncc_mlir SYSTEM INTERFACE
  ${MLIR_INCLUDE_DIRS} ${LLVM_INCLUDE_DIRS} ${PROJECT_BINARY_DIR}/generated)
target_compile_options(nncc_mlir INTERFACE $<$<CONFIG:Release>:-Og>)

option(NNCC_UNITY_BUILD "Compile the compiler's files in batches" ON)

# Every generated header, which the linter needs too.
add_custom_target(nncc-generated)
add_dependencies(nncc-generated nncc_schema)

# nncc_tablegen(INPUT OUTPUT ACTION [OUTPUT ACTION]...)
function(nncc_tablegen input)
  file(RELATIVE_PATH folder ${PROJECT_SOURCE_DIR} ${CMAKE_CURRENT_SOURCE_DIR})
  file(GLOB_RECURSE records *.td)
  while(ARGN)
    list(POP_FRONT ARGN output action)
    set(output ${PROJECT_BINARY_DIR}/generated/${folder}/${output})
    add_custom_command(OUTPUT ${output} DEPENDS ${records}
      COMMAND mlir-tblgen ${action} --write-if-changed -o ${output} -I ${PROJECT_SOURCE_DIR}
              "-I$<JOIN:${MLIR_INCLUDE_DIRS},;-I>" ${CMAKE_CURRENT_SOURCE_DIR}/${input}
      COMMAND_EXPAND_LISTS)
    list(APPEND outputs ${output})
  endwhile()
  string(MAKE_C_IDENTIFIER ${folder}/${input} name)
  add_custom_target(${name} DEPENDS ${outputs})
  add_dependencies(nncc-generated ${name})
endfunction()

# nncc_mlir_library(NAME DEPENDENCY...): the sources in this folder and in those directly below it
# that are no library of their own.
function(nncc_mlir_library name)
  file(GLOB sources CONFIGURE_DEPENDS *.cpp */*.cpp)
  get_directory_property(other_libraries SUBDIRECTORIES)
  foreach(folder ${other_libraries})
    file(GLOB theirs ${folder}/*.cpp)
    list(REMOVE_ITEM sources ${theirs})
  endforeach()
  add_library(${name} STATIC ${sources})
  target_link_libraries(${name} PUBLIC nncc_mlir ${ARGN})
  target_precompile_headers(${name} PRIVATE ${PROJECT_SOURCE_DIR}/dialects/Precompiled.h)
  # Most of a file's time goes into MLIR's templates, which a batch instantiates once. So names that
  # are local to a file must not clash with another's in its library and namespace.
  set_target_properties(${name} PROPERTIES UNITY_BUILD ${NNCC_UNITY_BUILD} UNITY_BUILD_BATCH_SIZE 14)
  add_dependencies(${name} nncc-generated)
endfunction()
