#include "plan/pairwise.h"

#include <algorithm>
#include <array>
#include <optional>
#include <set>

#include "plan/suite.h"

namespace opsweep {
namespace {

// Two axes, the lower first, each with one of its alternatives.
using Meeting = std::array<std::size_t, 4>;
// For each axis.
using Picks = std::vector<std::optional<std::size_t>>;

constexpr int kMostRefusals = 6;

Meeting meeting(std::size_t a, std::size_t of_a, std::size_t b, std::size_t of_b) {
  return a < b ? Meeting{a, of_a, b, of_b} : Meeting{b, of_b, a, of_a};
}

class PairCover {
 public:
  explicit PairCover(const std::vector<Alternatives>& axes) : axes_(axes) {
    for (std::size_t a = 0; a < axes.size(); ++a) {
      for (std::size_t b = a + 1; b < axes.size(); ++b) {
        for (std::size_t i = 0; i < axes[a].size() * axes[b].size(); ++i)
          unmet_.insert({a, i / axes[b].size(), b, i % axes[b].size()});
      }
    }
  }

  void run(const std::function<bool(const Settings&)>& take) {
    while (!unmet_.empty()) {
      const Meeting first = unmet_.extract(unmet_.begin()).value();
      for (int refusals = 0; refusals < kMostRefusals; ++refusals) {
        // The most useful combination is likely to be refused again.
        const Picks picks = complete(first, refusals == 0);
        Settings settings;
        for (std::size_t a = 0; a < axes_.size(); ++a)
          settings = overlay(std::move(settings), axes_[a][picks[a].value()]);
        if (!take(settings)) continue;
        for (std::size_t a = 0; a < axes_.size(); ++a) {
          for (std::size_t b = a + 1; b < axes_.size(); ++b)
            unmet_.erase({a, picks[a].value(), b, picks[b].value()});
        }
        break;
      }
    }
  }

 private:
  Picks complete(const Meeting& first, bool is_greedy) {
    Picks picks(axes_.size());
    picks[first[0]] = first[1];
    picks[first[2]] = first[3];
    for (std::size_t a = 0; a < axes_.size(); ++a) {
      if (picks[a]) continue;
      const std::size_t count = axes_[a].size();
      std::size_t best = dice_.integer(0, std::ssize(axes_[a]) - 1);
      for (std::size_t i = 0; is_greedy && i < count; ++i) {
        if (gain(picks, a, i) > gain(picks, a, best)) best = i;
      }
      picks[a] = best;
    }
    return picks;
  }

  [[nodiscard]] std::size_t gain(const Picks& picks, std::size_t axis, std::size_t pick) const {
    std::size_t met = 0;
    for (std::size_t other = 0; other < picks.size(); ++other) {
      if (const auto& theirs = picks[other])
        met += unmet_.count(meeting(axis, pick, other, *theirs));
    }
    return met;
  }

  const std::vector<Alternatives>& axes_;
  std::set<Meeting> unmet_;
  Dice dice_{1};
};

}  // namespace

void cover_pairs(const std::vector<Alternatives>& axes,
                 const std::function<bool(const Settings&)>& take) {
  PairCover(axes).run(take);
}

}  // namespace opsweep
