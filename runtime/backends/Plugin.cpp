#include "runtime/backends/Plugin.h"

#include <climits>
#include <cstdlib>
#include <dlfcn.h>
#include <string>
#include <unistd.h>

namespace nncc {

static std::string findLibrary(const char *file) {
  Dl_info own{};
  dladdr(reinterpret_cast<void *>(&findLibrary), &own);
  for (const char *neighbour : {own.dli_fname, "/proc/self/exe"}) {
    char resolved[PATH_MAX];
    if (!neighbour || !realpath(neighbour, resolved))
      continue;
    std::string folder = resolved;
    folder.erase(folder.rfind('/'));
    for (const char *way : {"/", "/../lib/"})
      if (std::string path = folder + way + file; access(path.c_str(), F_OK) == 0)
        return path;
  }
  return file;
}

void *loadPlugin(const char *file, const char *variable, const char *entry) {
  const char *given = secure_getenv(variable);
  // It stays loaded, since neither CUDA nor OpenMP survives being unloaded.
  void *library = dlopen(given ? given : findLibrary(file).c_str(), RTLD_NOW | RTLD_LOCAL);
  return library ? dlsym(library, entry) : nullptr;
}

} // namespace nncc
