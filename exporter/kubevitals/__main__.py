"""The entry points. They import almost nothing, so that signals are safe before the slow imports."""

import signal
import sys


def _protect_daemon() -> None:
    if sys.argv[1:2] in (["serve"], ["agent"]):
        signal.pthread_sigmask(signal.SIG_BLOCK, [signal.SIGHUP])  # until the daemon can reload
        for number in (signal.SIGUSR1, signal.SIGUSR2, signal.SIGALRM):
            signal.signal(number, lambda *_: None)


def main() -> None:
    _protect_daemon()
    from kubevitals.cli.main import run_kubevitals

    run_kubevitals()


def kubectl_plugin() -> None:
    _protect_daemon()
    from kubevitals.cli.main import run_kubectl_plugin

    run_kubectl_plugin()


if __name__ == "__main__":
    main()
