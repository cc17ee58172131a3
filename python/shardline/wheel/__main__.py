import argparse
from pathlib import Path

from shardline.wheel import build

parser = argparse.ArgumentParser(prog="python -m shardline.wheel")
parser.add_argument("folder", type=Path, help="where the wheel goes")
print(build(parser.parse_args().folder))
