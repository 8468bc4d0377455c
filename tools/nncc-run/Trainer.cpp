#include "tools/nncc-run/Trainer.h"

namespace nncc {

Trainer::Trainer(Session &session, const TrainingEntries &entries)
    : outputs(session.bindOutputs(entries.forward)), session(session), entries(entries) {
  for (size_t i = 0; i < outputs.size(); ++i)
    if (outputs[i].name == "loss" && outputs[i].array.elements() == 1)
      lossOutput = i;
  std::ranges::move(session.bindOutputs(entries.backward), std::back_inserter(outputs));
}

double Trainer::addGradients(const io::Batch &batch) {
  for (size_t entry : {entries.forward, entries.backward}) {
    session.bindInputs(entry, batch);
    session.instance.record(entry);
    session.instance.run(entry);
  }
  return lossOutput ? outputs[*lossOutput].array.values<double>()[0] : 0;
}

void Trainer::update(float learningRate, float gradientScale) {
  if (!entries.update)
    return;
  updateInputs.clear();
  for (float value : {learningRate, gradientScale})
    updateInputs.push_back(Array::of(ElementType::F32, {}, std::vector{value}));
  session.bindInputs(*entries.update, updateInputs);
  session.instance.record(*entries.update);
  session.instance.run(*entries.update);
}

NamedArrays Trainer::gradients() const {
  return session.variables(
      [](const Variable &variable) { return variable.role == schema::Role::Gradient; });
}

void Trainer::requireSoundWeights() const {
  auto isLearned = [](const Variable &variable) {
    return variable.isMutable() && variable.isWeightOrStatistic() &&
           variable.type == ElementType::F32;
  };
  for (const auto &[name, array] : session.variables(isLearned)) {
    std::span values(static_cast<const float *>(array.data), array.elements());
    require(std::ranges::none_of(values, [](float value) { return std::isnan(value); }),
            "'{}' has become NaN, so nothing was saved; try a lower --learning-rate", name);
  }
}

} // namespace nncc
