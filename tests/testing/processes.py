"""What /proc says of the processes that a test has started."""

import ipaddress
import time
from contextlib import suppress
from pathlib import Path


def wait_until(condition):
    deadline = time.monotonic() + 60
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.01)


def _status(pid):
    try:
        return Path(f"/proc/{pid}/stat").read_text().rpartition(")")[2].split()
    except OSError:
        return ["Z", "0"]


def is_running(pid):
    return _status(pid)[0] != "Z"


def family(pid):
    """The process and its descendants."""
    parents = {int(path.name): int(_status(path.name)[1]) for path in Path("/proc").glob("[0-9]*")}
    members = [pid]
    for member in members:
        members += [child for child, parent in parents.items() if parent == member]
    return members


def listening_addresses(pids):
    """Of their TCP sockets that listen, and of their UDP sockets."""
    opened = set()
    for pid in pids:
        for descriptor in Path(f"/proc/{pid}/fd").glob("*"):
            with suppress(OSError):
                opened.add(str(descriptor.readlink()))
    addresses = []
    for table in Path("/proc/net").glob("[tu][cd]p*"):
        for line in table.read_text().splitlines()[1:]:
            fields = line.split()
            listens = fields[3] == "0A" or table.name.startswith("udp")
            if listens and f"socket:[{fields[9]}]" in opened:
                words = bytes.fromhex(fields[1].partition(":")[0])
                packed = b"".join(words[i : i + 4][::-1] for i in range(0, len(words), 4))
                addresses.append(ipaddress.ip_address(packed))
    return addresses
