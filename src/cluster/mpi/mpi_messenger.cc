// MPI's default error handler ends the whole job with a message, so no result is checked here.

#include <mpi.h>

#include <array>
#include <list>

#include "cluster/messenger.h"

namespace opsweep::cluster {
namespace {

class MpiMessenger final : public Messenger {
 public:
  MpiMessenger() {
    int provided = 0;
    MPI_Init_thread(nullptr, nullptr, MPI_THREAD_FUNNELED, &provided);
    MPI_Comm_rank(MPI_COMM_WORLD, &membership_.task);
    MPI_Comm_size(MPI_COMM_WORLD, &membership_.tasks);
    MPI_Comm neighbours = MPI_COMM_NULL;
    MPI_Comm_split_type(MPI_COMM_WORLD, MPI_COMM_TYPE_SHARED, 0, MPI_INFO_NULL, &neighbours);
    MPI_Comm_rank(neighbours, &membership_.local_task);
    MPI_Comm_size(neighbours, &membership_.local_tasks);
    MPI_Comm_free(&neighbours);
    std::array<char, MPI_MAX_PROCESSOR_NAME> host{};
    int length = 0;
    MPI_Get_processor_name(host.data(), &length);
    membership_.host = host.data();
  }

  [[nodiscard]] const Membership& membership() const override { return membership_; }

  void send(Message message) override {
    auto& [sent, request] = in_flight_.emplace_back(std::move(message), MPI_REQUEST_NULL);
    MPI_Isend(sent.text.data(), static_cast<int>(sent.text.size()), MPI_CHAR, sent.task, sent.tag,
              MPI_COMM_WORLD, &request);
  }

  std::optional<Message> receive() override {
    in_flight_.remove_if([](auto& entry) {
      int is_sent = 0;
      MPI_Test(&entry.second, &is_sent, MPI_STATUS_IGNORE);
      return is_sent != 0;
    });
    int is_there = 0;
    MPI_Status status{};
    // MPI_Iprobe polls the network only after it has found nothing, so a second probe may succeed.
    for (int probe = 0; probe < 2 && is_there == 0; ++probe) {
      MPI_Iprobe(MPI_ANY_SOURCE, MPI_ANY_TAG, MPI_COMM_WORLD, &is_there, &status);
    }
    if (is_there == 0) return std::nullopt;
    int length = 0;
    MPI_Get_count(&status, MPI_CHAR, &length);
    Message message{status.MPI_SOURCE, status.MPI_TAG, std::string(length, '\0')};
    MPI_Recv(message.text.data(), length, MPI_CHAR, message.task, message.tag, MPI_COMM_WORLD,
             MPI_STATUS_IGNORE);
    return message;
  }

  void close() override {
    for (auto& entry : in_flight_) MPI_Wait(&entry.second, MPI_STATUS_IGNORE);
    MPI_Finalize();
  }

 private:
  Membership membership_;
  std::list<std::pair<Message, MPI_Request>> in_flight_;
};

}  // namespace

Messenger* opsweep_open_messenger() { return new MpiMessenger; }

}  // namespace opsweep::cluster
