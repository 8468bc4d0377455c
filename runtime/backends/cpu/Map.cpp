// Elementwise programs, copies and concatenations.

#include "runtime/kernels/Map.h"
#include "runtime/backends/cpu/Cpu.h"
#include "runtime/backends/cpu/Interpreter.h"

namespace nncc::cpu {

Selection selectCopy(const Layout &source, const Layout &destination) {
  if (source.isDense() && source.isArrangedLike(destination))
    return implement("simd:copy", [count = source.elements(),
                                   size = sizeOf(source.type)](const Buffers &buffers) {
      parallelFor(count, 1, [&](int64_t begin, int64_t end) {
        std::memmove(buffers.output<std::byte>() + begin * size,
                     buffers.input<std::byte>() + begin * size, (end - begin) * size);
      });
    });
  constexpr int64_t copyTileElements = 2048;
  Tiling tiling(destination, {destination, source}, copyTileElements);
  return implement("simd:copy", [tiling](const Buffers &buffers) {
    const TiledOperand &to = tiling.operands[0], &from = tiling.operands[1];
    visitType(to.grid.type, [&]<typename T>(T) {
      tiling.forEachTile([&] {
        return [&](const Index &at, Tile tile) {
          moveTile(buffers.output<T>() + to.grid.offsetOf(at), to.rowStride, to.columnStride,
                   buffers.input<T>() + from.grid.offsetOf(at), from.rowStride, from.columnStride,
                   tile);
        };
      });
    });
  });
}

Selection selectMap(const Call &call) {
  if (isCopy(call))
    return selectCopy(call.inputs[0], call.outputs[0]);
  if (!computesInFloat(call))
    return selectIntegerMap(call);
  return implement("simd:map", [passes = planPasses(call)](const Buffers &buffers) {
    for (const Pass &pass : passes)
      pass.tiling.forEachTile([&] { return Interpreter(pass, buffers); });
  });
}

Selection selectConversion(const Layout &source, const Layout &destination) {
  return selectMap(
      {"map", {source}, {destination}, {{"program", Program::of(Function::Identity).encode()}}});
}

Selection selectConcat(const Call &call) {
  size_t axis = call.axis();
  Layout place = call.outputs[0];
  std::vector<std::pair<int64_t, Selection>> pieces;
  int64_t byteOffset = 0;
  for (const Layout &input : call.inputs) {
    place.shape = input.shape;
    pieces.emplace_back(byteOffset, selectCopy(input, place));
    byteOffset += place.shape[axis] * place.strides[axis] * sizeOf(place.type);
  }
  return implement("simd:copy", [pieces = std::move(pieces)](const Buffers &buffers) {
    for (size_t i = 0; i < pieces.size(); ++i) {
      void *destination = buffers.output<std::byte>() + pieces[i].first;
      pieces[i].second->run({buffers.inputs.subspan(i, 1), {&destination, 1}});
    }
  });
}

} // namespace nncc::cpu
