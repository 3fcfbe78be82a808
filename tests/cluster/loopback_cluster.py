"""A Ray cluster of several nodes on loopback. Each line of input, `add`, `add CARDS` or `kill N`, gets a line back."""

import os
import sys

# The first makes Ray take 127.0.0.1 for its address, where it would ask for the route to an outside one.
QUIET = {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0", "RAY_USAGE_STATS_ENABLED": "0", "RAY_AUTH_MODE": "disabled"}


def main():
    os.environ.update(QUIET, RAY_TMPDIR=sys.argv[1])
    from ray._private.node import Node
    from ray.cluster_utils import Cluster

    # The head's API server asks cloud metadata addresses where it runs, even with usage reports off.
    assert callable(Node.start_api_server)
    Node.start_api_server = lambda *_, **__: None
    common = {"node_ip_address": "127.0.0.1", "object_store_memory": 80 << 20, "num_gpus": 0}
    cluster, nodes = Cluster(enable_token_auth=False), []
    try:
        health = {"health_check_period_ms": 2000, "health_check_initial_delay_ms": 0}
        cluster.add_node(num_cpus=0, include_dashboard=False, _system_config=health, **common)
        print("answer", cluster.address, flush=True)
        for words in map(str.split, sys.stdin):
            if words[0] == "add":
                resources = {"NPU": int(words[1])} if words[1:] else {}
                nodes.append(cluster.add_node(num_cpus=1, resources=resources, **common))
            else:
                cluster.remove_node(nodes[int(words[1])], allow_graceful=False)
            print("answer", nodes[-1].node_id[:8], flush=True)
    finally:
        cluster.shutdown()


if __name__ == "__main__":
    main()
