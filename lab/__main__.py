"""`python -m lab fetch` gets the programs; `python -m lab run COMMAND...` runs it in the sandbox."""

import sys

from lab import LabError, programs, sandbox

try:
    match sys.argv[1:]:
        case ["fetch"]:
            programs.fetch()
        case ["run", *command] if command:
            programs.find("ip")
            sys.exit(sandbox.run(command))
        case _:
            sys.exit(__doc__)
except LabError as error:
    sys.exit(str(error))
