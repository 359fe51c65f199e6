// Keys and buttons, and the talk with the server. Nothing is shown as an answer until the server has stored it.

import { Board, element } from "./board.js";
import { openSearch } from "./search.js";

const CLASS_KEYS = "1234567890qwertyiopdfghjklxcvbn";
const NOTES = {
  audit: "A random sample, without suggestions and never trained on. Answer all of it; osal status then gives precision and recall.",
  like: "The most alike come first. Mark those that you want and press their class's key; the rest can stay open. Esc goes back.",
  review: "To change an answer, click its image and press the right key. Esc goes back.",
};
const $ = (id) => document.getElementById(id);
const actions = { confirm: (group) => inTurn(() => confirm(group)), enlarge: () => inTurn(enlarge), inTurn };
const undoable = [];
let names = [];
let board = new Board("batch", "", [], [], actions);
let turn = Promise.resolve();
let era = 0;

async function call(name, body = {}) {
  const request = { method: "POST", body: body instanceof File ? body : JSON.stringify(body) };
  const response = await fetch(`api/${name}`, request).catch(() => {
    throw new Error("osal label is not running");
  });
  const reply = await response.json().catch(() => ({ error: `the server answered ${response.status}` }));
  if (!response.ok) throw new Error(reply.error);
  return reply;
}

// Quick keys and clicks wait for the save before them. Those pressed before a failure or a new board are dropped,
// since they were meant for other images.
function inTurn(action) {
  const pressedIn = era;
  turn = turn.then(async () => {
    if (pressedIn !== era) return;
    try {
      await action();
    } catch (error) {
      era++;
      warn(error.message);
    }
  });
}

const isConflict = (error) => error.message.includes("elsewhere in the meantime");

function warn(text) {
  $("alert").textContent = text;
  $("alert").hidden = !text;
  if (text) $("large").close();
}

function keyOf(name) {
  return name === "unknown" ? "u" : name === "skip" ? "s" : (CLASS_KEYS[names.indexOf(name)] ?? "");
}

function showState(state) {
  document.title = `${state.project} - osal`;
  $("project").textContent = state.project;
  const time = state.seconds_left ? `, about ${Math.ceil(state.seconds_left / 60)} min to go` : "";
  const ready = `${(state.images - state.waiting).toLocaleString("en")} of ${state.images.toLocaleString("en")}`;
  $("embedding").textContent = state.problem || (state.waiting ? `${ready} images are ready${time}.` : "");
  if ($("classes").dataset.shown === JSON.stringify(state.counts)) return;
  $("classes").dataset.shown = JSON.stringify(state.counts);
  names = state.counts.map(([name]) => name);
  const most = Math.max(20, ...state.counts.slice(0, -2).map(([, count]) => count));
  $("classes").replaceChildren(
    ...state.counts.map(([name, count], index) => {
      const bar = element("i", { hidden: index >= names.length - 2 });
      bar.style.width = `${(100 * count) / most}%`;
      const parts = [element("kbd", {}, keyOf(name).toUpperCase()), element("span", {}, name), element("small", {}, count), bar];
      return element("button", { className: "class", title: name, onclick: () => inTurn(() => give(name)) }, ...parts);
    }),
  );
  const reviews = ["Review…", "All answers", "Those that look wrong", ...names];
  $("review").replaceChildren(...reviews.map((text) => new Option(text)));
}

function show(next, note = NOTES[next.kind] ?? "") {
  if (next !== board) era++;
  board = next;
  $("title").textContent = board.title;
  $("note").textContent = note;
  $("groups").replaceChildren(board.node);
  $("older").hidden = !board.older;
  $("large").close();
  scrollTo(0, 0);
  draw();
}

function draw() {
  board.draw();
  $("undo").disabled = !undoable.length;
  if ($("large").open) enlarge();
}

function enlarge() {
  if (!board.cursor) return;
  const { key, id, answer, suggestion } = board.cursor;
  const [image, caption] = $("large").children;
  image.src = `image/${key}?large`;
  caption.textContent = [id, answer || (suggestion && `${suggestion}?`)].filter(Boolean).join("  ·  ");
  if (!$("large").open) $("large").showModal();
}

async function openBatch(request = "batch") {
  const reply = await call(request);
  if (!reply.items) {
    const waiting = new Board("batch", "Choosing images…", [], [], actions);
    show(waiting, "The first batch comes as soon as 500 images are ready.");
    setTimeout(() => inTurn(() => board === waiting && openBatch()), 200);
    return;
  }
  const title = !reply.items.length ? "Nothing is left to ask" : reply.audit ? "Audit" : `Batch ${reply.round}`;
  const next = new Board(reply.audit ? "audit" : "batch", title, reply.items, names, actions);
  const isFirst = !reply.audit && reply.items.length && reply.items.every((item) => !item.suggestion);
  show(next, isFirst ? "Press a key for each image, or mark several and press one. Suggestions begin with the next batch." : undefined);
}

