// Prints the time of a conversion to and from tiles over that of memcpy, as lines of "case: ratio".

#include <fmt/format.h>

#include <algorithm>
#include <chrono>
#include <cstring>
#include <functional>

#include "opsweep/tensor.h"

namespace {

constexpr int kRounds = 9;

double seconds_of(const std::function<void()>& action) {
  const auto start = std::chrono::steady_clock::now();
  action();
  return std::chrono::duration<double>(std::chrono::steady_clock::now() - start).count();
}

// The median over pairs of neighbouring calls.
double ratio_of(const std::function<void()>& timed, const std::function<void()>& baseline) {
  std::vector<double> ratios(kRounds);
  std::ranges::generate(ratios, [&] { return seconds_of(timed) / seconds_of(baseline); });
  std::ranges::sort(ratios);
  return ratios[kRounds / 2];
}

}  // namespace

int main() {  // NOLINT(bugprone-exception-escape)
  using namespace opsweep;
  for (const DType dtype : {DType::f32, DType::bf16}) {
    const Tensor rows(Geometry({8192, 4096}, dtype));
    const Tensor tiles = rows.to(dtype, {.layout = Layout::tile});
    const auto plain_copy = [&] {
      std::memcpy(tiles.buffer(0).data(), rows.buffer(0).data(), rows.buffer(0).size());
    };
    fmt::print("{} to tiles: {}\n", to_string(dtype),
               ratio_of([&] { copy(rows, tiles); }, plain_copy));
    fmt::print("{} from tiles: {}\n", to_string(dtype),
               ratio_of([&] { copy(tiles, rows); }, plain_copy));
  }
}
