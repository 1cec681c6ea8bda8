"""The command line. Each command imports its own parts, so that the agent stays small."""

import socket
import sys
import traceback
from collections.abc import Callable
from functools import partial
from pathlib import Path
from typing import Any, NoReturn, TypeVar

import click

from kubevitals import __version__
from kubevitals.cli import setup
from kubevitals.config.errors import ConfigError
from kubevitals.config.loading import Sources, load_settings
from kubevitals.kube.kubeconfig import find_cluster

F = TypeVar("F", bound=Callable[..., Any])
UNKNOWN = 3
BAD_USAGE = 64
INTERRUPTED = 130
_FILE = click.Path(path_type=Path, readable=False)


def _choice(*words: str) -> click.Choice[str]:
    return click.Choice(words, case_sensitive=False)


def _options(*options: Callable[[F], F]) -> Callable[[F], F]:
    def apply(command: F) -> F:
        for option in reversed(options):
            command = option(command)
        return command

    return apply


def _common(log_level: str) -> Callable[[F], F]:
    return _options(
        click.option(
            "--kubeconfig", type=_FILE, help="Default: $KUBECONFIG, ~/.kube/config, the service account."
        ),
        click.option("--context", help="The kubeconfig's context to use."),
        click.option("--node-name", default="", help="The Node whose network we share."),
        click.option("--config.file", "config_file", type=_FILE, help="The configuration file."),
        click.option(
            "--log.level", "log_level", type=_choice("debug", "info", "warn", "error"), default=log_level
        ),
        click.option("--log.format", "log_format", type=_choice("logfmt", "json"), default="logfmt"),
    )


def _etcd() -> Callable[[F], F]:
    return _options(
        click.option("--etcd-servers", multiple=True, help="The main store's URLs, divided by commas."),
        click.option(
            "--etcd-servers-overrides", multiple=True, help="group/resource#url;url, divided by commas."
        ),
        click.option("--etcd-cafile", type=_FILE, help="etcd's CA. With it, members are asked directly."),
        click.option("--etcd-certfile", type=_FILE, help="Our client certificate for etcd."),
        click.option("--etcd-keyfile", type=_FILE, help="Its key."),
    )


def _web(port: int) -> Callable[[F], F]:
    return _options(
        click.option("--web.listen-address", "address", default=f":{port}", help="Where to listen."),
        click.option(
            "--web.config.file", "web_config", type=_FILE, help="TLS and passwords for our own port."
        ),
    )


_HELP = {"help_option_names": ["-h", "--help"], "show_default": True, "max_content_width": 110}


@click.group(context_settings=_HELP)
@click.version_option(__version__, prog_name="kubevitals")
def cli() -> None:
    """Tells whether a Kubernetes control plane works, and how it knows."""


@cli.command(context_settings=_HELP)
@click.option("-o", "--output", type=_choice("table", "json"), default="table")
@_common("error")
@_etcd()
def check(output: str, **given: Any) -> int:
    """Look once. Exits 0 healthy, 1 degraded or starting, 2 unhealthy, 3 unknown."""
    from kubevitals.cli.check import look, report

    flags = setup.begin(given)
    settings = setup.checked_settings(flags)
    access = setup.cluster_to_watch(settings, flags, interactive=bool(sys.stdin and sys.stdin.isatty()))
    return report(setup.run(look(settings, access, flags.node_name)), output)


@cli.command()
@_common("info")
@_web(10370)
@_etcd()
def serve(address: str, web_config: Path | None, **given: Any) -> None:
    """Run the exporter. SIGHUP reloads the configuration file."""
    from kubevitals.cli.daemon import Daemon
    from kubevitals.cli.process import map_large_buffers_apart, raise_file_limit
    from kubevitals.engine.monitor import Monitor

    map_large_buffers_apart()
    flags = setup.begin(given)
    load = partial(setup.checked_settings, flags, again=True)
    settings = setup.checked_settings(flags)
    monitor = Monitor(settings, setup.cluster_to_watch(settings, flags), flags.node_name, raise_file_limit())
    setup.run(Daemon("serve", monitor, load).run(address, web_config))


@cli.command()
@_common("info")
@_web(10371)
def agent(address: str, web_config: Path | None, **given: Any) -> None:
    """Watch this node's kubelet, and repair it if the configuration says so."""
    from kubevitals.cli.daemon import Daemon
    from kubevitals.watchdog.agent import Agent

    flags = setup.begin(given)
    load = partial(load_settings, flags, again=True)
    worker = Agent(
        load_settings(flags),
        find_cluster(flags.kubeconfig, flags.context),
        flags.node_name or socket.gethostname().lower(),
    )
    setup.run(Daemon("agent", worker, load).run(address, web_config))


@cli.group()
def config() -> None:
    """Work with configuration files."""


@config.command("check")
@click.argument("file", type=_FILE)
def config_check(file: Path) -> None:
    """Check a configuration file, and the certificates that it names."""
    setup.checked_settings(Sources(config_file=file))
    click.echo(f"{file} is valid")


def _run(command: click.Command, name: str) -> NoReturn:
    """Click's own status for bad usage is 2, which here means unhealthy."""
    try:
        status = command.main(prog_name=name, standalone_mode=False)
    except click.ClickException as error:
        error.show()
        status = BAD_USAGE
    except ConfigError as error:
        click.echo(f"Error: {error}", err=True)
        status = BAD_USAGE
    except click.Abort:
        status = INTERRUPTED
    except Exception:
        traceback.print_exc()
        status = UNKNOWN  # Python's own 1 would read as degraded
    sys.exit(status or 0)


def run_kubevitals() -> NoReturn:
    _run(cli, "kubevitals")


def run_kubectl_plugin() -> NoReturn:
    """`kubectl vitals` is `check`; with a command's name after it, it is that command."""
    names_a_command = sys.argv[1:2] and sys.argv[1] in (*cli.commands, "--version")
    _run(cli if names_a_command else check, "kubectl vitals")
