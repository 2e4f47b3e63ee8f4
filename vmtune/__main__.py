"""Starts the command line. It imports next to nothing, so that Ctrl-C is quiet from the first moment."""

import signal


def main() -> None:
    # Until the command line has loaded there is nothing to clean up, and Python's handler would print a traceback.
    if signal.getsignal(signal.SIGINT) is signal.default_int_handler:
        signal.signal(signal.SIGINT, signal.SIG_DFL)
    from vmtune.cli.main import main as command_line

    command_line()


if __name__ == "__main__":
    main()
