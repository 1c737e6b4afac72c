#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "execute/guarded_buffer.h"

/// Host memory for the outputs and scratch that a kernel allocates itself, guarded as operands are.
/// A buffer lasts until it is released, so a kernel may keep it from call to call. Any thread may
/// call these functions.
namespace opsweep::kernel_memory {

/// Filled with the poison of the current MemoryWatch. Throws std::bad_alloc.
std::byte* allocate(std::size_t bytes, std::size_t alignment, std::string name);
void release(const std::byte* data);
std::size_t size_of(const std::byte* data);

/// Renames the buffer that holds this address, if one does.
void rename(const std::byte* address, std::string name);

/// The buffers that have not been released.
std::vector<std::shared_ptr<const GuardedBuffer>> buffers();

/// Returns the first overrun in any live buffer, or in one released since the last call. It
/// restores the guard zones, so that a stray write is blamed on only one case.
std::optional<Overrun> take_changed_guard();

}  // namespace opsweep::kernel_memory
