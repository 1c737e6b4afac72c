/* Keeps mpirun off the network. Open MPI binds its out-of-band socket to every interface, whatever
 * oob_tcp_if_include says, and does not start without that socket. Local ranks never use it. */

#include <netinet/in.h>
#include <sys/socket.h>
#include <sys/syscall.h>
#include <unistd.h>

/* NOLINTNEXTLINE(readability-inconsistent-declaration-parameter-name): libc's are reserved */
int bind(int descriptor, const struct sockaddr* address, socklen_t length) {
  if (address->sa_family == AF_INET) {
    struct sockaddr_in local = *(const struct sockaddr_in*)address;
    local.sin_addr.s_addr = htonl(INADDR_LOOPBACK);
    return (int)syscall(SYS_bind, descriptor, &local, sizeof local);
  }
  if (address->sa_family == AF_INET6) {
    struct sockaddr_in6 local = *(const struct sockaddr_in6*)address;
    local.sin6_addr = in6addr_loopback;
    return (int)syscall(SYS_bind, descriptor, &local, sizeof local);
  }
  return (int)syscall(SYS_bind, descriptor, address, length);
}
