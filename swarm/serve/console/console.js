
// The console. All HTML comes from the server, which has escaped every text in it.
const BUSY_MS = 250;
const IDLE_MS = 2000;
const DAY_MS = 86_400_000;
const STEADY_MS = 700; // for which a card must have stood still before it takes a click
const RUN_PANELS = ["outcome", "rules", "route", "budget", "contract", "findings", "hops"];

const base = location.pathname.replace(/\/$/, "");
const $ = (id) => document.getElementById(id);
const address = () => new URLSearchParams(location.search);
const isNarrow = () => matchMedia("(max-width: 1040px)").matches;
const shown = new WeakMap(); // the HTML that each element was last given
let view; // what is open: the run, its conversation, the operator's key for that, and the version on the page
let turnsByName = new Map(); // the completed turns on the page, which the server need not send again
let unsent; // the message being sent and its key, so that sending it again starts no second run
let timer;
let round = 0;
let listedAt = 0;
let listedFor; // the address whose runs and costs are on the page
let shownAddress;
let holds = 0; // reasons why no card takes a click now

function newKey() {
  return [...crypto.getRandomValues(new Uint32Array(3))].map((part) => part.toString(36)).join("");
}

async function ask(path, body) {
  const headers = { "Content-Type": "application/json" };
  if (sessionStorage.token) headers.Authorization = `Bearer ${sessionStorage.token}`;
  const sent = body && { method: "POST", body: JSON.stringify(body) };
  const response = await fetch(`${base}/${path}`, { headers, ...sent }).catch(() => null);
  const answer = await response?.json().catch(() => null);
  if (response?.ok && answer) return answer;
  throw Object.assign(new Error(answer?.error?.message ?? "The server cannot be reached."), { code: answer?.error?.code });
}

function complain(message, from) {
  $("trouble").textContent = message;
  $("trouble").hidden = !message;
  $("trouble").dataset.from = from;
}

// Putting HTML in place. What has not changed is left alone, with its selection and what was typed into it.

function folds(element) {
  const counts = new Map();
  return [...element.querySelectorAll("details")].map((fold) => {
    const within = fold.closest("[id]").id;
    counts.set(within, (counts.get(within) ?? 0) + 1);
    return [`${within} ${counts.get(within)}`, fold];
  });
}

// The same for a control and for the one that is drawn in its place.
function nameOf(control) {
  const card = control.closest(".decision")?.dataset;
  const link = control.matches("a") && control.textContent;
  return JSON.stringify([control.id, control.tagName, link, { ...card }, { ...control.dataset }]);
}

function put(element, html = "") {
  if (shown.get(element) === html) return false;
  const wasOpen = new Map(folds(element).map(([name, fold]) => [name, fold.open]));
  const focused = element.contains(document.activeElement) && nameOf(document.activeElement);
  shown.set(element, html);
  element.innerHTML = html;
  for (const field of element.querySelectorAll("input")) field.value = sessionStorage.getItem(nameOf(field)) ?? "";
  if (focused) {
    const again = [...element.querySelectorAll("a, button, input")].find((each) => nameOf(each) === focused);
    (again ?? element.querySelector("article"))?.focus({ preventScroll: true });
  }
  for (const [name, fold] of folds(element)) fold.open = wasOpen.get(name) ?? fold.open;
  return true;
}

// A card that has just appeared or moved may be under a pointer that was aimed at another.

function cardPlaces() {
  const cards = [...document.querySelectorAll(".decision")];
  return JSON.stringify(cards.map((card) => [{ ...card.dataset }, card.getBoundingClientRect().bottom]));
}

function holdCards(change) {
  holds += change;
  for (const button of document.querySelectorAll(".decision button")) button.disabled = holds > 0;
}

function putTurns(turns) {
  const list = $("turns");
  const before = cardPlaces();
  const wasAtEnd = list.scrollHeight - list.scrollTop - list.clientHeight < 40;
  while (list.children.length > turns.length) list.lastChild.remove();
  while (list.children.length < turns.length) list.append(document.createElement("div"));
  turns.forEach((html, at) => put(list.children[at], html));
  const current = list.querySelector("[aria-current]");
  if (current && (wasAtEnd || !view.isInSight)) {
    // scrollIntoView would move the page too.
    const [outer, inner] = [list, current].map((each) => each.getBoundingClientRect());
    if (inner.bottom > outer.bottom || inner.top < outer.top) list.scrollTop += inner.bottom - outer.bottom;
    view.isInSight = true;
  }
  const hasMoved = cardPlaces() !== before;
  holdCards(hasMoved ? 1 : 0);
  if (hasMoved) setTimeout(holdCards, STEADY_MS, -1);
}

function putWhose(caller) {
  let title = caller ? `Conversation of ${caller}` : "Stored run";
  if (view.key) title = view.run ? "Your conversation" : "New conversation";
  $("whose").textContent = title;
  $("composer").hidden = $("notice").hidden = !view.key;
  $("examples").hidden = Boolean(view.run);
}

// Keeping up with the server.

