#pragma once

#include "tools/nncc-run/Session.h"

namespace nncc {

/// Runs an entry point, and saves each step's first result in a .npz file as "NUMBER:NODES", in
/// the order in which they ran. A step in bands or portions has one for each piece.
void runAndTrace(Session &session, size_t entry, const std::string &path);

} // namespace nncc
