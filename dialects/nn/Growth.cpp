#include "dialects/nn/Growth.h"

#include "mlir/IR/Builders.h"

namespace nncc::nn {

std::optional<Growth> Growth::of(Operation *function) {
  auto fields = function->getAttrOfType<mlir::DictionaryAttr>(NNDialect::growthAttribute);
  if (!fields)
    return std::nullopt;
  auto lengths = fields.getAs<SizesAttr>("lengths");
  require(lengths && lengths.getValue().size() == 2 && lengths.getValue()[0].asSymbol(),
          "the state's growth is malformed");
  Growth growth{
      *lengths.getValue()[0].asSymbol(), {}, lengths.getValue()[1], fields.contains("appends")};
  auto name = fields.getAs<mlir::StringAttr>("tokens");
  if (auto most = fields.getAs<mlir::IntegerAttr>("slice"); most && name)
    growth.fresh = {name.str(), 1, most.getInt()};
  return growth;
}

void Growth::attachTo(Operation *function) const {
  mlir::Builder attributes(function);
  SmallVector<mlir::NamedAttribute> fields = {
      {"lengths", SizesAttr::get(function->getContext(), {Size::of(held), next})}};
  if (appends)
    fields.emplace_back("appends", attributes.getUnitAttr());
  if (fresh)
    fields.append({{"tokens", attributes.getStringAttr(fresh->name)},
                   {"slice", attributes.getI64IntegerAttr(fresh->most)}});
  function->setAttr(NNDialect::growthAttribute, attributes.getDictionaryAttr(fields));
}

} // namespace nncc::nn
