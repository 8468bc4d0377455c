#pragma once

#include "compiler/io/OutputFile.h"
#include "runtime/core/Array.h"

namespace nncc::io::mxnet {

/// What a .params file begins with.
inline constexpr std::string_view listMagic("\x12\x01\0\0\0\0\0\0", 8);
/// What each of its arrays begins with, by version.
inline constexpr uint32_t magicV1 = 0xF993FAC8, magicV2 = 0xF993FAC9, magicV3 = 0xF993FACA;

/// MXNet's numbering of element types.
inline constexpr StoredType typesByFlag[] = {
    {StoredType::Float, 4},    {StoredType::Float, 8},    {StoredType::Float, 2},
    {StoredType::Unsigned, 1}, {StoredType::Signed, 4},   {StoredType::Signed, 1},
    {StoredType::Signed, 8},   {StoredType::Bool, 1},     {StoredType::Signed, 2},
    {StoredType::Unsigned, 2}, {StoredType::Unsigned, 4}, {StoredType::Unsigned, 8},
    {StoredType::BFloat, 2}};

/// Writes what `mxnet.nd.load` reads. That has no scalars, so they get one axis.
void writeParams(OutputFile &file, std::span<const NamedArray> arrays);

} // namespace nncc::io::mxnet
