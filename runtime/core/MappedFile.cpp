#include "runtime/core/MappedFile.h"

#include "runtime/core/Error.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <sys/mman.h>
#include <sys/stat.h>
#include <unistd.h>

namespace nncc {

MappedFile::MappedFile(const std::string &path) {
  int descriptor = open(path.c_str(), O_RDONLY | O_CLOEXEC | O_NONBLOCK);
  if (descriptor < 0)
    fail("cannot read '{}': {}", path, strerror(errno));
  struct stat status{};
  bool isFile = fstat(descriptor, &status) == 0 && S_ISREG(status.st_mode);
  size = isFile ? status.st_size : 0;
  if (size > 0)
    data = mmap(nullptr, size, PROT_READ, MAP_PRIVATE, descriptor, 0);
  int mapError = errno;
  close(descriptor);
  require(isFile, "cannot read '{}': it is not a regular file", path);
  if (data == MAP_FAILED)
    fail("cannot map '{}': {}", path, strerror(mapError));
  if (std::string_view(static_cast<char *>(data), size).starts_with("version https://git-lfs.")) {
    munmap(data, size);
    fail("'{}' is only a Git LFS pointer; fetch the file itself with 'git lfs pull'", path);
  }
}

MappedFile::~MappedFile() {
  if (data)
    munmap(data, size);
}

std::shared_ptr<const void> MappedFile::hold(std::shared_ptr<MappedFile> file,
                                             std::span<const std::byte> part) {
  return {part.data(), [file = std::move(file), part](const void *) {
            // Rounding outwards is safe: an evicted page is read in again when it is needed.
            size_t intoPage = reinterpret_cast<uintptr_t>(part.data()) % sysconf(_SC_PAGESIZE);
            if (!part.empty())
              madvise(const_cast<std::byte *>(part.data()) - intoPage, intoPage + part.size(),
                      MADV_DONTNEED);
          }};
}

} // namespace nncc
