"""Seconds and memory from the start of a build to its first task, for the listings that listings.py has made.

python benchmarks/planning.py LISTING...
"""

import os
import resource
import subprocess
import sys
import tempfile
import time

from timing import print_header, print_row


def plan(listing, out):
    start = time.perf_counter()
    import prep

    def stop(status):  # the first status comes when the plan is on disk
        peak_mb = resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / 1000
        print_row(os.path.basename(listing), status.parts, f"{time.perf_counter() - start:.1f}", f"{peak_mb:.0f}")
        os._exit(0)

    prep.build(listing, out, spec="whisper-80", progress=stop)


if __name__ == "__main__":
    if sys.argv[1] == "--one":
        plan(*sys.argv[2:])
    print_header("Listing", "Parts", "Seconds", "MB")
    for listing in sys.argv[1:]:
        with tempfile.TemporaryDirectory() as out:
            subprocess.run([sys.executable, __file__, "--one", listing, out], check=True)
