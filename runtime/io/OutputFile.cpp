#include "runtime/io/OutputFile.h"

#include "runtime/core/Error.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <unistd.h>
#include <utility>

namespace nncc::io {

static std::string pathOf(int descriptor) { return text("/proc/self/fd/{}", descriptor); }

OutputFile::OutputFile(std::string destination) : path(std::move(destination)) {
  std::error_code ignored;
  auto status = std::filesystem::status(path, ignored);
  if (path == "-" || path == "/dev/stdout") {
    descriptor = dup(STDOUT_FILENO);
  } else if (exists(status) && !is_regular_file(status)) {
    descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else {
    if (exists(status))
      path = std::filesystem::canonical(path);
    temporaryPath = text("{}.{}.tmp", path, getpid());
    // Where it can, the file has no name until it is whole, so that a killed writer leaves nothing.
    auto folder = std::filesystem::absolute(path, ignored).parent_path();
    descriptor = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, 0666);
    isNameless = descriptor >= 0 && access(pathOf(descriptor).c_str(), F_OK) == 0;
    if (!isNameless) {
      close(descriptor);
      descriptor = open(temporaryPath.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, 0666);
    }
  }
  if (descriptor < 0)
    failWithErrno();
}

OutputFile::~OutputFile() {
  if (descriptor >= 0)
    close(descriptor);
  if (!temporaryPath.empty())
    unlink(temporaryPath.c_str());
}

void OutputFile::write(std::span<const std::byte> bytes) {
  written += bytes.size();
  while (!bytes.empty()) {
    ssize_t count = ::write(descriptor, bytes.data(), bytes.size());
    if (count >= 0)
      bytes = bytes.subspan(count);
    else if (errno != EINTR)
      failWithErrno();
  }
}

void OutputFile::commit() {
  if (isNameless) {
    unlink(temporaryPath.c_str());
    if (linkat(AT_FDCWD, pathOf(descriptor).c_str(), AT_FDCWD, temporaryPath.c_str(),
               AT_SYMLINK_FOLLOW) != 0)
      failWithErrno();
  }
  if (close(std::exchange(descriptor, -1)) != 0)
    failWithErrno();
  if (!temporaryPath.empty() && rename(temporaryPath.c_str(), path.c_str()) != 0)
    failWithErrno();
  temporaryPath.clear();
}

void OutputFile::failWithErrno() const { fail("cannot write '{}': {}", path, strerror(errno)); }

void requireWritable(const std::string &path) {
  // Opening a pipe and closing it again would end it.
  if (std::error_code ignored; !std::filesystem::is_other(path, ignored))
    OutputFile neverCommitted(path);
}

void requireDistinct(const std::string &source, const std::string &output) {
  if (std::error_code ignored; std::filesystem::equivalent(source, output, ignored))
    throw UsageError(
        text("writing '{}' would overwrite '{}'; choose another name", output, source));
}

} // namespace nncc::io
