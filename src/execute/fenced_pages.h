#pragma once

#include <cstddef>
#include <memory>

/// Pages with a fence (guard region) on both sides: 1 GiB of addresses at which any access faults.
/// Mapping them costs more than running a small case, so freed ones are pooled for reuse. These
/// functions are thread-safe.
namespace opsweep {

std::size_t page_bytes();

/// `bytes` is a multiple of the page size, or zero. The contents are undefined. Null if so many are
/// in use that the process would run out of mappings. Throws std::bad_alloc.
std::shared_ptr<std::byte> take_fenced_pages(std::size_t bytes);

/// For a sparse buffer: pages that take memory only once they are written, with fences of at least
/// `reach` bytes, where the process may have so many addresses. Throws std::bad_alloc.
std::shared_ptr<std::byte> take_sparse_pages(std::size_t bytes, std::size_t reach);

/// May be called from the handler of a fault.
bool is_in_fence(const std::byte* address);

/// Unmaps the pooled pages that are not in use.
void release_idle_pages();

}  // namespace opsweep
