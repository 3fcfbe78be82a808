"use strict";

const REFRESH_MILLISECONDS = 3000;
const TRIAGE_FIELDS = ["status", "duplicate_of", "note", "revision"];

// Changing a page in place, so that the focus, the scrolling, open sections and selected text all stay.

function keyOf(node) {
  if (!(node instanceof Element)) return node.nodeName;
  return `${node.nodeName} ${node.id || node.dataset.key || node.getAttribute("href") || node.getAttribute("class")}`;
}

/** Makes `node` like `wanted`, and keeps each child that has a like among the wanted ones. */
function patch(node, wanted) {
  if (node.isEqualNode(wanted)) return;
  if (!(node instanceof Element)) {
    node.nodeValue = wanted.nodeValue;
    return;
  }
  for (const name of new Set([...node.getAttributeNames(), ...wanted.getAttributeNames()])) {
    const value = wanted.getAttribute(name);
    if (name === "open" || name === "tabindex" || value === node.getAttribute(name)) continue;
    if (value === null) node.removeAttribute(name);
    else node.setAttribute(name, value);
  }
  const spare = new Map([...node.childNodes].map((child) => [keyOf(child), []]));
  for (const child of node.childNodes) spare.get(keyOf(child)).push(child);
  const pairs = [...wanted.childNodes].map((child) => [spare.get(keyOf(child))?.shift(), child]);
  for (const child of [...spare.values()].flat()) child.remove();
  let next = node.firstChild;
  for (const [kept, child] of pairs) {
    if (kept) patch(kept, child);
    if (kept === next) next = next.nextSibling;
    else node.insertBefore(kept ?? document.importNode(child, true), next);
  }
}

/** An element that is moved loses the focus. If it goes altogether, Tab should go on from the part that held it. */
function keepingFocus(change) {
  const focused = document.activeElement;
  const part = focused.closest("[data-live]");
  change();
  if (!part) return;
  const isShown = (element) => element.getClientRects().length > 0;
  const heir = isShown(focused) ? focused : part.offsetHeight ? part : (document.getElementById("results") ?? part);
  if (heir !== focused) heir.tabIndex = -1;
  if (heir !== document.activeElement) heir.focus({ preventScroll: true });
}

// Live pages.

let latestRequest = 0;

async function fetchPage(options) {
  const response = await fetch(location.origin + location.pathname + location.search, options);
  return [response, new DOMParser().parseFromString(await response.text(), "text/html")];
}

function errorIn(response, page) {
  return page.getElementById("error")?.textContent ?? `${response.status} ${response.statusText}`;
}

/** All parts change together, so the page is never of two moments. */
function showPage(page) {
  document.title = page.title;
  keepingFocus(() => {
    for (const part of document.querySelectorAll("[data-live]")) {
      const wanted = page.getElementById(part.id);
      if (wanted) patch(part, wanted);
    }
  });
  showTileEdges();
}

function showPulse(problem) {
  const pulse = document.getElementById("pulse");
  const text = problem ? `not updating: ${problem}` : "connected";
  if (pulse.textContent !== text) pulse.textContent = text;
  pulse.classList.toggle("lost", Boolean(problem));
}

async function refresh() {
  const request = ++latestRequest;
  try {
    const [response, page] = await fetchPage();
    if (request !== latestRequest) return; // A later search or save has made this answer old.
    if (!response.ok) throw new Error(errorIn(response, page));
    if (response.redirected) history.replaceState(null, "", new URL(response.url).search || location.pathname);
    showPage(page);
    document.dispatchEvent(new CustomEvent("refreshed", { detail: page }));
    showPulse();
  } catch (error) {
    if (request === latestRequest) showPulse(error.message);
  }
}

function stayLive() {
  const refreshIfSeen = () => document.hidden || refresh();
  async function repeat() {
    await refreshIfSeen();
    setTimeout(repeat, REFRESH_MILLISECONDS);
  }
  setTimeout(repeat, REFRESH_MILLISECONDS);
  document.addEventListener("visibilitychange", refreshIfSeen);
}

// The list of findings. The address says what it shows, and the form follows the address.

/** The form's search. An option may stand for several values, as after a click on a count. */
function searchOf(form) {
  const parameters = new URLSearchParams();
  if (form.elements.q.value.trim()) parameters.set("q", form.elements.q.value.trim());
  for (const select of form.querySelectorAll("select")) {
    const several = select.selectedOptions[0].dataset.values;
    for (const value of several ? JSON.parse(several) : [select.value]) {
      if (value) parameters.append(select.name, value);
    }
  }
  const size = new URLSearchParams(location.search).get("per_page");
  if (size) parameters.set("per_page", size);
  return parameters;
}

