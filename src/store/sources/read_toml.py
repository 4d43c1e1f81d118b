"""Prints a TOML file as JSON, or else why it cannot be read."""

import json
import sys
from pathlib import Path

from pip._vendor import tomli

try:
    document = tomli.loads(Path(sys.argv[1]).read_bytes().decode("utf-8-sig"), parse_float=str)
except UnicodeDecodeError:
    sys.exit("It is not UTF-8, as TOML must be.")
except (OSError, ValueError) as error:
    sys.exit(str(error))
json.dump(document, sys.stdout, default=str)
