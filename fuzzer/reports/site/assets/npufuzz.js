"use strict";

const REFRESH_MILLISECONDS = 3000;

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
  return parameters;
}

function fillForm(form, parameters) {
  form.elements.q.value = parameters.get("q") ?? "";
  for (const select of form.querySelectorAll("select")) {
    const values = parameters.getAll(select.name);
    select.value = values.length > 1 ? null : (values[0] ?? "");
    if (select.selectedIndex < 0) {
      const option = new Option(values.length > 1 ? `${values.length} chosen` : values[0], values[0], true, true);
      option.dataset.values = JSON.stringify(values);
      select.add(option, 1);
    }
  }
}

/** A report has no server, so its list holds every finding, and hides those of other searches and pages. */
function searchInPage(form) {
  const pageSize = Number(form.dataset.pageSize);
  const rows = [...document.querySelectorAll(".findings tbody tr")].map((element) => ({
    element,
    text: `${element.cells[0].textContent} ${element.querySelector(".what").textContent} ${element.dataset.conditions}`.toLowerCase(),
    fields: Object.fromEntries([...element.querySelectorAll("[data-field]")].map((cell) => [cell.dataset.field, cell.textContent])),
  }));

  function show(parameters) {
    const text = (parameters.get("q") ?? "").toLowerCase();
    const filters = [...form.querySelectorAll("select")].map(({ name }) => [name, parameters.getAll(name).filter(Boolean)]);
    const matches = rows.filter(
      (row) => row.text.includes(text) && filters.every(([name, values]) => !values.length || values.includes(row.fields[name])),
    );
    const pages = Math.max(1, Math.ceil(matches.length / pageSize));
    const page = Math.min(Math.max(parseInt(parameters.get("page")) || 1, 1), pages);
    const shown = new Set(matches.slice((page - 1) * pageSize, page * pageSize));
    for (const row of rows) row.element.toggleAttribute("hidden", !shown.has(row));
    const count = `${matches.length.toLocaleString("en")} finding${matches.length === 1 ? "" : "s"}`;
    document.getElementById("count").textContent = `${count}, worst first. Page ${page} of ${pages}.`;
    for (const [relation, other] of [["prev", page - 1], ["next", page + 1]]) {
      const link = document.querySelector(`.paging [rel=${relation}]`);
      parameters.set("page", other);
      link.search = parameters;
      link.hidden = other < 1 || other > pages;
    }
  }

  function update(event) {
    event.preventDefault();
    show(searchOf(form));
    history.replaceState(null, "", `?${searchOf(form)}`);
  }

  for (const name of ["input", "change", "submit"]) form.addEventListener(name, update);
  fillForm(form, new URLSearchParams(location.search));
  show(new URLSearchParams(location.search));
}

function searchOnServer(form) {
  function go(event) {
    event.preventDefault();
    location.search = searchOf(form);
  }
  form.addEventListener("submit", go);
  for (const select of form.querySelectorAll("select")) select.addEventListener("change", go);
}

/** A table stays scrolled as it was. */
function replace(part, next) {
  const places = [...part.querySelectorAll(".flush")].map((box) => [box.scrollLeft, box.scrollTop]);
  part.replaceWith(next);
  next.querySelectorAll(".flush").forEach((box, number) => box.scrollTo(...(places[number] ?? [0, 0])));
}

/** Swaps in the parts of the page that changed. Forms are in none of them, so what is being typed stays. */
async function refresh(pulse) {
  if (!document.hidden) {
    try {
      const response = await fetch(location.origin + location.pathname + location.search);
      if (!response.ok) throw new Error(response.statusText);
      const fresh = new DOMParser().parseFromString(await response.text(), "text/html");
      for (const part of document.querySelectorAll("[data-live]")) {
        const next = fresh.getElementById(part.id);
        if (next && !next.isEqualNode(part)) replace(part, next);
      }
      pulse.textContent = "live";
      pulse.className = "";
    } catch (error) {
      pulse.textContent = `not updating: ${error.message}`;
      pulse.className = "lost";
    }
  }
  setTimeout(refresh, REFRESH_MILLISECONDS, pulse);
}

function chooseTileEdges(select) {
  select.addEventListener("change", () => {
    for (const edges of document.querySelectorAll(`.edges[data-axis=${select.dataset.axis}]`)) {
      edges.classList.toggle("shown", edges.dataset.tile === select.value);
    }
  });
}

/** Only a duplicate has an original, and a disabled field is not sent. */
function askForOriginal({ elements: { status, duplicate_of: original } }) {
  const update = () => (original.disabled = status.value !== "duplicate");
  status.addEventListener("change", update);
  update();
}

document.querySelectorAll("#filters[data-page-size]").forEach(searchInPage);
document.querySelectorAll("#filters:not([data-page-size])").forEach(searchOnServer);
document.querySelectorAll("select[data-axis]").forEach(chooseTileEdges);
document.querySelectorAll("#triage").forEach(askForOriginal);
document.querySelectorAll("#pulse").forEach((pulse) => setTimeout(refresh, REFRESH_MILLISECONDS, pulse));
