"""Start a head with no CPUs and some workers on this machine, on loopback only, until Ctrl-C."""

import argparse
import os
import signal
from contextlib import suppress

from ray.cluster_utils import Cluster

from ml4ray.distributed.session import private_ray
from ml4ray.host.scratch import Scratch


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--workers", type=int, default=2)
    parser.add_argument("--cpus", type=int, default=1, help="of each worker")
    parser.add_argument("--dashboard-port", type=int, default=8265)
    options = parser.parse_args()
    signal.signal(signal.SIGTERM, signal.default_int_handler)
    with Scratch("/tmp") as folder, private_ray(folder, visited=True), suppress(KeyboardInterrupt):
        os.environ["RAY_TMPDIR"] = str(folder)
        cluster = Cluster(shutdown_at_exit=False)
        try:
            cluster.add_node(
                num_cpus=0,
                include_dashboard=True,
                dashboard_port=options.dashboard_port,
                dashboard_agent_listen_port=0,  # any free one, as another Ray may hold the default
            )
            for _ in range(options.workers):
                cluster.add_node(num_cpus=options.cpus, object_store_memory=2**30)
            print(
                f"The dashboard is at http://{cluster.webui_url}. Ctrl-C ends the cluster.",
                flush=True,
            )
            while True:
                signal.pause()
        finally:
            cluster.shutdown()


if __name__ == "__main__":
    main()
