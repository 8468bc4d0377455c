# libFuzzer comes with Clang, which cannot share an environment with another version of LLVM.
channels: [conda-forge]
dependencies:
  - clangxx=22.1.0
  - compiler-rt=22.1.0
  - llvm-openmp=22.1.0
  - llvm-tools=22.1.0
