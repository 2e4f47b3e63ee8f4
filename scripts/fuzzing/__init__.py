"""A fuzzer that damages the tests' own inputs. A result or a VmtuneError, in good time, is all that may come."""
