add_subdirectory(memory/search)
add_subdirectory(tile/bands)

nncc_tablegen(Passes.td Passes.h.inc -gen-pass-decls)
nncc_mlir_library(nncc_passes nncc_bands nncc_dialects MLIRPass MLIRTransformUtils)
