# Everything that building and testing nncc needs. `tools/dev` installs it.
channels: [conda-forge]
dependencies:
  - mlir=21.1.8
  - llvmdev=21.1.8
  - llvm-tools=21.1.8
  - lld=21.1.8
  - gxx_linux-64=14.4.0
  - onednn=3.13.4=omp*
  - flatbuffers=25.12.19
  - libprotobuf=7.35.1
  - onnx=1.22.0
  - libhwy=1.4.0
  - libzip=1.12.1
  - zlib=1.3.2
  - xxhash=0.8.3
  - cli11=2.7.2
  - nlohmann_json=3.12.0
  - gtest=1.18.0
  - lit=22.1.1
  - cmake=4.4.4
  - ninja=1.13.2
  - ccache=4.14
  - python=3.11
  - numpy=2.4.6
  - pytest=9.1.1
  - ruff=0.16.9
  - mypy=2.3.0
