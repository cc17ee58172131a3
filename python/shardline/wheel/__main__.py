import sys
from pathlib import Path

from shardline.wheel import build

print(build(Path(sys.argv[1])))
