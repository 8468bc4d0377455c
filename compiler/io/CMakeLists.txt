# The files that the compiler and the tools read and write. It sees no LLVM.
find_package(miniz CONFIG REQUIRED)
find_package(ZLIB REQUIRED)
find_package(PNG REQUIRED)
find_package(libjpeg-turbo CONFIG REQUIRED)
find_library(EXIF_LIBRARY exif REQUIRED)
find_package(Threads REQUIRED)
find_path(UTFCPP_INCLUDE_DIR utf8.h REQUIRED)

file(GLOB io_sources CONFIGURE_DEPENDS *.cpp)
add_library(nncc_io STATIC ${io_sources})
target_link_libraries(nncc_io PUBLIC nncc_core
  PRIVATE miniz::miniz ZLIB::ZLIB PNG::PNG libjpeg-turbo::turbojpeg ${EXIF_LIBRARY} Threads::Threads)
target_include_directories(nncc_io SYSTEM PRIVATE ${UTFCPP_INCLUDE_DIR})
target_compile_definitions(nncc_io PRIVATE MINIZ_NO_ZLIB_COMPATIBLE_NAMES)