async function openReview(wanted, title, offset = 0) {
  const { items, more } = await call("review", { ...wanted, offset });
  const next = new Board("review", title, items, names, actions);
  // An answer that was changed has left a list of one class, or of suspects.
  const before = items.map((item) => item.answer);
  const stays = (item, index) => wanted.answer === "" || item.answer === before[index];
  next.older = more && (() => openReview(wanted, title, offset + items.filter(stays).length));
  show(next, items.length ? undefined : "There are none. Esc goes back.");
}

async function openLike(request, body, name) {
  const { items } = await call(request, body);
  show(new Board("like", `More like ${name}`, items, [], actions));
}

async function save(changes) {
  $("saved").textContent = "Saving…";
  const answers = changes.map(({ item, answer }) => ({ key: item.key, answer, was: item.answer }));
  try {
    showState(await call("answer", { answers }));
  } catch (error) {
    $("saved").textContent = "Not saved";
    if (board.kind === "batch" && isConflict(error)) await openBatch();
    throw new Error(`Not saved: ${error.message}.`);
  }
  for (const { item, answer, open } of changes) Object.assign(item, { answer, open });
  $("saved").textContent = "Saved";
  warn("");
}

async function answer(items, name) {
  if (!items.length) return;
  const before = items.map((item) => ({ item, answer: item.open ? "" : item.answer, open: item.open }));
  await save(items.map((item) => ({ item, answer: name, open: false })));
  undoable.push({ board, before });
  items.forEach((item) => board.marked.delete(item));
  board.advance();
  draw();
  if (["batch", "audit"].includes(board.kind) && !board.items.some((item) => item.open)) await openBatch();
}

const give = (name) => answer(board.targets, name);
const confirm = (group) => answer(board.confirmable(group), group?.name);

async function undo() {
  const last = undoable.at(-1);
  if (!last) return;
  await save(last.before).catch((error) => {
    if (isConflict(error)) undoable.pop(); // or it would block the steps before it for good
    throw error;
  });
  undoable.pop();
  last.board.cursor = last.before[0].item;
  show(last.board);
}

function search() {
  const add = (name) => inTurn(async () => showState(await call("add_class", { name })));
  openSearch($("search"), names, { choose: (name) => inTurn(() => give(name)), add });
}

const moving = (move) => () => board.cursor && (move(), draw());
const COMMANDS = {
  enter: () => confirm(board.group),
  z: undo,
  m: () => board.cursor && openLike("like", { key: board.cursor.key }, board.cursor.id),
  a: moving(() => board.group.items.filter((item) => item.open).forEach((item) => board.marked.add(item))),
  " ": () => ($("large").open ? $("large").close() : enlarge()),
  escape: () => (board.marked.size ? (board.marked.clear(), draw()) : board.kind !== "batch" && openBatch()),
  arrowleft: moving(() => board.move(-1)),
  arrowright: moving(() => board.move(1)),
  arrowup: moving(() => board.moveRow(-1)),
  arrowdown: moving(() => board.moveRow(1)),
};

addEventListener("keydown", (event) => {
  const key = event.key.toLowerCase();
  const isBrowsers = event.altKey || ((event.ctrlKey || event.metaKey) && key !== "z");
  const isOnControl = event.target.closest?.("select") || (event.target.closest?.("button") && ["enter", " "].includes(key));
  if ($("search").open || isBrowsers || isOnControl || ($("large").open && key === "escape")) return;
  if (key === "/") return event.preventDefault(), search();
  const name = names.find((each) => keyOf(each) === key);
  if (name === undefined && !COMMANDS[key]) return;
  event.preventDefault();
  // A held key would answer images that nobody has looked at, and the larger view shows one image, not its group.
  if (event.repeat && !key.startsWith("arrow")) return;
  if ($("large").open && (name !== undefined || key === "enter")) {
    return inTurn(() => {
      const chosen = name ?? (board.cursor.open && board.cursor.suggestion);
      return chosen && answer([board.cursor], chosen);
    });
  }
  inTurn(COMMANDS[key] ?? (() => give(name)));
});

// A clicked button must not keep the focus, or Enter would press it again.
addEventListener("click", (event) => event.detail && event.target.closest("button")?.blur());
$("large").onclick = () => $("large").close();
$("find").onclick = search;
$("undo").onclick = () => inTurn(undo);
$("older").onclick = () => inTurn(board.older);
$("to-batch").onclick = () => inTurn(openBatch);
$("to-audit").onclick = () => inTurn(() => openBatch("audit"));
$("to-photo").onclick = () => $("photo").click();
$("photo").onchange = ({ target }) => {
  const [photo] = target.files;
  target.value = "";
  inTurn(() => openLike("like_photo", photo, photo.name));
};
$("review").onchange = ({ target }) => {
  const index = target.selectedIndex;
  const wanted = index === 2 ? { suspect: true } : { answer: names[index - 3] ?? "" };
  const title = `Review: ${target.options[index].text}`;
  target.selectedIndex = 0;
  target.blur();
  inTurn(() => openReview(wanted, title));
};

inTurn(async () => (showState(await call("state")), openBatch()));
setInterval(() => call("state").then(showState, () => {}), 2000);
