add_subdirectory(memory/search)

nncc_tablegen(Passes.td Passes.h.inc -gen-pass-decls)
nncc_mlir_library(nncc_passes nncc_backends nncc_dialects nncc_memory_search MLIRPass MLIRTransformUtils)
