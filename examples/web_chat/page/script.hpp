#pragma once

#include <string_view>

namespace chat::page {

inline constexpr std::string_view script = R"js(
// Users' text reaches the document only as text nodes. The frames are described in protocol.hpp.

const maxName = 64, maxText = 4000, maxFile = 8 << 20, maxShown = 1000;
const $ = id => document.getElementById(id);
const byteLength = text => new TextEncoder().encode(text).length;

const rooms = new Set(["general", "random"]);
let me = null;
let visit = null;

// Drawing

function element(tag, properties, ...children) {
  const made = Object.assign(document.createElement(tag), properties);
  made.append(...children);
  return made;
}

function avatar(name) {
  const letters = [...name];
  const made = element("span", {className: "avatar", ariaHidden: true}, letters[0].toUpperCase());
  const hue = letters.reduce((sum, letter) => (sum * 31 + letter.codePointAt(0)) % 360, 0);
  made.style.setProperty("--hue", hue);
  return made;
}

function formatSize(bytes) {
  if (bytes < 1000) return `${bytes} B`;
  return bytes < 1e6 ? `${(bytes / 1e3).toFixed(1)} kB` : `${(bytes / 1e6).toFixed(1)} MB`;
}

function formatTime(time) {
  const date = new Date(time);
  const isToday = date.toDateString() === new Date().toDateString();
  return date.toLocaleString([], {dateStyle: isToday ? undefined : "medium", timeStyle: "short"});
}

function article(author, when, content) {
  return element("article", {}, avatar(author),
    element("header", {}, element("bdi", {className: "author"}, author), element("time", {}, when)),
    element("p", {className: "text", dir: "auto"}, content));
}

function showMessage(message, previous) {
  const content = message.file_size === undefined ? message.text :
    element("a", {href: `/api/files/${message.id}`, target: "_blank"},
      element("bdi", {}, message.text),
      element("span", {className: "size"}, formatSize(message.file_size)));
  const shown = article(message.author, formatTime(message.time), content);
  if (previous?.author === message.author && message.time - previous.time < 300_000)
    shown.className = "continued";
  const view = $("scroller");
  const wasAtEnd = view.scrollHeight - view.scrollTop - view.clientHeight < 80;
  $("messages").append(shown);
  if ($("messages").childElementCount > maxShown) $("messages").firstChild.remove();
  $("messages").firstChild.className = "";
  if (wasAtEnd) view.scrollTop = view.scrollHeight;
}

function showRooms() {
  $("rooms").replaceChildren(...[...rooms].map(room => element("a",
    {href: `#${encodeURIComponent(room)}`, ariaCurrent: room === visit?.room ? "page" : null},
    room)));
}

function showState(state, text) {
  $("state").dataset.state = state;
  $("state").textContent = text;
}

function showNotice(text) {
  $("notice").textContent = text;
}

// The connection

// One stay in a room. Posts go out one at a time, and stay in the outbox until they are
// acknowledged. One that is sent again keeps its key, so the server stores it once.
class Visit {
  outbox = [];
  inFlight = null;
  // Acknowledged posts by id, which are shown as pending until their message comes.
  stored = new Map();
  last = null;
  after = null;
  failures = 0;

  constructor(room) {
    this.room = room;
    this.connect();
  }

  connect() {
    const query = new URLSearchParams({room: this.room});
    if (this.after !== null) query.set("after", this.after);
    this.socket = new WebSocket(`${location.origin.replace("http", "ws")}/api/live?${query}`);
    this.socket.onopen = () => this.flush();
    this.socket.onmessage = event => this.receive(JSON.parse(event.data));
    this.socket.onclose = event => this.reconnect(event.reason);
  }

  reconnect(reason) {
    if (!this.inFlight?.file) this.inFlight = null;
    if (this.isOver()) return;
    if (this === visit) showState("offline", reason ? `Reconnecting: ${reason}` : "Reconnecting…");
    // The jitter keeps all pages from returning at the same moment.
    const pause = Math.min(250 * 2 ** this.failures++, 5000) * (0.5 + Math.random() / 2);
    setTimeout(() => this.isOver() || this.connect(), pause);
  }

  // A room that was left stays connected until its posts are stored.
  isOver() {
    return this !== visit && this.outbox.length === 0;
  }

  receive(frame) {
    if (frame.type === "ack" || frame.type === "error") return this.settle(frame);
    if (this !== visit) return;
    if (frame.type === "live") {
      this.after ??= 0;
      this.failures = 0;
      return showState("live", "Connected");
    }
    this.stored.get(frame.id)?.remove();
    this.stored.delete(frame.id);
    showMessage(frame, this.last);
    this.last = frame;
    this.after = frame.id;
  }

