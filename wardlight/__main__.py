import sys

from wardlight.cli import main

sys.exit(main(sys.argv[1:]))
