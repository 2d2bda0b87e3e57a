// Keeps a page up to date, and adds a few conveniences. Every page also works without this script.
"use strict";

/** The server sends something every 2 s. After this long a silence, the stream counts as dead. */
const STALE_AFTER_MS = 6000;
const RECONNECT_AFTER_MS = 1000;
/** The shortest time between two summaries for a screen reader. */
const SUMMARY_INTERVAL_MS = 10000;

/** @param {string} id @returns {HTMLElement} */
const byId = (id) => /** @type {HTMLElement} */ (document.getElementById(id));

/** Changes `node` to look like `wanted`, keeping the focus and what the user has typed or opened.
 * @param {Node} node @param {Node} wanted @returns {void} */
function update(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (!(node instanceof Element && wanted instanceof Element)) {
    node.nodeValue = wanted.nodeValue;
    return;
  }

  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    const belongsToUser = name === "open" || name === "tabindex";
    if (belongsToUser || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  updateChildren(node, [...wanted.childNodes]);
}

/** A child with an ID stays the same element wherever it moves, so a link never changes under the focus.
 * @param {Element} parent @param {Node[]} wantedChildren @returns {void} */
function updateChildren(parent, wantedChildren) {
  /** @param {Node} node @returns {string} */
  const idOf = (node) => (node instanceof Element ? node.id : "");
  const withId = new Map([...parent.children].map((child) => [child.id, child]));

  let next = parent.firstChild;
  for (const wanted of wantedChildren) {
    const known = idOf(wanted) ? withId.get(idOf(wanted)) : next;
    const isSame = known && known.nodeName === wanted.nodeName && idOf(known) === idOf(wanted);
    const child = isSame ? known : wanted;
    withId.delete(idOf(wanted));

    if (child === next) next = next.nextSibling;
    else parent.insertBefore(child, next);
    if (isSame) update(child, wanted);
  }
  while (next) {
    const surplus = next;
    next = next.nextSibling;
    surplus.remove();
  }
}

/** Shows the regions that have changed. `null` stands for one that has not.
 * @param {HTMLElement} main @param {(string | null)[]} regions @returns {void} */
function showRegions(main, regions) {
  const focused = document.activeElement;
  regions.forEach((html, index) => {
    if (html === null) return;
    const template = document.createElement("template");
    template.innerHTML = html;
    const wanted = /** @type {Element} */ (template.content.firstElementChild);

    const shown = main.children[index];
    if (!shown) main.append(wanted);
    else if (shown.nodeName === wanted.nodeName) update(shown, wanted);
    else shown.replaceWith(wanted);
  });
  while (main.children.length > regions.length) main.lastElementChild?.remove();

  if (focused instanceof HTMLElement && focused !== document.activeElement) focused.focus({ preventScroll: true });
  makeGridOneTabStop();
}

/** @param {string} tone @param {string} label @param {string} warning @returns {void} */
function showStreamState(tone, label, warning = "") {
  const stream = byId("stream");
  if (stream.textContent !== label) stream.textContent = label;
  stream.className = `stream mark ${tone}`;

  const stale = byId("stale");
  if (stale.textContent !== warning) stale.textContent = warning;
  stale.hidden = !warning;
}

/** Follows the page's stream of changes, and reconnects whenever that ends or falls silent.
 * @param {HTMLElement} main @returns {void} */
function follow(main) {
  /** @type {EventSource | undefined} */
  let source;
  let timer = 0;
  let lastUpdate = new Date();
  let lastSummary = Date.now();

  const disconnect = () => {
    source?.close();
    clearTimeout(timer);
  };

  const recover = async () => {
    disconnect();
    timer = setTimeout(connect, RECONNECT_AFTER_MS);
    const since = `This page has not been updated since ${lastUpdate.toLocaleTimeString()}.`;
    const answer = await fetch("/session", { signal: AbortSignal.timeout(RECONNECT_AFTER_MS) }).catch(() => null);
    if (answer?.status === 401) {
      disconnect();
      showStreamState("bad", "Logged out", `${since} Open the last link that muster console has printed.`);
    } else if (source?.readyState !== EventSource.OPEN) {
      showStreamState("warn", "Stale", `${since} The console does not answer. Reconnecting.`);
    }
  };

  /** @param {MessageEvent<string>} event @returns {void} */
  const receive = (event) => {
    clearTimeout(timer);
    timer = setTimeout(recover, STALE_AFTER_MS);
    lastUpdate = new Date();

    const page = JSON.parse(event.data);
    showRegions(main, page.regions);
    main.dataset.version = event.lastEventId;
    document.title = `${page.title} · Muster`;
    showStreamState(page.isCurrent ? "ok" : "warn", page.isCurrent ? "Live" : "Stale");

    if (Date.now() - lastSummary > SUMMARY_INTERVAL_MS && byId("summary").textContent !== page.summary) {
      byId("summary").textContent = page.summary;
      lastSummary = Date.now();
    }
  };

  const connect = () => {
    disconnect();
    // A browser opens only six connections to a host, so a tab in the background gives its own up.
    if (document.hidden) return showStreamState("idle", "Connecting");

    const url = new URL(location.href);
    url.hash = "";
    url.searchParams.set("shown", main.dataset.version ?? "");
    source = new EventSource(url);
    source.onmessage = receive;
    source.onerror = recover;
    timer = setTimeout(recover, 2 * STALE_AFTER_MS);
  };

  document.addEventListener("visibilitychange", connect);
  connect();
}

/** Lets Tab pass the grid of sites in one step. @returns {void} */
function makeGridOneTabStop() {
  const cells = /** @type {HTMLElement[]} */ ([...document.querySelectorAll(".grid > a")]);
  const current = cells.find((cell) => cell === document.activeElement) ?? cells[0];
  for (const cell of cells) {
    const wanted = cell === current ? 0 : -1;
    if (cell.tabIndex !== wanted) cell.tabIndex = wanted;
  }
}

/** @param {KeyboardEvent} event @returns {void} */
function moveInGrid(event) {
  const cell = event.target;
  const grid = cell instanceof HTMLElement && cell.closest(".grid");
  if (!grid || event.altKey) return;

  const cells = /** @type {HTMLElement[]} */ ([...grid.children]);
  const columns = getComputedStyle(grid).gridTemplateColumns.split(" ").length;
  /** @type {Record<string, number>} */
  const steps = { ArrowLeft: -1, ArrowRight: 1, ArrowUp: -columns, ArrowDown: columns };
  const next = cells[cells.indexOf(cell) + steps[event.key]];
  if (next) {
    event.preventDefault();
    next.focus();
    makeGridOneTabStop();
  }
}

/** @param {MouseEvent} event @returns {Promise<void>} */
async function copyCommand(event) {
  const button = event.target instanceof Element && event.target.closest(".copy");
  const code = button && button.previousElementSibling;
  if (!code) return;

  // Without HTTPS, browsers offer the clipboard only on loopback. The selection can be copied by hand.
  getSelection()?.selectAllChildren(code);
  await navigator.clipboard.writeText(code.textContent ?? "");
  button.textContent = "Copied";
  setTimeout(() => (button.textContent = "Copy"), 2000);
}

/** @returns {void} */
function switchTheme() {
  const { dataset } = document.documentElement;
  const isDark = dataset.theme ? dataset.theme === "dark" : matchMedia("(prefers-color-scheme: dark)").matches;
  dataset.theme = isDark ? "light" : "dark";
  localStorage.setItem("theme", dataset.theme);
}

// This part runs before the page is drawn, so that it never flashes in the other theme.
document.documentElement.classList.add("scripted");
document.documentElement.dataset.theme = localStorage.getItem("theme") ?? "";

document.addEventListener("DOMContentLoaded", () => {
  const theme = document.getElementById("theme");
  theme?.removeAttribute("hidden");
  theme?.addEventListener("click", switchTheme);
  document.addEventListener("click", copyCommand);
  document.addEventListener("keydown", moveInGrid);
  makeGridOneTabStop();

  const main = byId("main");
  if (main.dataset.version) follow(main);
});