  post(text, file) {
    const key = crypto.getRandomValues(new Uint32Array(4)).join("-");
    const shown = article(me, file ? "Uploading…" : "Sending…", text);
    $("pending").append(shown);
    shown.scrollIntoView();
    showNotice("");
    this.outbox.push({key, text, file, shown});
    this.flush();
  }

  flush() {
    if (this.isOver()) return this.socket.close();
    if (this.inFlight || !this.outbox.length || this.socket.readyState !== WebSocket.OPEN) return;
    const {key, text, file} = this.inFlight = this.outbox[0];
    if (file) this.upload(key, file).then(answer => this.settle(answer));
    else this.socket.send(JSON.stringify({key, text}));
  }

  async upload(key, file) {
    const body = new FormData();
    try {
      // Reading it first tells a folder or a deleted file from a network failure.
      body.append("file", new Blob([await file.arrayBuffer()]), file.name);
    } catch {
      return {type: "error", text: `${file.name} cannot be read`, retry: false};
    }
    try {
      const query = new URLSearchParams({room: this.room, key});
      const reply = await fetch(`/api/files?${query}`, {method: "POST", body});
      if (reply.ok) return await reply.json();
      return {type: "error", text: await reply.text(), retry: reply.status > 500};
    } catch {
      return {type: "error", text: "The upload was interrupted; trying again", retry: true};
    }
  }

  settle(answer) {
    const post = this.inFlight;
    this.inFlight = null;
    if (answer.type === "error" || post.failed) showNotice(answer.text ?? "");
    post.failed = answer.retry;
    if (answer.retry) return setTimeout(() => this.flush(), 1000);
    this.outbox.shift();
    if (answer.id > this.after) this.stored.set(answer.id, post.shown);
    else post.shown.remove();
    this.flush();
  }
}

// What the user does

function roomInAddress() {
  try {
    const room = decodeURIComponent(location.hash.slice(1));
    if (byteLength(room) > maxName) showNotice(`A room's name can have ${maxName} bytes`);
    else if (room) return room;
  } catch {
    showNotice("The address names no room");
  }
  return "general";
}

function enterRoom() {
  if (me === null) return;
  const left = visit;
  showNotice("");
  visit = new Visit(roomInAddress());
  left?.flush();
  rooms.add(visit.room);
  showRooms();
  showState("connecting", "Connecting…");
  $("room").textContent = visit.room;
  document.title = `#${visit.room} · rondo chat`;
  $("messages").replaceChildren();
  $("pending").replaceChildren();
  $("text").placeholder = `Message #${visit.room}`;
  $("text").focus();
}

async function loadSession() {
  const reply = await fetch("/api/session").catch(() => null);
  if (!reply || reply.status >= 500) {
    showState("offline", "Reconnecting…");
    return setTimeout(loadSession, 2000);
  }
  if (!reply.ok) return $("welcome").showModal();
  const session = await reply.json();
  me = $("name").value = session.name;
  $("me").replaceChildren(avatar(me), element("bdi", {}, me));
  $("me").hidden = false;
  for (const room of session.rooms) rooms.add(room);
  enterRoom();
}

function uploadAll(files) {
  for (const file of files) {
    if (file.size > maxFile) showNotice(`${file.name} is over ${maxFile >> 20} MiB`);
    else visit?.post(file.name, file);
  }
}

function onSubmit(id, action) {
  $(id).onsubmit = event => {
    event.preventDefault();
    action();
  };
}

onSubmit("naming", async () => {
  const body = new URLSearchParams({name: $("name").value.trim()});
  const reply = await fetch("/name", {method: "POST", body}).catch(() => null);
  $("name-problem").textContent = reply ? await reply.text() : "The server cannot be reached";
  if (reply?.ok) $("welcome").close();
});

onSubmit("join", () => {
  location.hash = encodeURIComponent($("new-room").value.trim());
  $("new-room").value = "";
});

onSubmit("composer", () => {
  const text = $("text").value.trim();
  if (!text || !visit) return;
  if (byteLength(text) > maxText) return showNotice(`A message can have ${maxText} bytes`);
  visit.post(text);
  $("text").value = "";
  $("text").focus();
});

$("text").onkeydown = event => {
  if (event.key !== "Enter" || event.shiftKey || event.isComposing) return;
  event.preventDefault();
  $("composer").requestSubmit();
};
$("me").onclick = () => $("welcome").showModal();
// Escape closes the dialog too; with no name yet, this opens it again.
$("welcome").onclose = () => $("name").value.trim() !== me && loadSession();
$("attach").onclick = () => $("file").click();
$("file").onchange = () => {
  uploadAll($("file").files);
  $("file").value = "";
};
ondragover = event => event.preventDefault();
ondrop = event => {
  event.preventDefault();
  uploadAll(event.dataTransfer.files);
};
onbeforeunload = event => {
  if (visit?.outbox.length) event.preventDefault();
};
onhashchange = enterRoom;

showRooms();
loadSession();
)js";

}  // namespace chat::page
