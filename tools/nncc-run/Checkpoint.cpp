#include "tools/nncc-run/Checkpoint.h"

#include "compiler/io/MxnetParams.h"

#include <set>
#include <utility>

namespace nncc {

static constexpr int64_t stateVersion = 1;
static constexpr const char *versionKey = "nncc:state_version", *epochsKey = "nncc:epochs",
                            *seedKey = "nncc:seed";

void seedDropout(Session &session, uint32_t seed) {
  // Each forward pass adds 1, so the sequences of two seeds do not meet.
  const uint64_t first = uint64_t{seed} << 32;
  for (size_t i = 0; i < session.plan.variables.size(); ++i)
    if (session.plan.variables[i].role == schema::Role::Seed)
      session.instance.writeVariable(i, std::as_bytes(std::span(&first, 1)));
}

void saveWeights(Session &session, const std::string &path) {
  NamedArrays arrays = session.variables(&Variable::isWeightOrStatistic);
  if (!path.ends_with(".params"))
    return io::writeNpz(session.createFile(path), arrays);
  for (auto &[name, array] : arrays) {
    schema::Role role = session.plan.variables[*session.plan.findVariable(name)].role;
    name.insert(0, role == schema::Role::Statistic ? "aux:" : "arg:");
  }
  io::mxnet::writeParams(session.createFile(path), arrays);
}

void saveState(Session &session, const History &history, const std::string &path) {
  NamedArrays arrays = session.variables(&Variable::isMutable);
  auto add = [&](const char *key, int64_t value) {
    arrays.push_back({key, Array::of(ElementType::I64, {}, std::vector{value})});
  };
  add(versionKey, stateVersion);
  add(epochsKey, history.epochs);
  add(seedKey, history.seed);
  io::writeNpz(session.createFile(path), arrays);
}

History resumeState(Session &session, const std::string &path) {
  io::NpzReader archive(path);
  std::vector<std::string> names = archive.names();
  std::set<std::string> unread(names.begin(), names.end());
  require(
      unread.contains(versionKey),
      "'{}' is not a saved state; write one with --save-state, or give weights to nncc --params",
      path);

  constexpr const char *remedy =
      "compile the same model with the same --optimizer, --momentum and --freeze";
  auto read = [&](const TensorInfo &wanted) {
    require(unread.erase(wanted.name) > 0, "'{}' does not suit the plan: it lacks '{}'; {}", path,
            wanted.name, remedy);
    Array array = archive.read(wanted.name);
    require(array.type == wanted.type && array.shape == wanted.shape,
            "'{}' does not suit the plan: its '{}' is {} {}, but the plan's is {} {}; {}", path,
            wanted.name, nameOf(array.type), formatShape(array.shape), nameOf(wanted.type),
            formatShape(wanted.shape), remedy);
    return array;
  };
  auto readCount = [&](const char *key) {
    int64_t count = read({key, ElementType::I64, {}}).values<int64_t>()[0];
    require(std::in_range<uint32_t>(count), "'{}' is damaged: its '{}' is {}", path, key, count);
    return static_cast<uint32_t>(count);
  };

  int64_t version = readCount(versionKey);
  require(version == stateVersion,
          "'{}' has format version {}, and this nncc-run reads version {}; upgrade nncc", path,
          version, stateVersion);
  History history{readCount(epochsKey), readCount(seedKey)};
  for (size_t i = 0; i < session.plan.variables.size(); ++i)
    if (const Variable &variable = session.plan.variables[i]; variable.isMutable())
      session.instance.writeVariable(i, read(variable).bytes());
  if (!unread.empty())
    fail("'{}' does not suit the plan: it has '{}', which the plan does not train; {}", path,
         *unread.begin(), remedy);
  return history;
}

} // namespace nncc
