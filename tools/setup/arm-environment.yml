# What building the runtime for 64-bit Arm, and running it here, needs besides environment.yml.
channels: [conda-forge]
dependencies:
  - gxx_impl_linux-aarch64=14.3.0
  - sysroot_linux-aarch64=2.28
  - qemu-execve-aarch64=10.2.2
