import pytest

from tests.domain.support import TEST_DRIVER
from vmtune.virt.connection import open_connection


@pytest.fixture
def driver():
    """libvirt's test driver, whose domains every connection of this process shares while one is open."""
    with open_connection(TEST_DRIVER) as connection:
        handle = connection.handle

        def clear():
            for domain in handle.listAllDomains():
                active = domain.isActive()
                domain.undefine()
                if active:
                    domain.destroy()

        clear()
        yield handle
        clear()
