// What nearly all passes and importers include. Parsing it once halves clang-tidy's time.

#include "dialects/nn/Builder.h"
#include "passes/Passes.h"
