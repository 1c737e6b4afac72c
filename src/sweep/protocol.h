#pragma once

#include <string>
#include <string_view>
#include <utility>

#include "sweep/runner.h"

/// The lines of JSON between a runner and its worker. The runner sends a backend's spec and gets
/// its description; then it sends a case at a time and gets a verdict. Either reply may be a
/// refusal, which the reading function throws as an Error. Damaged text throws another exception.
namespace opsweep::protocol {

/// Where a worker finds its end of the socket.
inline constexpr int kChannel = 3;

std::string write_spec(const BackendSpec& spec);
BackendSpec read_spec(std::string_view line);

std::string write_info(const BackendInfo& info);
BackendInfo read_info(std::string_view line);

std::string write_case(const Job& job, const CaseOptions& options);
std::pair<Job, CaseOptions> read_case(std::string_view line);

std::string write_verdict(const Verdict& verdict);
Verdict read_verdict(std::string_view line);

std::string write_refusal(std::string_view reason);

/// Sends the text and a line end. False if the other side has gone.
bool send_line(int socket, std::string line);

}  // namespace opsweep::protocol
