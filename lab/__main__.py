"""Usage: python -m lab fetch | demo | run COMMAND..."""

import sys

from lab import LabError, doorway, programs, sandbox

try:
    match sys.argv[1:]:
        case ["fetch"]:
            programs.fetch()
        case ["run", *command] if command:
            programs.find("ip")
            sys.exit(sandbox.run(command))
        case ["demo", *arguments]:
            with doorway.open_doorway():
                sys.exit(sandbox.run([sys.executable, "-m", "lab.demo", *arguments]))
        case _:
            sys.exit(__doc__)
except LabError as error:
    sys.exit(str(error))
