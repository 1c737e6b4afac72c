#include "execute/guarded_buffer.h"

#include <fmt/format.h>

#include <algorithm>
#include <array>
#include <cstring>
#include <new>

#include "execute/fenced_pages.h"
#include "support/integers.h"

namespace opsweep {
namespace {

// NaN as f32, f16 and bf16, so that a read past a buffer shows too. It differs from the poison of
// padding and of outputs, so that copying either into a guard is seen.
constexpr std::uint16_t kInputGuardPattern = 0x7FED;
// Arithmetic keeps the bits of a NaN, so a loop that runs too far would write an input's guard over
// an equal one. This is a small number instead, which adding to it changes too.
constexpr std::uint16_t kOutputGuardPattern = 0x1234;

// A zone is at most a page, and no page is larger than this.
using IntactZone = std::array<std::byte, 1 << 16>;

const IntactZone& intact_zone(bool of_output) {
  static const auto zones = [] {
    std::array<IntactZone, 2> bytes{};
    fill_pattern(bytes[0], kInputGuardPattern);
    fill_pattern(bytes[1], kOutputGuardPattern);
    return bytes;
  }();
  return zones[of_output ? 1 : 0];
}

std::array<std::span<std::byte>, 2> zones_of(const GuardedBuffer& buffer) {
  const std::size_t lead = buffer.data.data() - buffer.whole.data();
  return {buffer.whole.first(lead), buffer.whole.subspan(lead + buffer.data.size())};
}

}  // namespace

std::string Overrun::describe() const {
  const bool is_past = first >= 0;
  const std::string bytes =
      first == last ? fmt::format("byte {}", first) : fmt::format("bytes {} to {}", first, last);
  return fmt::format("{} {} of {}: {}{} of a buffer of {} ({} {} bytes)",
                     is_write ? "wrote" : "read", is_past ? "past the end" : "before the start",
                     buffer, bytes, may_go_on ? ", and perhaps more," : "", buffer_bytes,
                     is_past ? "end +" : "start -", is_past ? first - buffer_bytes : -first);
}

void GuardedBuffer::allocate(std::size_t bytes, std::size_t alignment, std::size_t offset,
                             Side side, std::optional<std::size_t> sparse_reach) {
  offset %= alignment;
  const std::size_t aligned = round_up(offset + bytes, alignment);
  std::size_t size = round_up(aligned, page_bytes());
  std::size_t lead = side == Side::end ? size - aligned : 0;
  owner = sparse_reach ? take_sparse_pages(size, *sparse_reach) : take_fenced_pages(size);
  if (!owner) {
    size = aligned + 2 * kGuardBytes;
    lead = kGuardBytes;
    const std::align_val_t as{alignment};
    owner.reset(static_cast<std::byte*>(::operator new(size, as)),
                [as](std::byte* memory) { ::operator delete(memory, as); });
  }
  whole = {owner.get(), size};
  data = whole.subspan(lead + offset, bytes);
}

void GuardedBuffer::write_guards() const {
  for (const std::span<std::byte> zone : zones_of(*this)) {
    std::memcpy(zone.data(), intact_zone(is_output).data(), zone.size());
  }
}

std::optional<Overrun> GuardedBuffer::find_changed_guard() const {
  for (const std::span<std::byte> zone : zones_of(*this)) {
    const auto intact = std::span(intact_zone(is_output)).first(zone.size());
    if (std::memcmp(zone.data(), intact.data(), zone.size()) == 0) continue;
    const std::byte& first = *std::ranges::mismatch(zone, intact).in1;
    const std::byte& last = *std::mismatch(zone.rbegin(), zone.rend(), intact.rbegin()).first;
    return Overrun{name, std::ssize(data), true, &first - data.data(), &last - data.data()};
  }
  return std::nullopt;
}

void fill_pattern(std::span<std::byte> bytes, std::uint16_t pattern) {
  std::array<std::uint16_t, 32> line{};
  line.fill(pattern);
  for (; bytes.size() >= sizeof(line); bytes = bytes.subspan(sizeof(line))) {
    std::memcpy(bytes.data(), line.data(), sizeof(line));
  }
  if (!bytes.empty()) std::memcpy(bytes.data(), line.data(), bytes.size());
}

}  // namespace opsweep
