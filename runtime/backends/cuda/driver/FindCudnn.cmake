# PyTorch's wheel has no unversioned name for the library.
find_path(CUDNN_INCLUDE_DIR cudnn.h HINTS ${CUDNN_ROOT}/include ${CUDAToolkit_INCLUDE_DIRS}
          PATHS /usr/include/x86_64-linux-gnu)
find_library(CUDNN_LIBRARY NAMES libcudnn.so.9 HINTS ${CUDNN_ROOT}/lib ${CUDAToolkit_LIBRARY_DIR}
             PATHS /usr/lib/x86_64-linux-gnu)
