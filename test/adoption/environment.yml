# What the tests in this folder need besides the build's own environment.
channels: [conda-forge]
dependencies:
  - python=3.11
  - pip
  - numpy=2.4.6
  - onnx=1.22.0
  - pytest=9.1.1
  - scikit-learn
  - mpi4py
  - mpich
  - pkg-config
  - selenium
  - firefox
  - geckodriver
  - gtk3
  - alsa-lib
  - fonts-conda-forge
