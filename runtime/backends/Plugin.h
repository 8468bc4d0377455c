#pragma once

namespace nncc {

/// Loads one of nncc's optional libraries for good, and returns its function `entry`. Otherwise it
/// returns null, and `dlerror` has the reason. The environment's `variable` may name the file. If
/// not, it is looked for beside this code, in the `lib` next to that folder, and then as any other.
void *loadPlugin(const char *file, const char *variable, const char *entry);

} // namespace nncc
