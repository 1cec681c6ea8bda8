"use strict";

const filter = document.getElementById("filter");
let rows = [];

function rowOf(cluster) {
  const cause = cluster.components.find((each) => each.name === cluster.causes[0]);
  const risk = cluster.risks[0];
  const others = cluster.causes.length > 1 ? ` (also: ${cluster.causes.slice(1).join(", ")})` : "";
  return {
    name: cluster.cluster,
    state: cluster.state,
    cause: cause ? `${cause.name}: ${cause.message}${others}` : "",
    risk: risk ? `Risk: ${risk.subject}: ${risk.message}` : "",
  };
}

function row(each) {
  const link = make("a", "name", each.name);
  link.href = `clusters/${encodeURIComponent(each.name)}/`;
  const summary = make("div", "", each.cause && make("div", "", each.cause), each.risk && make("div", "faint", each.risk));
  return make("div", "row cluster", link, state(each.state), summary);
}

// A state's name matches only that state, so "healthy" does not find the unhealthy ones.
function matches(each, word) {
  return WORST_FIRST.includes(word) ? each.state === word : `${each.name} ${each.cause} ${each.risk}`.toLowerCase().includes(word);
}

function showRows() {
  const words = filter.value.toLowerCase().split(/\s+/).filter(Boolean);
  const shown = rows.filter((each) => words.every((word) => matches(each, word)));
  draw("clusters", shown, (list) => (list.length ? list.map(row) : [make("div", "row faint", "No cluster matches.")]));
}

function verdict({ overall, counts, total, notes }) {
  document.getElementById("verdict").className = overall;
  return [
    make("h1", "", `${total} cluster${total === 1 ? "" : "s"}`),
    make("p", "counts", ...counts.map(([name, count]) => make("span", "", `${count} `, state(name)))),
    ...notes.map((note) => make("p", "", note)),
  ];
}

function show(fleet) {
  rows = fleet.clusters.map(rowOf);
  const counts = WORST_FIRST.map((name) => [name, rows.filter((each) => each.state === name).length]);
  document.title = `${MARKS[fleet.state]} ${fleet.state} · kubevitals`;
  draw("verdict", { overall: fleet.state, counts: counts.filter(([, count]) => count), total: rows.length, notes: fleet.notes }, verdict);
  showRows();
}

filter.addEventListener("input", showRows);
refresh("api/clusters", show);
