"""A python-dbusmock template: the parts of systemd and logind that the agent calls.

It runs under the mock's own Python. Calls are appended to a file, for `lab.systemd` to act on.
"""

from pathlib import Path
from typing import Any

import dbus
import dbus.service
from dbusmock import mockobject

BUS_NAME = "org.freedesktop.systemd1"
MAIN_OBJ = "/org/freedesktop/systemd1"
MAIN_IFACE = "org.freedesktop.systemd1.Manager"
SYSTEM_BUS = True
UNIT = f"{MAIN_OBJ}/unit/kubelet_2eservice"
JOB = f"{MAIN_OBJ}/job/1"


def load(mock: Any, parameters: dict[str, str]) -> None:
    def record(call: str) -> None:
        with Path(parameters["calls"]).open("a") as file:
            file.write(f"{call}\n")

    def set_unit(state: str, result: str, started: int) -> None:
        unit.props[f"{BUS_NAME}.Unit"] = {
            "LoadState": "loaded",
            "ActiveState": state,
            "InactiveExitTimestampMonotonic": dbus.UInt64(started),
        }
        unit.props[f"{BUS_NAME}.Service"] = {"Result": result}

    def end_job(result: str) -> None:
        # Another unit's job first: the agent must wait for its own.
        for job, outcome in ((f"{JOB}0", "done"), (JOB, result)):
            mock.EmitSignal(MAIN_IFACE, "JobRemoved", "uoss", [1, job, "kubelet.service", outcome])

    def reboot() -> None:
        record("reboot")
        if Path(parameters["refusal"]).exists():
            raise dbus.exceptions.DBusException(
                "Access denied", name="org.freedesktop.DBus.Error.AccessDenied"
            )

    mock.AddObject(UNIT, f"{BUS_NAME}.Unit", {}, [])
    unit = mockobject.objects[UNIT]
    set_unit("active", "success", 1)
    mock.record, mock.set_unit, mock.end_job = record, set_unit, end_job
    methods = [
        ("LoadUnit", "s", "o", f"ret = {UNIT!r}"),
        ("Subscribe", "", "", ""),
        ("ResetFailedUnit", "s", "", ""),
        ("RestartUnit", "ss", "o", f"self.record('restart ' + args[0]); ret = {JOB!r}"),
        ("LabSetUnit", "sst", "", "self.set_unit(*args)"),
        ("LabEndJob", "s", "", "self.end_job(*args)"),
    ]
    mock.AddMethods(MAIN_IFACE, methods)
    mock.logind = dbus.service.BusName("org.freedesktop.login1", mock.bus_name.get_bus())
    mock.AddObject(
        "/org/freedesktop/login1",
        "org.freedesktop.login1.Manager",
        {},
        [("Reboot", "b", "", "self.reboot()")],
    )
    mockobject.objects["/org/freedesktop/login1"].reboot = reboot
