// What collectives.py calls through ctypes, in each rank: the backend `mpi`, and MPI by itself.

#include <mpi.h>

#include <memory>

#include "backends/c_backend.h"
#include "case/case.h"

namespace opsweep {
namespace {

std::unique_ptr<Backend> backend;
Call prepared;

Tensor view_as(const Operand& operand, void* memory) {
  return {operand.geometry, {static_cast<std::byte*>(memory)}};
}

}  // namespace

#pragma GCC visibility push(default)
extern "C" {

void open_backend(const char* plugin) { backend = open_library_backend(plugin, ""); }

void prepare(const char* line, int rank, void* x, void* y) {
  const Case subject = parse_case(line, Registry());
  prepared = {&subject.op->signature(),
              {view_as(subject.inputs.at(0).value(), x)},
              {view_as(subject.outputs.at(0).value(), y)},
              subject.problem.attributes,
              rank};
}

void run_prepared() { backend->run(prepared); }

// `count` is that of the f32 elements which one rank gives to one rank.
void raw_all_gather(void* x, void* y, int count) {
  MPI_Allgather(x, count, MPI_FLOAT, y, count, MPI_FLOAT, MPI_COMM_WORLD);
}

void raw_reduce_scatter(void* x, void* y, int count) {
  MPI_Reduce_scatter_block(x, y, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void raw_all_reduce(void* x, void* y, int count) {
  MPI_Allreduce(x, y, count, MPI_FLOAT, MPI_SUM, MPI_COMM_WORLD);
}

void raw_all_to_all(void* x, void* y, int count) {
  MPI_Alltoall(x, count, MPI_FLOAT, y, count, MPI_FLOAT, MPI_COMM_WORLD);
}

// Also a barrier.
double largest_of_ranks(double value) {
  MPI_Allreduce(MPI_IN_PLACE, &value, 1, MPI_DOUBLE, MPI_MAX, MPI_COMM_WORLD);
  return value;
}

void finalize() { MPI_Finalize(); }
}
#pragma GCC visibility pop

}  // namespace opsweep
