"""Time everything that users call. Each benchmark prints its peers and its targets.

python benchmarks/run_all.py [NAME ...]
"""

import subprocess
import sys
from pathlib import Path

NAMES = [
    *("startup", "classify", "stages", "peers", "live", "scaling", "files", "crystals", "training"),
    *("detector", "intervals", "report", "sweep", "potential_speed", "potential_training"),
]

failed = []
for name in sys.argv[1:] or NAMES:
    print(f"\n=== {name} ===", flush=True)
    if subprocess.run([sys.executable, Path(__file__).with_name(f"{name}.py")]).returncode:
        failed.append(name)
sys.exit(f"failed: {', '.join(failed)}" if failed else 0)
