// The URL holds all state: q, correct, where, offset, and id, start and end of an open document.
// Text from the index reaches the DOM only as text nodes.

const PAGE_SIZE = 10;
const REFINEMENT_DELAY_MS = 150;
const getElement = (id) => document.getElementById(id);
const queryInput = getElement("query");
let pendingRequests = new AbortController();
let refinementTimer;

function createElement(tag, attributes, ...children) {
  const element = document.createElement(tag);
  for (const [name, value] of Object.entries(attributes)) {
    if (value) element.setAttribute(name, value);
  }
  element.append(...children.filter(Boolean));
  return element;
}

const getState = () => Object.fromEntries(new URLSearchParams(location.search));

/** Return the URL of the current state with `changes`. An empty value removes its key. */
function buildUrl(changes) {
  const entries = Object.entries({ ...getState(), ...changes }).filter(([, value]) => value);
  return `?${new URLSearchParams(entries)}`;
}

const buildSearchUrl = (changes) => buildUrl({ id: "", start: "", end: "", offset: "", ...changes });
const createLink = (href, text) => createElement("a", { href }, text);
const setStatus = (...nodes) => getElement("status").replaceChildren(...nodes);
const renderRuns = (runs) => runs.map((run, index) => (index % 2 ? createElement("mark", {}, run) : run));

async function fetchJson(name, signal) {
  const response = await fetch(`page/${name}${location.search}`, { signal });
  const data = await response.json().catch(() => ({ error: response.statusText }));
  signal.throwIfAborted();
  if (!response.ok) throw new Error(data.error);
  return data;
}

function reportError(error) {
  if (error.name === "AbortError") return;
  setStatus(error instanceof TypeError ? "The server does not answer." : error.message);
}

function renderEntry(entry) {
  const labels = new Set([entry.title, entry.section].filter(Boolean));
  const title = [...labels].join(" › ") || entry.id;
  const source = entry.path && (entry.line ? `${entry.path}:${entry.line}` : entry.path);
  const details = [source, entry.page && `page ${entry.page}`].filter(Boolean).join(" · ");
  const href = buildUrl({ id: entry.id, start: entry.span[0], end: entry.span[1] });
  return createElement("li", {}, createElement(
    "a", { class: "entry", href },
    createElement("div", { class: "entry-title", dir: "auto" }, title),
    createElement("div", { class: "location" }, details),
    createElement("p", { dir: "auto" }, ...renderRuns(entry.runs)),
  ));
}

async function showResults(state, signal) {
  const { entries, corrected, has_more: hasMore } = await fetchJson("results", signal);
  const offset = Number(state.offset ?? 0);
  getElement("results").replaceChildren(...entries.map(renderEntry));
  getElement("pages").replaceChildren(...[
    offset > 0 && createLink(buildUrl({ offset: Math.max(0, offset - PAGE_SIZE) }), "← Previous"),
    hasMore && createLink(buildUrl({ offset: offset + PAGE_SIZE }), "Next →"),
  ].filter(Boolean));
  if (!entries.length) {
    setStatus(offset ? "No more results." : "No results. Try fewer or other words.");
  } else if (corrected) {
    setStatus(
      "Showing results for ", createLink(buildSearchUrl({ q: corrected }), corrected),
      ". Search instead for ", createLink(buildSearchUrl({ correct: "0" }), state.q), ".",
    );
  } else {
    setStatus(`${state.q?.trim() ? "Results" : "Documents"} ${offset + 1} to ${offset + entries.length}`);
  }
}

function renderFacet(field, counts, where) {
  const chips = counts.map(([value, count]) => {
    const isSelected = where[field] === value;
    const changed = JSON.stringify({ ...where, [field]: isSelected ? undefined : value });
    const href = buildSearchUrl({ where: changed === "{}" ? "" : changed });
    const attributes = { class: "chip", href, "aria-current": isSelected && "true" };
    return createElement("a", attributes, String(value), createElement("small", {}, count.toLocaleString()));
  });
  return renderChips(field, chips);
}

const renderChips = (title, chips) =>
  chips.length ? [createElement("h2", {}, title), createElement("div", { class: "chips" }, ...chips)] : [];