function showConsole() {
  $("console").hidden = false;
  $("sign-in").hidden = true;
  $("sign-out").hidden = !sessionStorage.token;
}

async function refreshView(mine) {
  if (Date.now() > view.expiresAt) view.version = "";
  const { run, conversation = "", version = "" } = view;
  const has = [...turnsByName.keys()].join(".");
  const answer = await ask(`view?${new URLSearchParams({ run, conversation, seen: version, has })}`);
  if (mine !== round || !answer.turns) return answer;
  showConsole();
  // One's own conversation is followed when it goes on in another tab. A customer's stays where the operator put it.
  if (answer.key && view.latest === run && answer.latest !== run) {
    open(answer.latest, { conversation, replace: true });
    view.key = answer.key;
    return answer;
  }
  Object.assign(view, { version: answer.version, conversation: answer.conversation ?? "", key: answer.key });
  view.latest = answer.latest;
  view.expiresAt = Date.now() + 1000 * (answer.expiresIn ?? Infinity);
  const turns = answer.turns.map(([name, html]) => [name, html ?? turnsByName.get(name)]);
  turnsByName = new Map(turns.filter(([name]) => name));
  putWhose(answer.caller);
  putTurns(turns.map(([, html]) => html));
  for (const name of RUN_PANELS) if (put($(name), answer.panels[name])) lines.clear(); // those of restore.js
  if (view.goTo && isNarrow()) $(view.goTo).scrollIntoView();
  view.goTo = null;
  return answer;
}

// A search and the costs may read every row of the store, so they are asked for once for each address.
async function refreshList(mine) {
  const asked = address();
  const wanted = location.search;
  const isNew = listedFor !== wanted;
  if (!isNew && [...asked.keys()].some((name) => name !== "run")) asked.set("only", "waiting");
  const wantsCosts = isNew && asked.get("view") === "costs";
  const [answer, costs] = await Promise.all([ask(`runs?${asked}`), wantsCosts ? ask(`costs?${asked}`) : {}]);
  if (mine !== round) return;
  listedAt = Date.now();
  listedFor = wanted;
  $("team").textContent = answer.team;
  $("notice").textContent = answer.notice;
  document.title = `${answer.team} · Console`;
  for (const [name, html] of Object.entries({ ...answer.panels, ...costs.panels })) put($(name), html);
  $("figures").ariaBusy = false;
  if ($("examples").children.length) return;
  for (const text of answer.examples) {
    $("examples").append(Object.assign(document.createElement("button"), { textContent: text, onclick: () => say(text) }));
  }
}

async function refresh() {
  clearTimeout(timer);
  const mine = ++round;
  let atWork = false;
  try {
    if (view.run) atWork = (await refreshView(mine)).atWork;
    if (mine === round && (!atWork || Date.now() - listedAt > IDLE_MS)) await refreshList(mine);
    if (mine !== round) return;
    showConsole();
    if ($("trouble").dataset.from === "refresh") complain("");
  } catch (error) {
    if (mine !== round) return;
    if (error.code === "unauthenticated" || error.code === "forbidden") return askForToken(error);
    if (error.code === "not_found" || error.code === "invalid_filter") {
      // The address that failed is replaced, so that Back does not lead to it again.
      if (error.code === "not_found") open(null, { replace: true });
      else go(new URLSearchParams(), { replace: true });
      return complain(error.code === "not_found" ? "There is no such run." : error.message, "action");
    }
    complain(error.message, "refresh");
  }
  if (mine === round) timer = setTimeout(refreshIfSeen, atWork ? BUSY_MS : IDLE_MS);
}

function refreshIfSeen() {
  if (!document.hidden) refresh();
}

function askForToken(error) {
  const wasTried = sessionStorage.token || error.code === "forbidden";
  complain(wasTried ? error.message : "", "refresh");
  sessionStorage.removeItem("token");
  $("console").hidden = true;
  $("sign-in").hidden = false;
  $("token").focus();
}

// The address says all that is shown: the run or the costs, and the filters.

function go(wanted, { replace = false, ...options } = {}) {
  const url = wanted.size ? `?${wanted}` : base;
  const isSame = `${wanted}` === `${address()}`;
  history[replace || isSame ? "replaceState" : "pushState"](null, "", url);
  show(options);
}

// `conversation` is given if the run is a turn of the one that is shown. Any other's cards go before the answer comes.
function show({ conversation, goTo, afresh = false } = {}) {
  const asked = address();
  const isCosts = asked.get("view") === "costs";
  const run = (!isCosts && asked.get("run")) || undefined;
  if (afresh || !view || run !== view.run) {
    view = run ? { run, conversation, goTo } : { key: newKey() };
    if (!run || conversation === undefined) { // emptying the panels for a later turn would make a phone's page jump
      for (const name of RUN_PANELS) put($(name));
      putTurns([]);
      putWhose();
    }
  }
  $("costs").hidden = !isCosts;
  $("talk").hidden = $("run").hidden = isCosts;
  $("figures").ariaBusy = isCosts;
  for (const field of document.querySelectorAll(".filters [name]")) {
    const value = asked.get(field.name) ?? "";
    if (field.value !== value) field.value = value;
  }
  listedAt = 0;
  listedFor = undefined;
  shownAddress = location.search;
  refresh();
}

