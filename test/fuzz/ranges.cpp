// A calibration table.

#include "compiler/calibration/RangeTable.h"
#include "test/fuzz/Fuzzer.h"

void nncc::fuzz(Bytes input) { readRangeTable(asFile(input)); }
