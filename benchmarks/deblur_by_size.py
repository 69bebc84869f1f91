"""Time `thervis deblur`, as a whole process, and its peak memory at several image sizes.

Usage: python benchmarks/deblur_by_size.py [MEGAPIXELS...]
"""

import os
import subprocess
import sys
import tempfile
import time
from pathlib import Path

from PIL import Image
from sklearn.datasets import load_sample_image

photo = Image.fromarray(load_sample_image("flower.jpg"))
print("megapixels  seconds  peak GB")
with tempfile.TemporaryDirectory() as scratch:
    for megapixels in map(float, sys.argv[1:] or (0.09, 3, 12)):
        height = round((megapixels * 1e6 * 3 / 4) ** 0.5)
        photo.resize((height * 4 // 3, height)).save(path := Path(scratch, "photo.jpg"))
        command = [sys.executable, "-m", "thervis", "deblur", path, "--out", Path(scratch, "out")]
        start = time.monotonic()
        process = subprocess.Popen(command, stdout=subprocess.DEVNULL)
        _, status, usage = os.wait4(process.pid, 0)
        if status:
            sys.exit("thervis deblur failed.")
        peak = usage.ru_maxrss * (1 if sys.platform == "darwin" else 1024) / 1e9
        print(f"{megapixels:10g} {time.monotonic() - start:8.1f} {peak:8.2f}", flush=True)
