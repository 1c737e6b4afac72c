#include "graph/block.h"

#include <algorithm>
#include <bit>
#include <cstring>

#include "graph/loops.h"
#include "support/integers.h"
#include "tensor/plain_elements.h"

namespace opsweep::graph {
namespace {

constexpr std::int64_t kLineDoubles = 8;

struct Loop {
  std::int64_t size;
  std::int64_t from;
  std::int64_t to;
};

// The loops of a copy, innermost first. The innermost is along the destination's rows, unless the
// source is only dense along another axis.
class CopyLoops {
 public:
  CopyLoops(const Box& box, const Index& from, const Index& to) {
    for (std::size_t d = 0; d < box.rank; ++d) {
      if (box.size[d] == 1) continue;
      std::size_t place = count_++;
      for (; place > 0 && loops_[place - 1].to > to[d]; --place) loops_[place] = loops_[place - 1];
      loops_[place] = {box.size[d], from[d], to[d]};
    }
    if (count_ == 0) loops_[count_++] = {1, 1, 1};
    std::size_t last = 0;
    for (std::size_t i = 1; i < count_; ++i) {
      Loop& inner = loops_[last];
      if (loops_[i].from == inner.from * inner.size && loops_[i].to == inner.to * inner.size) {
        inner.size *= loops_[i].size;
      } else {
        loops_[++last] = loops_[i];
      }
    }
    count_ = last + 1;
    const auto merit = [](const Loop& loop) {
      return std::min(loop.size, 2 * kLineDoubles) * (std::abs(loop.from) <= 2 ? 3 : 1);
    };
    Loop* const best = std::ranges::max_element(loops_.data(), loops_.data() + count_, {}, merit);
    std::rotate(loops_.data(), best, best + 1);
  }

  [[nodiscard]] bool is_identity() const {
    return count_ == 1 && loops_[0].from == 1 && loops_[0].to == 1;
  }

  void copy(DType dtype, const std::byte* from, double* to) const {
    const std::int64_t bytes = element_bits(dtype) / 8;
    const Loop inner = loops_[0];
    const Loop outer = count_ > 1 ? loops_[1] : Loop{1, 0, 0};
    Index index{};
    for (std::size_t i = 0; i < count_;) {
      widen_rows(dtype, from, to, {inner.size, inner.from, inner.to},
                 {outer.size, outer.from, outer.to});
      for (i = 2; i < count_; ++i) {
        const std::int64_t steps = ++index[i] < loops_[i].size ? 1 : 1 - loops_[i].size;
        from += steps * loops_[i].from * bytes;
        to += steps * loops_[i].to;
        if (steps == 1) break;
        index[i] = 0;
      }
    }
  }

