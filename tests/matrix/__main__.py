"""The part of `scripts/stress matrix --guest` that runs inside the guest."""

import argparse
import sys

from matrix import command

parser = argparse.ArgumentParser(description=__doc__)
command.add_arguments(parser)
try:
    command.run_here(parser.parse_args())
except AssertionError as error:
    sys.exit(str(error))
