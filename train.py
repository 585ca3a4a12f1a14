"""python train.py [key=value ...] is the same as: wardlight train [key=value ...]"""

import sys

from wardlight.cli import main

if __name__ == "__main__":
    sys.exit(main(["train", *sys.argv[1:]]))