function fillForm(form) {
  const parameters = new URLSearchParams(location.search);
  form.elements.q.value = parameters.get("q") ?? "";
  for (const select of form.querySelectorAll("select")) {
    const values = parameters.getAll(select.name).filter(Boolean);
    select.querySelector("[data-values]")?.remove();
    select.value = values.length > 1 ? null : (values[0] ?? "");
    if (select.selectedIndex < 0) {
      const option = new Option(values.length > 1 ? `${values.length} chosen` : values[0], values[0], true, true);
      option.dataset.values = JSON.stringify(values);
      select.add(option, 1);
    }
  }
}

/** A report has no server, so its list holds every finding. This gives a function that hides all but the address's. */
function searchInPage(form) {
  const pageSize = Number(form.dataset.pageSize);
  const rows = [...document.querySelectorAll(".findings tbody tr")].map((element) => {
    const [file, ...names] = JSON.parse(element.dataset.targets);
    const cells = [...element.querySelectorAll("[data-field]")].map((cell) => [cell.dataset.field, [cell.textContent]]);
    const target = [file, ...names, ...names.map((name) => `${file}::${name}`)];
    return { element, text: element.dataset.text.toLowerCase(), fields: { ...Object.fromEntries(cells), target } };
  });

  function show() {
    const parameters = new URLSearchParams(location.search);
    const terms = [...(parameters.get("q") ?? "").toLowerCase().matchAll(/"([^"]+)"|(\S+)/g)].map((term) => term[1] ?? term[2]);
    const filters = [...form.querySelectorAll("select")]
      .map(({ name }) => [name, parameters.getAll(name).filter(Boolean)])
      .filter(([, values]) => values.length);
    const matches = rows.filter(
      ({ text, fields }) =>
        terms.every((term) => text.includes(term)) &&
        filters.every(([name, values]) => values.some((value) => fields[name].includes(value))),
    );
    const pages = Math.max(1, Math.ceil(matches.length / pageSize));
    const page = Math.min(Math.max(parseInt(parameters.get("page")) || 1, 1), pages);
    const shown = new Set(matches.slice((page - 1) * pageSize, page * pageSize));
    for (const row of rows) row.element.toggleAttribute("hidden", !shown.has(row));
    document.getElementById("libraries").hidden = terms.length > 0 || filters.length > 0 || page > 1;
    const count = `${matches.length.toLocaleString("en")} finding${matches.length === 1 ? "" : "s"}`;
    document.getElementById("count").textContent = `${count}, worst first. Page ${page} of ${pages}.`;
    if (parameters.has("page") && parameters.get("page") !== String(page)) {
      parameters.set("page", page);
      history.replaceState(null, "", `?${parameters}`);
    }
    for (const [relation, other] of [["prev", page - 1], ["next", page + 1]]) {
      const link = document.querySelector(`.paging [rel=${relation}]`);
      parameters.set("page", other);
      link.search = parameters;
      link.hidden = other < 1 || other > pages;
    }
  }

  show();
  return () => keepingFocus(show);
}

function setUpSearch(form) {
  const isReport = "pageSize" in form.dataset;
  const show = isReport ? searchInPage(form) : refresh;

  async function go(parameters, isTyping) {
    const isNew = String(parameters) !== String(new URLSearchParams(location.search));
    if (isNew) history[isTyping ? "replaceState" : "pushState"](null, "", `?${parameters}`);
    await show();
    form.scrollIntoView({ block: "nearest" });
  }

  form.addEventListener("submit", (event) => {
    event.preventDefault();
    go(searchOf(form));
  });
  for (const select of form.querySelectorAll("select")) select.addEventListener("change", () => go(searchOf(form)));
  if (isReport) form.elements.q.addEventListener("input", () => go(searchOf(form), true));
  document.querySelector("main").addEventListener("click", (event) => {
    const link = event.target.closest("a[href]");
    if (!link?.pathname.endsWith("/index.html") || event.ctrlKey || event.metaKey || event.shiftKey || event.altKey) return;
    event.preventDefault();
    go(new URLSearchParams(link.search));
    fillForm(form);
  });
  addEventListener("popstate", () => {
    fillForm(form);
    show();
  });
  addEventListener("pageshow", () => fillForm(form));
}