function changed(changes) {
  const wanted = address();
  for (const [name, value] of Object.entries(changes)) value ? wanted.set(name, value) : wanted.delete(name);
  return wanted;
}

function open(run, options) {
  go(changed({ run, view: null, all: null, rows: null }), { afresh: true, ...options });
}

function filterBy(field) {
  complain("");
  go(changed({ [field.name]: field.value.trim(), page: null }), { replace: field.type === "date" });
}

// What the operator does.

async function act(control, path, body) {
  complain("");
  control.disabled = true;
  try {
    return await ask(path, body);
  } catch (error) {
    complain(error.message, "action");
  } finally {
    control.disabled = false;
  }
}

async function say(text) {
  const conversation = view.key;
  if (!conversation) return;
  if (unsent?.text !== text || unsent.conversation !== conversation) unsent = { conversation, key: newKey(), text };
  const answer = await act($("composer").querySelector("button"), "say", unsent);
  if (!answer) return;
  unsent = null;
  if ($("text").value === text) $("text").value = "";
  keepTyped($("text"));
  if (view.key !== conversation) return;
  open(answer.run, { conversation: answer.conversation });
  view.key = conversation;
}

async function rule(button, path, body) {
  const from = view;
  holdCards(1);
  const isStored = await act(button, path, body);
  holdCards(0);
  setTimeout(holdCards, STEADY_MS, -1);
  if (isStored && view === from) open(body.run, { conversation: view.conversation });
  else refresh();
}

function decide(button) {
  const card = button.closest(".decision");
  const { run, pending } = card.dataset;
  const reason = card.querySelector("input").value;
  rule(button, "decide", { run, id: pending, answer: JSON.parse(button.dataset.answer), reason });
}

function settle(button) {
  const { run, write } = button.closest(".decision").dataset;
  rule(button, "settle", { run, key: write, happened: JSON.parse(button.dataset.happened) });
}

function cancel(button) {
  const question = `${$("whose").textContent}: cancel this run? The writes that it has made stay.`;
  if (confirm(question)) act(button, "cancel", { run: button.dataset.cancel }).then(refresh);
}

function keepTyped(field) {
  if (field.value) sessionStorage.setItem(nameOf(field), field.value);
  else sessionStorage.removeItem(nameOf(field));
}

function follow(link, event) {
  if (event.ctrlKey || event.metaKey || event.shiftKey) return;
  event.preventDefault();
  const wanted = new URLSearchParams(link.getAttribute("href"));
  go(wanted);
  if (link.closest("#pager")) $("runs").scrollTop = link.closest("nav").scrollTop = 0;
  else if (!wanted.has("all")) $("costs").scrollTop = document.documentElement.scrollTop = 0;
}

function openFrom(button) {
  if (button.closest("#turns")) open(button.dataset.open, { conversation: view.conversation });
  else open(button.dataset.open, { goTo: button.closest("#costs") ? "run" : "talk" });
}

document.addEventListener("input", ({ target }) => target.matches("#text, .decision input") && keepTyped(target));
document.addEventListener("change", ({ target }) => target.matches(".filters [name]") && filterBy(target));
document.addEventListener("click", (event) => {
  const link = event.target.closest('a[href^="?"]');
  if (link) return follow(link, event);
  const button = event.target.closest("button");
  if (!button || event.detail > 1) return; // the second half of a double click may land on another button
  if (button.dataset.open) openFrom(button);
  if (button.dataset.answer) decide(button);
  if (button.dataset.happened) settle(button);
  if (button.dataset.resume) act(button, "resume", { run: button.dataset.resume }).then(refresh);
  if (button.dataset.cancel) cancel(button);
});

function onSubmit(id, handle) {
  $(id).onsubmit = (event) => {
    event.preventDefault();
    handle();
  };
}

onSubmit("composer", () => say($("text").value));
onSubmit("find", () => filterBy($("find").elements.words));
onSubmit("period", () => {});
onSubmit("sign-in", () => {
  sessionStorage.token = $("token").value.trim().replace(/[^!-~]/g, "?"); // a header takes nothing else
  $("token").value = "";
  refresh();
});
$("text").onkeydown = (event) => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("new").onclick = () => {
  open(null);
  $("text").focus();
};
$("show-costs").onclick = () => {
  const since = address().get("since") ?? (!address().has("until") && new Date(Date.now() - 29 * DAY_MS).toISOString().slice(0, 10));
  go(changed({ view: "costs", since, run: null, page: null }));
};
$("sign-out").onclick = () => {
  sessionStorage.clear();
  location.replace(base);
};
$("trouble").onclick = () => complain("");
document.addEventListener("visibilitychange", refreshIfSeen);

addEventListener("popstate", () => {
  if (location.search === shownAddress) return; // a link to a hop changes only the fragment
  complain("");
  show();
});
$("text").value = sessionStorage.getItem(nameOf($("text"))) ?? "";
show();
