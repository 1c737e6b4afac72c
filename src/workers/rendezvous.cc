#include "workers/rendezvous.h"

#include <fmt/format.h>
#include <unistd.h>

#include <cstdlib>
#include <fstream>

#include "support/plugins.h"
#include "support/text.h"

namespace opsweep {
namespace {

// Creates the group's folder, runs mpirun if there is one, and cleans up. It takes either no
// arguments, or the loopback library and the launcher's command. Descriptor 3 is its socket to the
// runner, from which it only ever reads end of file. The library is preloaded through a symlink,
// since LD_PRELOAD cannot hold a space or a colon. Removing the folder is retried, since a rank
// that is being killed may still add a file.
constexpr const char* kKeeperScript = R"(
trap '' HUP INT TERM PIPE
folder=$(mktemp -d --tmpdir opsweep-XXXXXXXX) && cd "$folder" && folder=$PWD || exit
trap 'rm -rf "$folder" || { sleep 1; rm -rf "$folder"; }' EXIT
pwd >&3
if [ $# -eq 0 ]; then read -r end <&3; exit; fi
ln -s "$1" loopback.so && shift
TMPDIR=$folder LD_PRELOAD=./loopback.so "$@" <&3 3>&- &
launcher=$!
{ read -r end <&3; kill -KILL $launcher; } &
wait $launcher
kill -KILL $!
wait
)";

// mpirun runs this in place of each rank. It saves the rank's MPI variables to a file, prints a
// line to wake the runner, and waits until its standard input closes, when mpirun exits.
constexpr const char* kStandInScript = R"(
seat=seat-$OMPI_COMM_WORLD_RANK
grep -zE '^(OMPI|OPAL|ORTE|PMIX|PRTE)_' /proc/self/environ >$seat.new && mv $seat.new $seat &&
  echo && exec cat
)";

// Use only shared memory. Open MPI's TCP transport would listen on every interface.
void add_transport_variables(Environment& environment) {
  environment.defaults.emplace_back("OMPI_MCA_pml=ob1");
  environment.defaults.emplace_back("OMPI_MCA_btl=self,vader");
}

std::string find_mpirun() {
  const char* path = std::getenv("PATH");
  for (const std::string_view folder : split(path != nullptr ? path : "/usr/bin", ":")) {
    const auto candidate = std::filesystem::absolute(std::filesystem::path(folder) / "mpirun");
    if (access(candidate.c_str(), X_OK) == 0) return candidate;
  }
  throw Error("mpirun is not on the PATH; on Debian or Ubuntu, install openmpi-bin");
}

std::string find_loopback_library() {
  const auto library = find_plugin("opsweep-loopback.so");
  if (!library) throw Error("opsweep-loopback.so is missing; build or install opsweep again");
  return *library;
}

std::vector<std::string> keeper_command(Launch launch, int ranks) {
  std::vector<std::string> command{"/bin/sh", "-c", kKeeperScript, "opsweep-keeper"};
  if (launch != Launch::mpi_ranks) return command;
  command.insert(command.end(), {find_loopback_library(), find_mpirun(), "--allow-run-as-root",
                                 "--oversubscribe", "--bind-to", "none", "--stdin", "all", "-n",
                                 std::to_string(ranks), "/bin/sh", "-c", kStandInScript});
  return command;
}

// Keeps mpirun on this machine, even inside a cluster's job, and stops it from needing ssh.
Environment keeper_environment() {
  return {.overrides = {"OMPI_MCA_plm=isolated", "OMPI_MCA_ras=^slurm,gridengine,tm,lsf",
                        "OMPI_MCA_orte_default_hostfile=none"}};
}

}  // namespace

Rendezvous::Rendezvous(Launch launch, int ranks)
    : launch_(launch),
      ranks_(ranks),
      keeper_(keeper_command(launch, ranks), keeper_environment()) {}

Rendezvous::~Rendezvous() { keeper_.dismiss(); }

std::filesystem::path Rendezvous::seat(int rank) const {
  return folder_.value() / fmt::format("seat-{}", rank);
}

bool Rendezvous::is_ready() {
  if (keeper_.has_ended()) {
    keeper_.describe_end();
    throw Error(fmt::format("cannot launch {} ranks:\n{}", ranks_, trim(keeper_.take_output())));
  }
  if (!folder_) folder_ = keeper_.take_line();
  if (!folder_) return false;
  for (int rank = 0; rank < ranks_ && launch_ == Launch::mpi_ranks; ++rank) {
    if (!std::filesystem::exists(seat(rank))) return false;
  }
  return true;
}

void Rendezvous::add_variables(int rank, Environment& environment) const {
  const auto set = [&](std::string_view name, const auto& value) {
    environment.overrides.push_back(fmt::format("{}={}", name, value));
  };
  for (const char* name : {"OPSWEEP_RANK", "RANK", "LOCAL_RANK"}) set(name, rank);
  for (const char* name : {"OPSWEEP_RANKS", "WORLD_SIZE", "LOCAL_WORLD_SIZE"}) set(name, ranks_);
  for (const char* name : {"GLOO_SOCKET_IFNAME", "NCCL_SOCKET_IFNAME"}) set(name, "lo");
  set("OPSWEEP_RENDEZVOUS", folder_.value().string());
  if (launch_ != Launch::mpi_ranks) return;

  add_transport_variables(environment);
  // With more ranks than processors, spinning ranks would starve the one that they wait for.
  environment.defaults.emplace_back("OMPI_MCA_mpi_yield_when_idle=1");
  // Keeps shared-memory files in the group's folder, since killed workers would leave them behind.
  for (const char* user : {"btl_vader", "osc_sm", "osc_rdma"}) {
    set(fmt::format("OMPI_MCA_{}_backing_directory", user), folder_->string());
  }
  std::ifstream variables(seat(rank));
  for (std::string variable; std::getline(variables, variable, '\0');) {
    environment.overrides.push_back(variable);
  }
}

void check_launcher(Launch launch) { keeper_command(launch, 1); }

void add_lone_variables(Environment& environment) {
  add_transport_variables(environment);
  environment.defaults.emplace_back("OMPI_MCA_ess_singleton_isolated=1");
  environment.defaults.emplace_back("OMPI_MCA_orte_create_session_dirs=0");
}

}  // namespace opsweep
