"""A real Ray cluster on loopback. As a script, it is the cluster.

Each node has one CPU, and the last tells Ray that it has a GPU.
"""

import json
import os
import secrets
import signal
import subprocess
import sys
from contextlib import suppress
from pathlib import Path


def descendants(pid):
    found = [pid]
    for children in Path(f"/proc/{pid}/task").glob("*/children"):
        with suppress(OSError):
            for child in children.read_text().split():
                found += descendants(int(child))
    return found


def kill_with_descendants(pids):
    for pid in [found for root in pids for found in descendants(root)]:
        with suppress(ProcessLookupError):
            os.kill(pid, signal.SIGKILL)


class Cluster:
    def __init__(self, folder, *names):
        self.folder = folder
        # Without this file Ray asks the cloud's metadata address where it is, statistics or not.
        (folder / "ray_bootstrap_config.yaml").write_text("provider: {type: local}\n")
        self.environment = {
            "HOME": str(folder),
            "NODE_LOGS": str(folder),
            "RAY_AUTH_MODE": "token",
            "RAY_AUTH_TOKEN": secrets.token_hex(),
            "RAY_TMPDIR": str(folder),
            "RAY_USAGE_STATS_ENABLED": "0",
            # Despite its name, this is what keeps Ray on loopback.
            "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
        }
        self.process = subprocess.Popen(
            [sys.executable, __file__, *names],
            env={**os.environ, **self.environment},
            stdin=subprocess.PIPE,
            stdout=subprocess.PIPE,
        )
        self.address, self.nodes = json.loads(self.process.stdout.readline())

    def kill_node(self, name):
        kill_with_descendants(self.nodes.pop(name))

    def close(self):
        kill_with_descendants([self.process.pid])
        self.process.communicate()


def serve(names):
    # `make test` hides every card, and Ray lets no node declare a hidden one.
    os.environ.pop("CUDA_VISIBLE_DEVICES", None)
    from ray import cluster_utils

    cluster = cluster_utils.Cluster()
    pids = {}
    for name in names:
        os.environ["NODE_NAME"] = name
        node = cluster.add_node(
            num_gpus=int(name == names[-1]),
            node_ip_address="127.0.0.1",
            include_dashboard=False,
            dashboard_agent_listen_port=0,
        )
        pids[name] = [process.pid for _, process in node.live_processes()]
    print(json.dumps([cluster.address, pids]), flush=True)
    sys.stdin.read()


if __name__ == "__main__":
    serve(sys.argv[1:])
