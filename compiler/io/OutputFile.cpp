#include "compiler/io/OutputFile.h"

#include "runtime/core/Error.h"

#include <cerrno>
#include <cstring>
#include <fcntl.h>
#include <filesystem>
#include <optional>
#include <set>
#include <sys/stat.h>
#include <unistd.h>
#include <utility>

namespace nncc::io {

static std::string pathOf(int descriptor) { return text("/proc/self/fd/{}", descriptor); }

static bool isStandardOutput(const std::string &path) {
  struct stat named{}, standard{};
  // Anyone may write to /dev/null or a terminal.
  return path == "-" || path == "/dev/stdout" ||
         (stat(path.c_str(), &named) == 0 && fstat(STDOUT_FILENO, &standard) == 0 &&
          named.st_dev == standard.st_dev && named.st_ino == standard.st_ino &&
          !S_ISCHR(named.st_mode));
}

/// If `path` is standard output, gives its descriptor, and sends to standard error whatever the
/// program prints from now on.
static std::optional<int> takeStandardOutput(const std::string &path) {
  static std::set<std::string> spellings;
  if (!spellings.contains(path) && !isStandardOutput(path))
    return std::nullopt;
  spellings.insert(path);
  static const int taken = [] {
    int descriptor = dup(STDOUT_FILENO);
    dup2(STDERR_FILENO, STDOUT_FILENO);
    return descriptor;
  }();
  return taken;
}

OutputFile::OutputFile(std::string destination) : path(std::move(destination)) {
  struct stat earlier{};
  bool exists = stat(path.c_str(), &earlier) == 0;
  if (std::optional<int> standard = takeStandardOutput(path)) {
    descriptor = dup(*standard);
  } else if (exists && !S_ISREG(earlier.st_mode)) {
    descriptor = open(path.c_str(), O_WRONLY | O_CLOEXEC);
  } else if (exists) {
    path = std::filesystem::canonical(path);
    openTemporary(/*mode=*/0600);
    // The new file is no more public than the old. Another group must not get the old one's rights.
    bool keepsGroup = fchown(descriptor, earlier.st_uid, earlier.st_gid) == 0 ||
                      fchown(descriptor, -1, earlier.st_gid) == 0;
    fchmod(descriptor, earlier.st_mode & (keepsGroup ? 0777 : 0707));
  } else {
    openTemporary(/*mode=*/0666);
  }
  if (descriptor < 0)
    failWithErrno();
}

void OutputFile::openTemporary(unsigned mode) {
  temporaryPath = text("{}.{}.tmp", path, getpid());
  // Where it can, the file has no name until it is whole, so that a killed writer leaves nothing.
  std::error_code ignored;
  auto folder = std::filesystem::absolute(path, ignored).parent_path();
  descriptor = open(folder.c_str(), O_WRONLY | O_TMPFILE | O_CLOEXEC, mode);
  isNameless = descriptor >= 0 && access(pathOf(descriptor).c_str(), F_OK) == 0;
  if (!isNameless) {
    close(descriptor);
    descriptor = open(temporaryPath.c_str(), O_WRONLY | O_CREAT | O_TRUNC | O_CLOEXEC, mode);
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
  if (std::error_code ignored;
      !takeStandardOutput(path) && !std::filesystem::is_other(path, ignored))
    OutputFile neverCommitted(path);
}

void requireDistinct(const std::string &source, const std::string &output) {
  if (std::error_code ignored; std::filesystem::equivalent(source, output, ignored))
    throw UsageError(
        text("writing '{}' would overwrite '{}'; choose another name", output, source));
}

} // namespace nncc::io
