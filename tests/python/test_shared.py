"""The GPU's tests that are about the binding, on the stand-in."""

# ruff: noqa: F403

import pytest

from test_bias import *
from test_dtensor import *
from test_interfaces import *
from test_modules import *
from test_operators import *
from test_shapes import *
from test_transforms import *
from test_wrappers import *

pytestmark = pytest.mark.usefixtures("library")
