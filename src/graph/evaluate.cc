#include "graph/evaluate.h"

#include <algorithm>
#include <atomic>
#include <map>

#include "support/integers.h"
#include "support/openblas.h"
#include "support/threads.h"

namespace opsweep::graph {
namespace {

// The work of a task, which is long enough to hide the handing over of its turn.
constexpr double kTaskWork = 3e5;

struct Stored {
  Scratch memory;
  Planes planes;
};

struct Context {
  const Model& model;
  Detail detail;
  std::span<const Tensor> inputs;
  std::map<NodeId, Stored> stored;

  [[nodiscard]] int planes(NodeId id) const { return planes_of(model.roundings[id], detail); }

  [[nodiscard]] Block whole(NodeId id) const {
    const Node& node = model.graph[id];
    if (node.primitive == Primitive::input)
      return Block::of(inputs[static_cast<std::size_t>(node.number)]);
    Block block = stored.at(id).planes.as_block(Box::whole(node.shape), Order(node.shape.size()));
    block.planes = planes(id);
    return block;
  }

  Step step(NodeId id, const Box& work, std::span<const Block> operands, NodeMemory& memory,
            Scratch& scratch) const {
    const Node& node = model.graph[id];
    const double lowest =
        node.operands.empty() ? -HUGE_VAL : model.roundings[node.operands[0]].lowest;
    return {model.graph, id,     node,   model.roundings[id], lowest, detail, planes(id), work,
            operands,    memory, scratch};
  }
};

// One thread's evaluation of a stage.
class TileEvaluator {
 public:
  TileEvaluator(const Context& context, const Stage& stage)
      : context_(context), stage_(stage), members_(stage.members.size()) {}

  // A root whose terms are divided among tiles gives its totals.
  Block evaluate(const Box& tile, bool is_partial) {
    if (members_.empty()) return context_.whole(stage_.root).within(tile);
    const Graph& graph = context_.model.graph;
    stage_.find_work(graph, tile, boxes_);
    for (std::size_t i = 0; i < members_.size(); ++i) {
      const Node& node = graph[stage_.members[i]];
      Member& member = members_[i];
      // A view points into another member's memory, which may have been written since.
      const bool is_view = node.primitive == Primitive::view || node.primitive == Primitive::merge;
      if (!boxes_[i] || (member.work == boxes_[i] && !is_view)) continue;
      member.work = boxes_[i];
      operands_.clear();
      for (std::size_t k = 0; k < node.operands.size(); ++k) operands_.push_back(operand(i, k));
      member.memory.result.reset();
      scratch_.reset();
      member.block =
          run(context_.step(stage_.members[i], *boxes_[i], operands_, member.memory, scratch_),
              is_partial && i + 1 == members_.size());
    }
    const Node& root = graph[stage_.root];
    return members_.back().block.within(is_reduction(root.primitive) ? tile.collapsed(root.axes)
                                                                     : tile);
  }

  Scratch& fresh_scratch() {
    scratch_.reset();
    return scratch_;
  }

 private:
  struct Member {
    std::optional<Box> work;
    Block block;
    NodeMemory memory;
  };

  [[nodiscard]] Block operand(std::size_t i, std::size_t k) const {
    const Node& node = context_.model.graph[stage_.members[i]];
    const Box read = operand_box(context_.model.graph, node, *boxes_[i], k);
    if (read.count() == 0) return {read};
    const int place = stage_.operands[i][k];
    return (place == Stage::kStored ? context_.whole(node.operands[k]) : members_[place].block)
        .within(read);
  }

  static Block run(const Step& step, bool is_partial) {
    using enum Primitive;
    const Primitive primitive = step.node.primitive;
    if (is_leaf(primitive)) return evaluate_leaf(step);
    if (is_move(primitive)) return evaluate_move(step);
    if (is_elementwise(primitive)) return evaluate_elementwise(step);
    if (is_reduction(primitive)) {
      auto [totals, order] = primitive == contraction ? contract(step) : reduce_rows(step);
      if (!is_partial) {
        finish_totals(step, totals);
        totals.planes = step.planes;
      }
      return totals.as_block(step.work.collapsed(step.node.axes), order);
    }
    switch (primitive) {
      case is_max: return evaluate_is_max(step);
      case sort:
      case argsort: return evaluate_sort(step);
      case gather: return evaluate_gather(step);
      case scatter: return evaluate_scatter(step);
      default: return evaluate_scan(step);
    }
  }

  const Context& context_;
  const Stage& stage_;
  std::vector<Member> members_;
  std::vector<std::optional<Box>> boxes_;
  std::vector<Block> operands_;
  Scratch scratch_;
};

class Evaluator {
 public:
  Evaluator(const Model& model, const Schedule& schedule, std::span<const Tensor> inputs,
            const TileHandlers& handlers)
      : context_{model, schedule.detail, inputs}, schedule_(schedule), handlers_(handlers) {}

  void run() {
    for (const Stage& stage : schedule_.stages) {
      if (has_stopped_) return;
      stage.output ? hand_over(stage) : store(stage);
      for (const NodeId id : stage.last_reads) context_.stored.erase(id);
      done_ += stage.work;
    }
  }

 private:
  using Work = std::function<Delivery(TileEvaluator&, std::int64_t tile)>;

