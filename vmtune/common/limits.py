"""Limits on input that several readers share. Each lies well above real use."""

MAX_FILE_BYTES = 16 * 2**20
MAX_XML_DEPTH = 256  # libxml2's own limit, which stays switched on
MAX_XML_TAGS = 500_000
MAX_CPUS = 65_536  # also bounds every CPU, vCPU and node number
MAX_NODES = 1024  # Linux's own limit
MAX_SET_MEMBERS = 1_000_000  # in all the different CPU sets of one host or domain
MAX_GUESTS = 16_384
MAX_SIDES = 100
MAX_SIZE_KIB = 2**42  # 4 PiB, all that 52 address bits reach
