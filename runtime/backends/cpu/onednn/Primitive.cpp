#include "runtime/backends/cpu/onednn/Primitive.h"

#include <array>
#include <omp.h>

namespace nncc::cpu::onednn {

using dnnl::memory;

OneThreadScope::OneThreadScope() : savedThreads(omp_get_max_threads()) { omp_set_num_threads(1); }

OneThreadScope::~OneThreadScope() { omp_set_num_threads(savedThreads); }

const dnnl::engine &engine() {
  static const dnnl::engine cpu(dnnl::engine::kind::cpu, 0);
  return cpu;
}

memory::data_type toOneDnn(ElementType type) {
  switch (type) {
  case ElementType::F32:
    return memory::data_type::f32;
  case ElementType::I8:
    return memory::data_type::s8;
  case ElementType::U8:
    return memory::data_type::u8;
  default:
    return memory::data_type::undef;
  }
}

std::optional<Packing> toPacking(const memory::desc &descriptor) {
  if (descriptor.get_format_kind() != memory::format_kind::blocked)
    return std::nullopt;
  Packing packing{descriptor.get_dims(), descriptor.get_strides(), descriptor.get_inner_idxs(),
                  descriptor.get_inner_blks()};
  // A stride that is never taken says nothing, and must not make equal arrangements differ.
  Shape outer = descriptor.get_padded_dims();
  for (size_t block = 0; block < packing.blockAxes.size(); ++block)
    outer[packing.blockAxes[block]] /= packing.blockSizes[block];
  for (size_t axis = 0; axis < outer.size(); ++axis)
    if (outer[axis] == 1)
      packing.strides[axis] = 0;
  if (packing.storedElements() * memory::data_type_size(descriptor.get_data_type()) !=
      descriptor.get_size())
    return std::nullopt;
  return packing;
}

std::vector<memory::desc> toOneDnn(ElementType type, const Packing &packing) {
  std::vector<memory::desc> found;
  // The only checked way to make a blocked descriptor is from a tag.
  for (int tag = dnnl_a; tag < dnnl_format_tag_last; ++tag) {
    memory::desc candidate(packing.shape, toOneDnn(type), static_cast<memory::format_tag>(tag),
                           /*allow_empty=*/true);
    if (candidate && toPacking(candidate) == packing && std::ranges::count(found, candidate) == 0)
      found.push_back(candidate);
  }
  return found;
}

dnnl::primitive_attr callerScratchAttributes() {
  dnnl::primitive_attr attributes;
  attributes.set_scratchpad_mode(dnnl::scratchpad_mode::user);
  attributes.set_fpmath_mode(dnnl::fpmath_mode::strict);
  return attributes;
}

bool advanceToJit(dnnl::primitive_desc &descriptor) {
  for (bool exists = static_cast<bool>(descriptor); exists; exists = descriptor.next_impl()) {
    std::string_view name = descriptor.impl_info_str();
    bool isGemm = name.starts_with("gemm") || name.find(":gemm") != std::string_view::npos;
    if (!isGemm && name.find("ref") == std::string_view::npos)
      return true;
  }
  return false;
}

bool addsPairsIn16Bits(const dnnl::primitive_desc &descriptor) {
  std::string_view name = descriptor.impl_info_str(), isa = name.substr(name.rfind(':') + 1);
  return isa == "sse41" || isa == "avx" || isa == "avx2" || isa == "avx512_core";
}

Primitive::Primitive(dnnl::primitive_desc chosen) : descriptor(std::move(chosen)) {
  name = descriptor.impl_info_str();
  usesOneDnn = true;
  scratchBytes = descriptor.scratchpad_desc().get_size();
}

void Primitive::prepare() {
  OneThreadScope oneThread;
  primitive = dnnl::primitive(descriptor);
}

void Primitive::submit(std::initializer_list<std::pair<int, const void *>> arguments) const {
  thread_local const dnnl::stream stream(engine());
  OneThreadScope oneThread;
  constexpr size_t maxArguments = 12;
  std::array<memory, maxArguments> owners;
  std::array<dnnl_exec_arg_t, maxArguments> bound;
  size_t count = 0;
  for (auto [argument, address] : arguments) {
    const_dnnl_memory_desc_t layout =
        argument & (DNNL_ARG_ATTR_SCALES | DNNL_ARG_ATTR_ZERO_POINTS)
            ? attributeLayout.get()
            : dnnl_primitive_desc_query_md(descriptor.get(), dnnl_query_exec_arg_md, argument);
    if (!address || dnnl_memory_desc_get_size(layout) == 0)
      continue;
    dnnl_memory_t handle = nullptr;
    dnnl::error::wrap_c_api(
        dnnl_memory_create(&handle, layout, engine().get(), const_cast<void *>(address)),
        "could not bind an operand");
    owners.at(count).reset(handle);
    bound[count++] = {argument, handle};
  }
  dnnl::error::wrap_c_api(
      dnnl_primitive_execute(primitive.get(), stream.get(), count, bound.data()),
      "could not execute a primitive");
}

} // namespace nncc::cpu::onednn