async function showRefinements(state, signal) {
  const { name, document_count: count, facets, related } = await fetchJson("refinements", signal);
  const where = JSON.parse(state.where || "{}");
  // A selected value stays visible without matches, so that it can be cleared.
  for (const [field, value] of Object.entries(where)) {
    if (!Object.hasOwn(facets, field)) facets[field] = [];
    if (!facets[field].some(([other]) => other === value)) facets[field].push([value, ""]);
  }
  const words = related.map((word) => createElement("a", { class: "chip", href: buildSearchUrl({ q: word }) }, word));
  getElement("name").textContent = name;
  queryInput.placeholder = `Search ${count.toLocaleString()} document${count === 1 ? "" : "s"}`;
  getElement("refinements").replaceChildren(
    ...Object.entries(facets).flatMap(([field, counts]) => renderFacet(field, counts, where)),
    ...renderChips("Related words", words),
  );
}

async function showDocument(signal) {
  const article = getElement("document");
  article.replaceChildren();
  setStatus();
  getElement("similar").replaceChildren();
  const data = await fetchJson("document", signal);
  const details = [data.path, ...Object.entries(data.metadata).map((pair) => pair.join(": "))];
  const blocks = data.blocks.map((block) => createElement(
    "span", { class: `${block.is_heading ? "heading" : ""} ${block.is_hit ? "hit" : ""}`.trim() },
    ...renderRuns(block.runs),
  ));
  const linkWindow = (start, text) => (start === null ? "" : createLink(buildUrl({ start, end: start + 1 }), text));
  article.append(
    createElement("h1", { dir: "auto" }, data.title ?? data.id),
    createElement("div", { class: "location" }, details.filter(Boolean).join(" · ")),
    linkWindow(data.previous_start, "↑ Earlier text"),
    createElement("div", { class: "text", dir: "auto" }, ...blocks),
    linkWindow(data.next_start, "↓ Later text"),
  );
  article.focus({ preventScroll: true });
  article.querySelector(".hit")?.scrollIntoView({ block: "center" });
  const { entries } = await fetchJson("similar", signal);
  if (entries.length) {
    const list = createElement("ol", {}, ...entries.map(renderEntry));
    getElement("similar").append(createElement("h2", {}, "Similar documents"), list);
  }
}

function renderState(refinementDelay = 0) {
  pendingRequests.abort();
  const { signal } = (pendingRequests = new AbortController());
  const state = getState();
  if (queryInput.value !== (state.q ?? "")) queryInput.value = state.q ?? "";
  document.title = state.q ? `${state.q} – Search` : "Search";
  getElement("search-view").hidden = Boolean(state.id);
  getElement("document-view").hidden = getElement("back").hidden = !state.id;
  getElement("back").href = buildUrl({ id: "", start: "", end: "" });
  (state.id ? showDocument(signal) : showResults(state, signal)).catch(reportError);
  clearTimeout(refinementTimer);
  refinementTimer = setTimeout(() => showRefinements(state, signal).catch(reportError), refinementDelay);
}

function navigate(url) {
  history.pushState(null, "", url);
  scrollTo(0, 0);
  renderState();
}

queryInput.addEventListener("input", () => {
  const url = buildSearchUrl({ q: queryInput.value, correct: "" });
  history[getState().id ? "pushState" : "replaceState"](null, "", url);
  scrollTo(0, 0);
  renderState(REFINEMENT_DELAY_MS);
});

const getEntries = () => [...document.querySelectorAll("#search-view:not([hidden]) .entry")];

getElement("form").addEventListener("submit", (event) => {
  event.preventDefault();
  getEntries()[0]?.focus(); // This also closes a phone's keyboard.
});

document.addEventListener("click", (event) => {
  const link = event.target.closest("a");
  if (!link || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
  event.preventDefault();
  navigate(link.href);
});

document.addEventListener("keydown", (event) => {
  if (event.ctrlKey || event.metaKey || event.altKey || event.isComposing) return;
  const step = { ArrowDown: 1, ArrowUp: -1 }[event.key];
  const entries = getEntries();
  if (step && entries.length) {
    const index = entries.indexOf(document.activeElement) + step;
    (entries[Math.min(index, entries.length - 1)] ?? queryInput).focus();
  } else if (event.key === "Escape" && getState().id) {
    navigate(getElement("back").href);
    queryInput.focus();
  } else if (["/", "Escape"].includes(event.key) && document.activeElement !== queryInput) {
    queryInput.focus();
    queryInput.select();
  } else {
    return;
  }
  event.preventDefault();
});

addEventListener("popstate", () => renderState());
renderState();
