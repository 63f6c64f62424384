"""A real Ray cluster of two nodes, whose second has a clock that is a day ahead.

It prints its address. A line on stdin kills the second node, and the end of stdin ends it all.
"""

import ctypes
import os
import socket
import sys
from pathlib import Path

from ray.cluster_utils import Cluster

SKEW_S = 86_400
CLIENT_PORT = 10_001
_CLONE_NEWTIME = 0x80
_STORE_BYTES = 80 << 20


def is_sealed():
    """Ray's defaults probe addresses outside the machine."""
    only_loopback = [name for _, name in socket.if_nameindex()] == ["lo"]
    return only_loopback and (Path.home() / "ray_bootstrap_config.yaml").exists()


def skew_later_children():
    if ctypes.CDLL(None, use_errno=True).unshare(_CLONE_NEWTIME):
        raise OSError(ctypes.get_errno(), "no time namespace")
    Path("/proc/self/timens_offsets").write_text(f"monotonic {SKEW_S} 0")


if __name__ == "__main__":
    assert is_sealed(), "start it through tests/cluster/sealed-ray"
    cluster = Cluster()
    node = {"num_cpus": 2, "object_store_memory": _STORE_BYTES}
    cluster.add_node(
        **node, num_gpus=1, include_dashboard=False, ray_client_server_port=CLIENT_PORT
    )
    skew_later_children()
    second = cluster.add_node(**node, num_gpus=0)
    print("address", cluster.address, flush=True)
    for _ in sys.stdin:
        second.kill_all_processes(check_alive=False, allow_graceful=False)
    cluster.head_node.kill_all_processes(check_alive=False, allow_graceful=False)
    os._exit(0)
