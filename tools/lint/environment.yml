# The C++ linters. From version 22 clang-tidy skips system headers, which makes it several times
# faster on MLIR's. It cannot share an environment with LLVM 21.
channels: [conda-forge]
dependencies:
  - clang-tools=22.1.0
  - clang=22.1.0
  - compiler-rt=22.1.0
