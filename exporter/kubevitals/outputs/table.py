"""The table that `check` prints: the verdict, a line a component, then each trouble in full."""

from rich.console import Console
from rich.padding import Padding
from rich.table import Table
from rich.text import Text

from kubevitals.model.states import Evidence, State
from kubevitals.model.text import some
from kubevitals.model.verdicts import NodeReport, Snapshot, Verdict

MOST_LISTED = 10
_STYLES = {
    State.HEALTHY: "green",
    State.DEGRADED: "yellow",
    State.UNHEALTHY: "bold red",
    State.STARTING: "blue",
    State.UNKNOWN: "magenta",
}


def print_table(snapshot: Snapshot, console: Console) -> None:
    """Every cell is a Text: a plain string would be read as markup."""
    troubled = [each for each in snapshot.components if each.state is not State.HEALTHY]
    troubled.sort(key=lambda verdict: list(State).index(verdict.state))
    culprits = some(each.name for each in troubled if each.state is snapshot.state)
    console.print(
        Text.assemble("The control plane is ", _state(snapshot.state), f": {culprits}" if culprits else ".")
    )
    overview = _grid("COMPONENT", "STATE", "EVIDENCE", "SUMMARY")
    for verdict in snapshot.components:
        overview.add_row(
            Text(verdict.name), _state(verdict.state), Text(_evidence(verdict)), Text(verdict.message)
        )
    console.print()
    console.print(overview)
    if snapshot.nodes:
        _print_nodes(snapshot.nodes, console)
    for verdict in troubled:
        console.print(
            Text.assemble("\n", (verdict.name, "bold"), " is ", _state(verdict.state), f" ({verdict.reason})")
        )
        console.print(Padding(_particulars(verdict), (0, 0, 0, 2), expand=False))
    for note in snapshot.notes:
        console.print(Text(f"\nNote: {note}"))


def _print_nodes(nodes: NodeReport, console: Console) -> None:
    console.print(Text.assemble(("\nNodes: ", "bold"), nodes.message))
    for row in nodes.troubled[:MOST_LISTED]:
        console.print(Text(f"  {row.name}: {row.message}"))
    if nodes.troubled_count > MOST_LISTED:
        console.print(f"  and {nodes.troubled_count - MOST_LISTED} more")


def _state(state: State) -> Text:
    return Text(state, _STYLES[state])


def _grid(*headings: str, show_header: bool = True) -> Table:
    table = Table(box=None, pad_edge=False, show_header=show_header, header_style="bold")
    for heading in headings[:-1]:
        table.add_column(heading, no_wrap=True)
    table.add_column(headings[-1], overflow="fold")
    return table


def _evidence(verdict: Verdict) -> str:
    used = {each.evidence for each in verdict.replicas} | {verdict.details.get("evidence")}
    return ", ".join(each for each in Evidence if each in used and each is not Evidence.NONE) or "-"


def _particulars(verdict: Verdict) -> Table:
    replicas = [each for each in verdict.replicas if each.state is not State.HEALTHY]
    seen = [
        f"{each.name}: {each.message}"
        + (f" (by {each.evidence})" if each.evidence is not Evidence.NONE else "")
        for each in replicas[:MOST_LISTED]
    ]
    if len(replicas) > MOST_LISTED:
        seen.append(f"and {len(replicas) - MOST_LISTED} more; see -o json")
    rows = {
        "Wrong": verdict.reason.meaning,
        "Seen": "\n".join(seen) or verdict.message,
        "Breaks" if verdict.state is State.UNHEALTHY else "If it fails": verdict.impact,
        "Try": verdict.advice,
    }
    table = _grid("", "", show_header=False)
    for label, text in rows.items():
        if text:
            table.add_row(Text(label, "dim"), Text(text))
    return table
