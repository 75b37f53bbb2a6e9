#pragma once

#include <string_view>

namespace chat::page {

inline constexpr std::string_view html = R"html(<!doctype html>
<html lang="en">
<head>
  <meta charset="utf-8">
  <meta name="viewport" content="width=device-width, initial-scale=1">
  <title>rondo chat</title>
  <link rel="icon" href="data:,">
  <link rel="stylesheet" href="/chat.css">
  <script type="module" src="/chat.js"></script>
</head>
<body>
  <aside>
    <p class="brand">rondo <span>chat</span></p>
    <nav id="rooms" aria-label="Rooms"></nav>
    <form id="join">
      <input id="new-room" aria-label="Join or create a room" placeholder="+ Join a room"
             maxlength="64" autocomplete="off" required>
    </form>
    <button id="me" title="Change your name" hidden></button>
  </aside>

  <main>
    <header>
      <h1 id="room"></h1>
      <p id="state" role="status" data-state="connecting">Connecting…</p>
    </header>
    <div id="scroller" tabindex="0" aria-label="Messages">
      <p id="empty">It is quiet here. Say hello, or drop a file.</p>
      <div id="messages" role="log"></div>
      <div id="pending"></div>
    </div>
    <p id="notice" role="alert"></p>
    <form id="composer">
      <input id="file" type="file" multiple hidden>
      <button id="attach" type="button" aria-label="Upload a file" title="Upload a file">+</button>
      <textarea id="text" rows="1" aria-label="Message"></textarea>
      <button class="primary">Send</button>
    </form>
    <p class="hint"><kbd>Enter</kbd> sends, <kbd>Shift</kbd> + <kbd>Enter</kbd> adds a line</p>
  </main>

  <dialog id="welcome" aria-labelledby="welcome-title">
    <form id="naming">
      <h2 id="welcome-title">What is your name?</h2>
      <p>Others see it beside your messages.</p>
      <input id="name" aria-label="Your name" maxlength="64" autocomplete="nickname" required>
      <p id="name-problem" role="alert"></p>
      <button class="primary">Start chatting</button>
    </form>
  </dialog>
</body>
</html>
)html";

}  // namespace chat::page
