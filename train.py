"""`python train.py ...` is `rgbd-face train ...`."""

import sys

from rgbd_face.cli.main import main

if __name__ == "__main__":
    main(["train", *sys.argv[1:]])
