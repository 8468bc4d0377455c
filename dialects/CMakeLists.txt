nncc_tablegen(nn/Dialect.td
  nn/Dialect.h.inc -gen-dialect-decls      nn/Dialect.cpp.inc -gen-dialect-defs
  nn/Attributes.h.inc -gen-attrdef-decls   nn/Attributes.cpp.inc -gen-attrdef-defs
  nn/Interfaces.h.inc -gen-op-interface-decls nn/Interfaces.cpp.inc -gen-op-interface-defs)
nncc_tablegen(nn/Ops.td nn/Ops.h.inc -gen-op-decls nn/Ops.cpp.inc -gen-op-defs)
nncc_tablegen(plan/Ops.td
  plan/Dialect.h.inc -gen-dialect-decls    plan/Dialect.cpp.inc -gen-dialect-defs
  plan/Types.h.inc -gen-typedef-decls      plan/Types.cpp.inc -gen-typedef-defs
  plan/Ops.h.inc -gen-op-decls             plan/Ops.cpp.inc -gen-op-defs)

nncc_mlir_library(nncc_dialects nncc_kernels MLIRFuncDialect MLIRQuantDialect)
