import os
import sys

# `python -m` puts the current directory on the path. If that is a workspace, a sandboxed command
# could plant a module there for a later import to load.
if sys.path[0] == os.getcwd() != os.path.dirname(os.path.dirname(__file__)):
    del sys.path[0]

from gatehouse.cli import main

main()
