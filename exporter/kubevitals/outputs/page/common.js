"use strict";

const REFRESH_MS = 2000;
const STALE_MS = 8000;
const MARKS = { unhealthy: "✖", degraded: "▲", unknown: "?", starting: "…", healthy: "✔" };
const WORST_FIRST = Object.keys(MARKS);

const drawn = new Map(); // what each section last showed
let answeredAt = null;
let failure = "";

// Strings become text nodes, so nothing from the cluster is ever read as markup.
function make(tag, className, ...children) {
  const element = document.createElement(tag);
  element.className = className;
  element.append(...children.filter(Boolean));
  return element;
}

const text = (content, className = "") => make("span", className, content);
const state = (name) => text(`${MARKS[name]} ${name}`, `state ${name}`);
const when = (stamp) => new Date(stamp).toLocaleString();

// A section that has not changed is left alone, so that selections and focus survive.
function draw(id, data, build) {
  const key = JSON.stringify(data);
  if (drawn.get(id) !== key) {
    drawn.set(id, key);
    document.getElementById(id).replaceChildren(...build(data).filter(Boolean));
  }
}

function showStaleness() {
  const age = answeredAt === null ? null : Date.now() - answeredAt;
  const stale = age === null ? Boolean(failure) : age > STALE_MS;
  const banner = document.getElementById("stale");
  banner.hidden = !stale;
  document.body.classList.toggle("is-stale", stale);
  if (stale) {
    const since = age === null ? "No data yet" : `Stale: this page shows the state at ${new Date(answeredAt).toLocaleTimeString()}`;
    const message = `${since}. ${failure || "Asking again…"}`;
    if (banner.textContent !== message) banner.textContent = message;
    document.title = "stale · kubevitals";
  }
}

async function refresh(path, show) {
  try {
    // Built from the path alone: fetch refuses a URL that carries the reader's password.
    const url = new URL(path, location.origin + location.pathname);
    const reply = await fetch(url, { signal: AbortSignal.timeout(STALE_MS) });
    if (reply.ok) {
      show(await reply.json());
      [answeredAt, failure] = [Date.now(), ""];
      document.getElementById("updated").textContent = `as of ${new Date().toLocaleTimeString()}`;
    } else {
      failure = `kubevitals says: ${(await reply.text()).slice(0, 200)}`;
    }
  } catch {
    failure = "kubevitals does not answer.";
  }
  showStaleness();
  setTimeout(refresh, REFRESH_MS, path, show);
}

setInterval(showStaleness, 1000);