 private:
  std::array<Loop, kMaxRank> loops_;
  std::size_t count_ = 0;
};

}  // namespace

Block Block::of(const Tensor& tensor) {
  Block block{.box = Box::whole(tensor.shape()), .dtype = tensor.dtype()};
  if (tensor.size() > 0) block.data = tensor.address({0, tensor.geometry().origin()});
  std::ranges::copy(tensor.geometry().strides(), block.strides.begin());
  return block;
}

Block Block::within(const Box& part) const {
  Block inner = *this;
  inner.box = part;
  std::int64_t offset = 0;
  for (std::size_t d = 0; d < box.rank; ++d) offset += (part.start[d] - box.start[d]) * strides[d];
  inner.data += offset * (element_bits(dtype) / 8);
  return inner;
}

double Block::at(int plane, std::int64_t offset) const {
  if (planes == 1 && plane == kVariancePlane) return 0;
  if (dtype == DType::f64) {
    return reinterpret_cast<const double*>(data)[(planes == 1 ? 0 : plane) * plane_stride + offset];
  }
  double value = 0;
  widen_rows(dtype, data + offset * (element_bits(dtype) / 8), &value, {1, 0, 0}, {1, 0, 0});
  return value;
}

Order::Order(std::size_t rank, const Axes& last) {
  std::size_t count = 0;
  for (std::size_t d = 0; d < rank; ++d) {
    if (std::ranges::count(last, d) == 0) axes_[count++] = d;
  }
  for (const std::int64_t axis : last) axes_[count++] = axis;
}

Index Order::strides(const Box& box) const {
  Index strides{};
  std::int64_t stride = 1;
  for (std::size_t i = box.rank; i-- > 0; stride *= box.size[axes_[i]]) strides[axes_[i]] = stride;
  return strides;
}

double* Scratch::take(std::int64_t count) {
  if (used_ == buffers_.size()) buffers_.emplace_back();
  Buffer& buffer = buffers_[used_++];
  std::size_t room = (count + kLineDoubles) * sizeof(double);
  if (buffer.capacity <= count) {
    buffer = {};
    buffer = {std::make_unique_for_overwrite<double[]>(count + 1 + kLineDoubles), count + 1};
  }
  void* start = buffer.data.get();
  return static_cast<double*>(std::align(kLineDoubles * sizeof(double), 1, start, room));
}

double* Scratch::zeros(std::int64_t count) {
  double* const values = take(count);
  std::fill_n(values, count, 0.0);
  return values;
}

Planes Planes::take(Scratch& scratch, std::int64_t count, int planes) {
  const std::int64_t stride = round_up(count, kLineDoubles);
  return {scratch.take(stride * planes), count, stride, planes};
}

Block Planes::as_block(const Box& box, const Order& order) const {
  return {box,          reinterpret_cast<const std::byte*>(data),
          DType::f64,   order.strides(box),
          plane_stride, planes};
}

Dense::Dense(const Block& block, const Order& order, int planes, Scratch& scratch)
    : is_exact_(block.planes == 1) {
  const std::int64_t count = block.box.count();
  const Index strides = order.strides(block.box);
  const int own = std::min(planes, block.planes);
  const auto* first = reinterpret_cast<const double*>(block.data);
  std::int64_t plane_stride = block.plane_stride;
  if (count == 0 || block.dtype != DType::f64 ||
      !CopyLoops(block.box, block.strides, strides).is_identity()) {
    const Planes copy = Planes::take(scratch, count, own);
    copy_planes(block, own, copy.data, strides, copy.plane_stride);
    first = copy.data;
    plane_stride = copy.plane_stride;
    is_copy_ = true;
  }
  for (int plane = 0; plane < planes; ++plane) {
    planes_[plane] = first + (plane < own ? plane * plane_stride : 0);
  }
  if (own == 1 && planes > 1) planes_[kVariancePlane] = scratch.zeros(count);
}

Dense Dense::from(std::int64_t first) const {
  Dense rest = *this;
  for (const double*& plane : rest.planes_) plane = plane == nullptr ? nullptr : plane + first;
  return rest;
}

void copy_planes(const Block& block, int planes, double* first, const Index& strides,
                 std::int64_t plane_stride) {
  if (block.box.count() == 0) return;
  const CopyLoops loops(block.box, block.strides, strides);
  for (int plane = 0; plane < planes; ++plane) {
    double* const to = first + plane * plane_stride;
    if (block.planes == 1 && plane == kVariancePlane) {
      constexpr double kZero = 0;
      CopyLoops(block.box, {}, strides)
          .copy(DType::f64, reinterpret_cast<const std::byte*>(&kZero), to);
    } else {
      const std::int64_t offset = block.planes == 1 ? 0 : plane * block.plane_stride;
      loops.copy(block.dtype, block.data + offset * sizeof(double), to);
    }
  }
}

std::vector<std::int64_t> offsets_of(const Box& box, const Index& strides) {
  std::vector<std::int64_t> offsets(box.count());
  std::int64_t done = offsets.empty() ? 0 : 1;
  for (std::size_t d = box.rank; d-- > 0 && done > 0; done *= box.size[d]) {
    for (std::int64_t i = done; i < done * box.size[d]; ++i)
      offsets[i] = offsets[i - done] + strides[d];
  }
  return offsets;
}

}  // namespace opsweep::graph