// A finding's page.

function showTileEdges() {
  for (const select of document.querySelectorAll("select[data-axis]")) {
    for (const edges of document.querySelectorAll(`.edges[data-axis=${select.dataset.axis}]`)) {
      edges.classList.toggle("shown", edges.dataset.tile === select.value);
    }
  }
}

/** What is typed outlasts Back and a reload. A browser's own memory of a form would not keep its revision with it. */
function keptDraft() {
  const key = `draft ${location.pathname}`;
  function ifAllowed(act) {
    try {
      return act();
    } catch {
      return null; // The storage is full or forbidden.
    }
  }
  return {
    read: () => ifAllowed(() => JSON.parse(sessionStorage.getItem(key))),
    write: (values) => ifAllowed(() => (values ? sessionStorage.setItem(key, JSON.stringify(values)) : sessionStorage.removeItem(key))),
  };
}

function setUpTriage(form) {
  const refusal = document.getElementById("refusal");
  const saving = document.getElementById("saving");
  const draft = keptDraft();
  const valuesOf = ({ elements }) => Object.fromEntries(TRIAGE_FIELDS.map((name) => [name, elements[name].value]));
  const differences = (one, other) => TRIAGE_FIELDS.filter((name) => one[name] !== other[name]);
  let saved = valuesOf(form); // As the server last gave them.
  let untouched = saved; // What the form would hold if nobody had typed in it.
  let isSaving = false;
  const isEdited = () => differences(valuesOf(form), untouched).length > 0;

  function fill(values) {
    for (const name of differences(valuesOf(form), values)) form.elements[name].value = values[name];
    update();
  }

  function update() {
    // Only a duplicate has an original, and a disabled field is not sent.
    form.elements.duplicate_of.disabled = form.elements.status.value !== "duplicate";
    form.querySelector("[type=reset]").hidden = !isEdited();
    if (isEdited()) saving.textContent = "Not saved yet.";
    draft.write(isEdited() && valuesOf(form));
  }

  function showRefusal(...nodes) {
    refusal.replaceChildren(...nodes);
    saving.textContent = "";
    refusal.focus({ preventScroll: true });
    form.scrollIntoView({ block: "nearest" });
    refusal.scrollIntoView({ block: "nearest" });
  }

  async function save() {
    const sent = valuesOf(form);
    const [response, page] = await fetchPage({ method: "POST", body: new URLSearchParams(new FormData(form)) });
    if (!page.getElementById("triage")) throw new Error(errorIn(response, page));
    latestRequest++;
    showPage(page);
    const answer = valuesOf(page.getElementById("triage"));
    const now = valuesOf(form);
    if (response.ok) {
      saved = untouched = answer;
      refusal.replaceChildren();
      saving.textContent = "Saved.";
    }
    if (response.ok || response.status === 409) {
      fill({ ...answer, ...Object.fromEntries(differences(now, sent).map((name) => [name, now[name]])) });
    }
    if (!response.ok) showRefusal(...page.getElementById("refusal").childNodes);
  }

  form.addEventListener("submit", async (event) => {
    event.preventDefault();
    if (isSaving) return;
    isSaving = true;
    saving.textContent = "Saving…";
    try {
      await save();
    } catch (error) {
      const why = error instanceof TypeError ? "the server did not answer" : error.message;
      showRefusal(Object.assign(document.createElement("p"), { className: "problem", role: "alert", textContent: `Not saved: ${why}` }));
    }
    isSaving = false;
  });
  form.addEventListener("reset", (event) => {
    event.preventDefault();
    refusal.replaceChildren();
    saving.textContent = "";
    form.elements.status.focus();
    fill((untouched = saved));
    refresh();
  });
  document.addEventListener("refreshed", ({ detail: page }) => {
    saved = valuesOf(page.getElementById("triage"));
    if (!isEdited() && !isSaving) fill((untouched = saved));
  });
  for (const name of ["input", "change"]) {
    form.addEventListener(name, () => {
      saving.textContent = "";
      update();
    });
  }
  const restore = () => fill(draft.read() ?? valuesOf(form));
  addEventListener("pageshow", restore);
  restore();
}

document.querySelectorAll("#filters").forEach(setUpSearch);
document.querySelectorAll("#triage").forEach(setUpTriage);
document.querySelectorAll("#pulse").forEach(stayLive);
document.addEventListener("change", showTileEdges);
addEventListener("pageshow", showTileEdges);
