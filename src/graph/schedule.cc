#include "graph/schedule.h"

#include <algorithm>
#include <functional>
#include <set>

#include "graph/tiling.h"
#include "support/integers.h"

namespace opsweep::graph {
namespace {

// It keeps the search for a tile short, and bounds what is computed twice.
constexpr std::size_t kMostMembers = 96;
// A larger node that several stages need is computed by each of them.
constexpr double kMostSharedBytes = 1 << 27;

bool is_free(const Node& node) {
  return is_leaf(node.primitive) || node.primitive == Primitive::view;
}

// Works back from the outputs, so that all users of a node have their stages before it does.
class Scheduler {
 public:
  Scheduler(const Model& model, Detail detail)
      : model_(model),
        graph_(model.graph),
        schedule_{detail},
        users_(graph_.size()),
        is_stored_(graph_.size()) {
    for (std::size_t i = 0; i < graph_.outputs.size(); ++i) {
      const NodeId root = graph_.outputs[i];
      if (element_count(graph_[root].shape) == 0) continue;
      users_[root].push_back(user_of_output(i));
      pending_.emplace(root, user_of_output(i));
    }
    for (NodeId id = graph_.size() - 1; id >= 0; --id) {
      const std::vector<NodeId> users = is_free(graph_[id]) ? users_[id] : std::vector{id};
      for (const NodeId operand : graph_[id].operands) {
        users_[operand].insert(users_[operand].end(), users.begin(), users.end());
      }
    }
  }

  Schedule make() && {
    while (!pending_.empty()) {
      const auto [root, user] = pending_.extract(pending_.begin()).value();
      Stage stage{.root = root, .space = iteration_shape(graph_, graph_[root])};
      if (user != root) stage.output = user - graph_.size();
      if (stage.output || element_count(stage.space) == 0) stage.space = graph_[root].shape;
      for (gather_members(stage); const auto cut = choose_tile(model_, schedule_.detail, stage);
           gather_members(stage)) {
        is_stored_[*cut] = true;
      }
      for (const NodeId stored : reads_of(stage)) {
        if (element_count(graph_[stored].shape) > 0) pending_.emplace(stored, stored);
      }
      schedule_.stages.push_back(std::move(stage));
    }
    add_totals();
    return std::move(schedule_);
  }

 private:
  [[nodiscard]] NodeId user_of_output(std::size_t index) const {
    return graph_.size() + static_cast<NodeId>(index);
  }

  [[nodiscard]] double bytes_of(NodeId id) const {
    const int planes = planes_of(model_.roundings[id], schedule_.detail);
    return static_cast<double>(element_count(graph_[id].shape)) * planes * sizeof(double);
  }

  [[nodiscard]] bool is_read_whole(NodeId id) const {
    return is_stored_[id] || graph_[id].primitive == Primitive::input;
  }

  void gather_members(Stage& stage) {
    std::set<NodeId> inside;
    std::set<NodeId, std::greater<>> candidates{stage.root};
    const auto is_inside = [&](NodeId user) {
      return inside.contains(user) || (stage.output && user == user_of_output(*stage.output));
    };
    while (!candidates.empty()) {
      const NodeId id = candidates.extract(candidates.begin()).value();
      if (id != stage.root || stage.output) {
        const bool is_shared =
            bytes_of(id) <= kMostSharedBytes && !std::ranges::all_of(users_[id], is_inside);
        if (!is_free(graph_[id]) && (is_shared || inside.size() >= kMostMembers))
          is_stored_[id] = true;
        if (is_read_whole(id)) continue;
      }
      inside.insert(id);
      candidates.insert(graph_[id].operands.begin(), graph_[id].operands.end());
    }
    stage.members.assign(inside.begin(), inside.end());
    stage.operands.clear();
    for (const NodeId id : stage.members) {
      std::vector<int>& places = stage.operands.emplace_back();
      for (const NodeId operand : graph_[id].operands) {
        const auto place = std::ranges::lower_bound(stage.members, operand) - stage.members.begin();
        places.push_back(inside.contains(operand) ? static_cast<int>(place) : Stage::kStored);
      }
    }
  }

  [[nodiscard]] std::set<NodeId> reads_of(const Stage& stage) const {
    std::set<NodeId> reads;
    if (stage.members.empty()) reads.insert(stage.root);
    for (std::size_t i = 0; i < stage.members.size(); ++i) {
      for (std::size_t k = 0; k < stage.operands[i].size(); ++k) {
        if (stage.operands[i][k] == Stage::kStored)
          reads.insert(graph_[stage.members[i]].operands[k]);
      }
    }
    std::erase_if(reads, [&](NodeId id) { return !is_stored_[id]; });
    return reads;
  }

  void add_totals() {
    std::set<NodeId> seen;
    for (Stage& stage : schedule_.stages) {
      for (const NodeId id : reads_of(stage)) {
        if (seen.insert(id).second) stage.last_reads.push_back(id);
      }
    }
    std::ranges::reverse(schedule_.stages);
    double bytes = 0;
    for (const Stage& stage : schedule_.stages) {
      schedule_.work += stage.work;
      if (!stage.output) {
        schedule_.stored_work += stage.work;
        bytes += bytes_of(stage.root);
      }
      schedule_.peak_stored_bytes = std::max(schedule_.peak_stored_bytes, bytes);
      schedule_.peak_bytes_per_thread =
          std::max(schedule_.peak_bytes_per_thread, stage.bytes_per_thread);
      for (const NodeId id : stage.last_reads) bytes -= bytes_of(id);
    }
  }

  const Model& model_;
  const Graph& graph_;
  Schedule schedule_;
  // Those that are not views, and the outputs, which are numbered after the nodes.
  std::vector<std::vector<NodeId>> users_;
  std::vector<bool> is_stored_;
  // Roots, each with itself if it is stored, or else with its output.
  std::set<std::pair<NodeId, NodeId>, std::greater<>> pending_;
};

}  // namespace

std::int64_t Stage::tile_count() const {
  std::int64_t count = 1;
  for (std::size_t d = 0; d < space.size(); ++d) count *= divide_up(space[d], tile[d]);
  return count;
}

Box Stage::tile_at(std::int64_t number) const {
  Box box{space.size()};
  for (std::size_t d = space.size(); d-- > 0;) {
    const std::int64_t along = divide_up(space[d], tile[d]);
    box.start[d] = number % along * tile[d];
    box.size[d] = std::min(tile[d], space[d] - box.start[d]);
    number /= along;
  }
  return box;
}

void Stage::find_work(const Graph& graph, const Box& box,
                      std::vector<std::optional<Box>>& boxes) const {
  boxes.resize(members.size());
  for (std::optional<Box>& each : boxes) each.reset();
  if (members.empty()) return;
  boxes.back() = box;
  for (std::size_t i = members.size(); i-- > 0;) {
    if (!boxes[i]) continue;
    const Node& node = graph[members[i]];
    const bool has_terms = members[i] == root && space != node.shape;
    if (!has_terms) boxes[i] = work_box(graph, node, *boxes[i]);
    for (std::size_t k = 0; k < operands[i].size(); ++k) {
      if (operands[i][k] == kStored) continue;
      const Box read = operand_box(graph, node, *boxes[i], k);
      std::optional<Box>& needed = boxes[operands[i][k]];
      if (read.count() > 0) needed = needed ? needed->joined(read) : read;
    }
  }
}

Schedule make_schedule(const Model& model, Detail detail) {
  return Scheduler(model, detail).make();
}

}  // namespace opsweep::graph
