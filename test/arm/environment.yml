# The Python that runs under emulation. It is installed for linux-aarch64.
channels: [conda-forge]
dependencies:
  - python=3.13
  - numpy=2.4.2