  void hand_over(const Stage& stage) {
    const auto tile_at = [&, total = stage.tile_count()](std::int64_t number) {
      return Tile{*stage.output, stage.tile_at(number), number, total};
    };
    std::vector<std::int64_t> wanted;
    for (std::int64_t number = 0; number < stage.tile_count(); ++number) {
      if (!handlers_.wants || handlers_.wants(tile_at(number))) wanted.push_back(number);
    }
    for_each_tile(stage, std::ssize(wanted), [&](TileEvaluator& evaluator, std::int64_t i) {
      const Tile tile = tile_at(wanted[i]);
      const Block block = evaluator.evaluate(tile.box, false);
      return handlers_.visit(tile, block, evaluator.fresh_scratch());
    });
  }

  void store(const Stage& stage) {
    const Node& root = context_.model.graph[stage.root];
    const bool is_partial =
        is_reduction(root.primitive) && std::ranges::any_of(root.axes, [&](auto axis) {
          return stage.tile[axis] < stage.space[axis];
        });
    const int planes = context_.planes(stage.root);
    const Box whole = Box::whole(root.shape);
    const Order order(whole.rank);
    Stored& stored = context_.stored[stage.root];
    stored.planes = Planes::take(stored.memory, whole.count(),
                                 is_partial ? total_planes(root, planes) : planes);
    const Block all = stored.planes.as_block(whole, order);
    const auto write = [&](const Block& block) {
      const std::int64_t first = block.box.position_of(0, root.shape);
      copy_planes(block, all.planes, stored.planes.data + first, all.strides, all.plane_stride);
    };
    for_each_tile(stage, stage.tile_count(), [&](TileEvaluator& evaluator, std::int64_t number) {
      const Box tile = stage.tile_at(number);
      const Block block = evaluator.evaluate(tile, is_partial);
      if (!is_partial) return write(block), Delivery();
      const auto part = std::make_shared<Stored>();
      const auto copy_of = [=](const Block& source) {
        const Planes copy = Planes::take(part->memory, source.box.count(), source.planes);
        copy_planes(source, copy.planes, copy.data, order.strides(source.box), copy.plane_stride);
        return copy;
      };
      part->planes = copy_of(block);
      const bool is_first =
          std::ranges::all_of(root.axes, [&](auto axis) { return tile.start[axis] == 0; });
      return Delivery([&, part, copy_of, is_first, box = block.box] {
        if (!is_first) add_totals(root, part->planes, copy_of(all.within(box)));
        write(part->planes.as_block(box, order));
        return true;
      });
    });
    if (!is_partial || has_stopped_) return;
    NodeMemory memory;
    finish_totals(context_.step(stage.root, whole, {}, memory, memory.result), stored.planes);
  }

  // Threads take tasks as they are free, and deliver them in turn.
  void for_each_tile(const Stage& stage, std::int64_t count, const Work& work) {
    const double tile_work = stage.work / static_cast<double>(stage.tile_count()) *
                             (context_.detail == Detail::variances ? 1 : kSamples);
    const auto per_task = static_cast<std::int64_t>(kTaskWork / std::max(tile_work, 1.0)) + 1;
    const std::int64_t tasks = divide_up(count, per_task);
    const bool has_products = std::ranges::any_of(stage.members, [&](NodeId id) {
      return context_.model.graph[id].primitive == Primitive::contraction;
    });
    std::atomic<std::int64_t> next = 0;
    std::atomic<std::int64_t> turn = 0;
    const auto pass_turn = [&](std::int64_t task, const std::function<void()>& deliver) {
      for (std::int64_t now = turn; now != task; now = turn) turn.wait(now);
      deliver();
      ++turn;
      turn.notify_all();
    };
    const std::int64_t grain = has_products ? divide_up(tasks + 1, kMostOpenBlasCallers) : 1;
    parallel_ranges(tasks, grain, [&](std::int64_t first_share, std::int64_t /*end*/) {
      std::optional<OpenBlasThreads> one_thread;
      if (has_products) one_thread.emplace(1);
      TileEvaluator evaluator(context_, stage);
      while (!has_stopped_) {
        const std::int64_t task = next++;
        if (task >= tasks) break;
        try {
          std::vector<Delivery> deliveries;
          for (std::int64_t i = task * per_task; i < std::min((task + 1) * per_task, count); ++i) {
            if (Delivery delivery = work(evaluator, i)) deliveries.push_back(std::move(delivery));
          }
          if (first_share == 0 && handlers_.on_progress) {
            const double share = static_cast<double>(task + 1) / static_cast<double>(tasks);
            handlers_.on_progress((done_ + share * stage.work) / schedule_.work);
          }
          pass_turn(task, [&] {
            for (const Delivery& delivery : deliveries) {
              if (!has_stopped_ && !delivery()) has_stopped_ = true;
            }
          });
        } catch (...) {
          pass_turn(task, [&] { has_stopped_ = true; });
          throw;
        }
      }
    });
  }

  Context context_;
  const Schedule& schedule_;
  const TileHandlers& handlers_;
  std::atomic<bool> has_stopped_ = false;
  double done_ = 0;
};

}  // namespace

void evaluate(const Model& model, const Schedule& schedule, std::span<const Tensor> inputs,
              const TileHandlers& handlers) {
  Evaluator(model, schedule, inputs, handlers).run();
}

}  // namespace opsweep::graph
