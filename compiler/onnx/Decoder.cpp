#include "compiler/onnx/Decoder.h"

namespace nncc::onnx {

/// Keys and values of cross-attention, which stay the same and so are the caller's.
static bool isOfEncoder(StringRef name) {
  return (name.starts_with("present") || name.starts_with("past")) && name.contains(".encoder.");
}

Decoder::Decoder(const ::onnx::GraphProto &graph, const ImportOptions &options) : graph(graph) {
  for (const char *name : {"inputs_embeds", "decoder_input_ids", "input_ids"})
    if (findInput(name))
      decoding.tokens = name;
  for (const auto &output : graph.output())
    if (StringRef rest = output.name(); !isOfEncoder(rest) && rest.consume_front("present"))
      for (const char *past : {"past_key_values", "past"})
        if (const auto *input = findInput(past + rest.str()))
          decoding.feedbacks.push_back({output.name(), input->name()});
  require(!decoding.tokens.empty() && !decoding.feedbacks.empty(),
          "--context needs a decoder with the inputs 'input_ids' and 'past_key_values.*', and the "
          "outputs "
          "'present.*'; export it with its past, or name its state with --state");

  // With a past, those decoders are traced for one token, and may not mask later ones.
  const bool followsEncoder =
      llvm::any_of(graph.input(), [](const auto &input) { return isOfEncoder(input.name()); });
  const int64_t context = *options.state.context;
  const InputSizes::Input &tokens = *findInput(decoding.tokens);
  const auto &axes = tokens.type().tensor_type().shape().dim();
  require(axes.size() >= 2, "--context needs '{}' to have an axis of samples and one of tokens",
          decoding.tokens);
  Symbol fresh{symbolAt(tokens, 1), 1,
               followsEncoder || axes[1].dim_value() == 1 ? 1
                                                          : std::min(options.state.slice, context)};
  if (auto given = options.dimensions.find(fresh.name); given != options.dimensions.end()) {
    const auto *range = std::get_if<SizeRange>(&given->second);
    require(range && range->least == 1 && range->most <= context,
            "with --context, --dim {}=1..N says how many tokens are read at a time, up to {}",
            fresh.name, context);
    fresh.most = range->most;
  }
  decoding.growth = {{"past_tokens", 0, context - 1}, fresh};
}

const InputSizes::Input *Decoder::findInput(StringRef name) const {
  auto found =
      llvm::find_if(graph.input(), [&](const auto &input) { return input.name() == name; });
  return found == graph.input().end() ? nullptr : &*found;
}

void Decoder::adjustOutputs(std::vector<std::string> &outputs) const {
  std::erase_if(outputs, isOfEncoder);
  for (const Feedback &feedback : decoding.feedbacks)
    if (!llvm::is_contained(outputs, feedback.output))
      outputs.push_back(feedback.output);
}

/// The GenAI builder leaves it open in the cache, but states the width of attention's result.
std::optional<int64_t> Decoder::headWidthOf(const std::string &cache) const {
  for (const auto &node : graph.node()) {
    if (node.op_type() != "GroupQueryAttention" || !llvm::is_contained(node.input(), cache) ||
        node.output().empty())
      continue;
    auto heads = llvm::find_if(node.attribute(),
                               [](const auto &each) { return each.name() == "num_heads"; });
    auto result = llvm::find_if(graph.value_info(),
                                [&](const auto &each) { return each.name() == node.output(0); });
    if (heads == node.attribute().end() || result == graph.value_info().end())
      continue;
    if (const auto &axes = result->type().tensor_type().shape().dim();
        axes.size() == 3 && axes[2].dim_value() > 0 && heads->i() > 0)
      return axes[2].dim_value() / heads->i();
  }
  return std::nullopt;
}

void Decoder::settleSizes(InputSizes &sizes, SizeReader &reader) const {
  const nn::Growth &growth = decoding.growth;
  reader.declare(growth.held);
  const InputSizes::Input &tokens = *findInput(decoding.tokens);
  sizes.settle(tokens, 0, 1);
  sizes.settle(tokens, 1, reader.declare(*growth.fresh));
  for (const Feedback &feedback : decoding.feedbacks) {
    const InputSizes::Input &cache = *findInput(feedback.input);
    const int rank = cache.type().tensor_type().shape().dim_size();
    if (rank < 3)
      continue;
    sizes.settle(cache, 0, 1);
    sizes.settle(cache, rank - 2, growth.past());
    if (const std::optional<int64_t> width = headWidthOf(feedback.input))
      sizes.settle(cache, rank - 1, *width);
  }
}

Value Decoder::derive(nn::Builder &b, const std::string &input, ElementType type) const {
  const Size past = decoding.growth.past(), fresh = Size::of(*decoding.growth.fresh);
  if (input == "attention_mask")
    return b.full({1, past + fresh}, 1, type);
  if (input == "use_cache_branch")
    return b.constant(Array::of<double>(type, {1}, {1}));
  if (input != "position_ids" && input != "cache_position")
    return nullptr;
  // A model for images too has several rows of positions, which differ only within an image.
  Sizes shape;
  for (const auto &axis : findInput(input)->type().tensor_type().shape().dim())
    shape.push_back(std::max<int64_t>(axis.dim_value(), 1));
  require(!shape.empty(), "it has no axes");
  shape.back() = fresh;
  return b.broadcast(b.cast(b.iota(fresh, past), type), shape);
}

} // namespace nncc::onnx
