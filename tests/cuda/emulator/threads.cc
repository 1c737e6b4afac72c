#include "cuda/emulator/threads.h"

#include <algorithm>
#include <array>
#include <bit>
#include <boost/context/fiber.hpp>
#include <boost/context/pooled_fixedsize_stack.hpp>
#include <climits>
#include <deque>
#include <span>
#include <utility>
#include <vector>

#include "cuda/emulator/device.h"

namespace opsweep::cuda {
__attribute__((visibility("default"),
               aligned(16))) unsigned char shared_bytes[emulator::kMostSharedBytes + 1024];
}

namespace opsweep::emulator {

uint3 threadIdx;
uint3 blockIdx;
dim3 blockDim;
dim3 gridDim;

namespace {

namespace context = boost::context;

constexpr unsigned kLanes = 32;
constexpr unsigned kMostThreads = 1024;
constexpr std::size_t kStackBytes = 64 << 10;

struct Failure {
  const char* reason;
};

struct Thread {
  context::fiber fiber;
  // While it waits for other lanes.
  std::uint32_t mask = 0;
  std::uint64_t offered = 0;
  int wanted_lane = -1;  // none for a vote
  std::uint64_t answer = 0;
};

class Block {
 public:
  explicit Block(bool backwards) : threads_(blockDim.x), waiting_lanes_(blockDim.x / kLanes + 1) {
    for (unsigned i = 0; i < blockDim.x; ++i) ready_.push_back(backwards ? blockDim.x - 1 - i : i);
  }

  void run(const std::function<void()>& body) {
    static context::pooled_fixedsize_stack stacks(kStackBytes);
    for (unsigned left = blockDim.x; left > 0;) {
      if (ready_.empty()) release_barrier(left);
      threadIdx = {ready_.front(), 0, 0};
      ready_.pop_front();
      Thread& thread = threads_[threadIdx.x];
      if (!thread.fiber) {
        thread.fiber = context::fiber(std::allocator_arg, stacks, [&](context::fiber&& scheduler) {
          scheduler_ = std::move(scheduler);
          try {
            body();
          } catch (const Failure& failure) {
            failure_ = failure.reason;
          }
          return std::move(scheduler_);
        });
      }
      thread.fiber = std::move(thread.fiber).resume();
      if (failure_ != nullptr) throw Failure{failure_};
      if (!thread.fiber) --left;
    }
  }

  bool meet(bool vote) {
    at_barrier_.push_back(threadIdx.x);
    votes_ |= vote;
    wait();
    return outcome_;
  }

  std::uint64_t exchange(std::uint32_t mask, std::uint64_t value, int lane) {
    const unsigned own = threadIdx.x % kLanes;
    if ((mask >> own & 1) == 0) fail("a lane is not in its own mask");
    if (lane >= 0 && (mask >> lane & 1) == 0) fail("a shuffle reads a lane outside its mask");
    Thread& thread = threads_[threadIdx.x];
    thread.mask = mask;
    thread.offered = value;
    thread.wanted_lane = lane;
    std::uint32_t& waiting = waiting_lanes_[threadIdx.x / kLanes];
    waiting |= 1U << own;
    if ((waiting & mask) == mask) {
      waiting &= ~mask;
      answer_lanes(threadIdx.x - own, mask);
    } else {
      wait();
    }
    return thread.answer;
  }

 private:
  void wait() { scheduler_ = std::move(scheduler_).resume(); }

  void release_barrier(unsigned left) {
    if (at_barrier_.size() != left) throw Failure{"lanes wait for others that never come"};
    outcome_ = std::exchange(votes_, false);
    ready_.assign(at_barrier_.begin(), at_barrier_.end());
    at_barrier_.clear();
  }

  // The lanes go to the front, so that their warp runs as far ahead of the others as it may.
  void answer_lanes(unsigned first, std::uint32_t mask) {
    Thread* const warp = &threads_[first];
    std::uint32_t votes = 0;
    for (std::uint32_t rest = mask; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      if (warp[lane].mask != mask) fail("lanes meet with different masks");
      votes |= static_cast<std::uint32_t>(warp[lane].offered & 1) << lane;
    }
    for (std::uint32_t rest = mask; rest != 0; rest &= rest - 1) {
      const int lane = std::countr_zero(rest);
      Thread& thread = warp[lane];
      thread.answer = thread.wanted_lane < 0 ? votes : warp[thread.wanted_lane].offered;
      if (first + lane != threadIdx.x) ready_.push_front(first + lane);
    }
  }

  context::fiber scheduler_;
  std::vector<Thread> threads_;
  std::vector<std::uint32_t> waiting_lanes_;
  std::deque<unsigned> ready_;
  std::vector<unsigned> at_barrier_;
  bool votes_ = false;
  bool outcome_ = false;
  const char* failure_ = nullptr;
};

Block* running_block = nullptr;

void run_block(unsigned index, std::size_t shared_bytes, const std::function<void()>& thread) {
  constexpr unsigned char kPoison = 0xFF;
  const std::span guard(cuda::shared_bytes + shared_bytes, shared_bytes == 0 ? 16 : 1024);
  std::fill(std::begin(cuda::shared_bytes), guard.data() + guard.size(), kPoison);
  blockIdx = {index, 0, 0};
  static unsigned turn = 0;
  // A failed block is left as it is, since a lost device ends the process.
  running_block = new Block(++turn % 2 == 0);
  running_block->run(thread);
  delete running_block;
  if (std::ranges::count(guard, kPoison) != std::ssize(guard)) {
    throw Failure{"a block wrote past its shared memory"};
  }
}

}  // namespace

cudaError_t launch(const cudaLaunchConfig_t& config, const std::function<void()>& thread) {
  gridDim = config.gridDim;
  blockDim = config.blockDim;
  if (gridDim.x < 1 || gridDim.x > INT_MAX || blockDim.x < 1 || blockDim.x > kMostThreads ||
      config.dynamicSmemBytes > kMostSharedBytes) {
    return report(cudaErrorInvalidConfiguration);
  }
  int gpu = 0;
  cudaGetDevice(&gpu);
  opsweep_emulated_history.gpu_of_last_launch = gpu;
  opsweep_emulated_history.stream_of_last_launch = config.stream;
  static unsigned turn = 0;
  const bool backwards = ++turn % 2 == 0;
  return on_device([&] {
    try {
      for (unsigned i = 0; i < gridDim.x; ++i) {
        run_block(backwards ? gridDim.x - 1 - i : i, config.dynamicSmemBytes, thread);
      }
    } catch (const Failure& failure) {
      lose_device(failure.reason);
    }
  });
}

void fail(const char* reason) { throw Failure{reason}; }

bool meet_block(bool vote) { return running_block->meet(vote); }

std::uint32_t vote_in_warp(std::uint32_t mask, bool vote) {
  return running_block->exchange(mask, vote ? 1 : 0, -1);
}

std::uint64_t read_lane(std::uint32_t mask, std::uint64_t value, int lane) {
  return running_block->exchange(mask, value, lane);
}

}  // namespace opsweep::emulator
