import pytest

from vmtune.virt.lab import open_lab
from vmtune.virt.model import LabOptions


@pytest.fixture
def lab():
    with open_lab(LabOptions(accel="tcg")) as opened:
        yield opened
