
// The console. All HTML comes from the server, which has escaped every text in it.
const BUSY_MS = 250;
const IDLE_MS = 2000;
const STEADY_MS = 700; // for which a card must have stood still before it takes a click
const RUN_PANELS = ["outcome", "route", "budget", "contract", "findings", "hops"];

const base = location.pathname.replace(/\/$/, "");
const $ = (id) => document.getElementById(id);
const shown = new WeakMap(); // the HTML that each element was last given
let view; // what is open: the run, its conversation, the operator's key for that, and the version on the page
let unsent; // the message being sent and its key, so that sending it again starts no second run
let timer;
let round = 0;
let listedAt = 0;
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

function put(element, html = "") {
  if (shown.get(element) === html) return false;
  const wasOpen = new Map(folds(element).map(([name, fold]) => [name, fold.open]));
  shown.set(element, html);
  element.innerHTML = html;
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
  if (wasAtEnd) list.querySelector("[aria-current]")?.scrollIntoView({ block: "nearest" });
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

async function refreshView(mine) {
  if (Date.now() > view.expiresAt) view.version = "";
  const { run, conversation = "", version = "" } = view;
  const answer = await ask(`view?${new URLSearchParams({ run, conversation, seen: version })}`);
  if (mine !== round || !answer.turns) return answer;
  Object.assign(view, { version: answer.version, conversation: answer.conversation ?? "", key: answer.key });
  view.expiresAt = Date.now() + 1000 * (answer.expiresIn ?? Infinity);
  putWhose(answer.caller);
  putTurns(answer.turns);
  for (const name of RUN_PANELS) if (put($(name), answer.panels[name])) lines.clear(); // those of restore.js
  return answer;
}

async function refreshList() {
  const answer = await ask(`runs?${new URLSearchParams({ state: $("state").value, run: view.run ?? "" })}`);
  listedAt = Date.now();
  $("team").textContent = answer.team;
  $("notice").textContent = answer.notice;
  document.title = `${answer.team} · Console`;
  for (const [name, html] of Object.entries(answer.panels)) put($(name), html);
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
    if (!atWork || Date.now() - listedAt > IDLE_MS) await refreshList();
    $("console").hidden = false;
    $("sign-in").hidden = true;
    if ($("trouble").dataset.from === "refresh") complain("");
  } catch (error) {
    if (mine !== round) return;
    if (error.code === "unauthenticated" || error.code === "forbidden") return askForToken(error);
    if (error.code === "not_found") {
      open(null);
      return complain("There is no such run.", "action");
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

// `conversation` is given if the run is a turn of the one that is shown. Any other's cards go before the answer comes.
function open(run, { conversation, remember = true } = {}) {
  view = run ? { run, conversation } : { key: newKey() };
  if (remember) history.pushState(null, "", run ? `?${new URLSearchParams({ run })}` : base);
  for (const name of RUN_PANELS) put($(name));
  if (!run || conversation === undefined) {
    putTurns([]);
    putWhose();
  }
  listedAt = 0;
  refresh();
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

document.addEventListener("click", ({ target, detail }) => {
  const button = target.closest("button");
  if (!button || detail > 1) return; // the second half of a double click may land on another button
  if (button.dataset.open) open(button.dataset.open, button.closest("#turns") ? { conversation: view.conversation } : {});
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
onSubmit("find", () => open($("wanted").value.trim()));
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
$("state").onchange = () => {
  listedAt = 0;
  refresh();
};
$("trouble").onclick = () => complain("");
document.addEventListener("visibilitychange", refreshIfSeen);

function openAddress() {
  const run = new URLSearchParams(location.search).get("run");
  if (!view || run !== (view.run ?? null)) open(run, { remember: false }); // a link to a hop changes only the fragment
}

addEventListener("popstate", openAddress);
openAddress();
