"""Run a job file on a SLURM cluster:  pip install dask-jobqueue && python slurm.py JOB.toml

Tested as far as the batch script that dask-jobqueue writes. It has not been run on SLURM.
The virtual environment, the corpus and the output must lie on a file system that the nodes share.
"""

import subprocess
import sys
from pathlib import Path

from dask_jobqueue import SLURMCluster

CORES_A_NODE, NODES = 32, 4


def start_cluster(**options):
    return SLURMCluster(
        cores=CORES_A_NODE,
        processes=1,  # melprep starts a process for each of a worker's threads
        memory=f"{CORES_A_NODE * 0.6:.0f}GB",
        walltime="04:00:00",
        # Anyone who reaches a plain tcp:// scheduler can run code as you. For TLS, see docs/cluster.md.
        scheduler_options={"dashboard_address": "127.0.0.1:0", **options},
    )


if __name__ == "__main__":
    with start_cluster() as cluster:
        cluster.scale(jobs=NODES)  # the job starts with the first node, and goes on when one is pre-empted
        submit = Path(sys.executable).with_name("dask-submit")
        sys.exit(subprocess.call([submit, cluster.scheduler_address, sys.argv[1]]))
