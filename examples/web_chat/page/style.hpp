#pragma once

#include <string_view>

namespace chat::page {

inline constexpr std::string_view style = R"css(
:root {
  color-scheme: light dark;
  --paper: #ffffff; --wash: #f4f4fa; --line: #e1e1ee; --ink: #1f2033; --faint: #686b85;
  --accent: #5b4fe0; --link: #5b4fe0; --bad: #c22f45;
}
@media (prefers-color-scheme: dark) {
  :root {
    --paper: #1a1b28; --wash: #242537; --line: #34364d; --ink: #e9e9f5; --faint: #9b9eb8;
    --link: #aba3ff; --bad: #ff8797;
  }
}

* { box-sizing: border-box; margin: 0; scrollbar-width: thin; scrollbar-color: #8888 transparent; }
[hidden] { display: none !important; }
:focus-visible { outline: 2px solid #8f86ff; outline-offset: -2px; }
body {
  display: grid; grid-template: 100dvh / 15rem minmax(0, 1fr);
  font: 15px/1.45 system-ui, sans-serif; background: var(--paper); color: var(--ink);
}
button, input, textarea { font: inherit; color: inherit; background: none; border: 0; }
button { cursor: pointer; border-radius: .55rem; }
.primary { padding: .5rem 1.1rem; background: var(--accent); color: #fff; font-weight: 600; }
.primary:hover { filter: brightness(1.12); }
.avatar {
  display: grid; place-items: center; flex: none; width: 2.3rem; height: 2.3rem; overflow: hidden;
  border-radius: .7rem; background: hsl(var(--hue) 52% 42%); color: #fff; font-weight: 700;
}
h1, nav a, .author, #me bdi { overflow: hidden; text-overflow: ellipsis; white-space: nowrap; }

aside {
  display: flex; flex-direction: column; gap: .4rem; padding: 1rem .75rem;
  background: linear-gradient(#27234f, #1b1936); color: #cfcdea;
}
.brand { padding: 0 .75rem .9rem; font-size: 1.3rem; font-weight: 700; color: #fff; }
.brand span { font-weight: 400; color: #aba3ff; }
nav { display: flex; flex-direction: column; gap: 2px; overflow: auto; }
nav a, #new-room { flex: none; padding: .42rem .75rem; border-radius: .55rem; color: inherit; }
nav a { text-decoration: none; }
nav a::before, h1::before { content: "#"; margin-right: .45em; opacity: .5; }
nav a:hover, #me:hover, #new-room:focus { background: #ffffff17; }
nav a[aria-current] { background: var(--accent); color: #fff; font-weight: 600; }
#new-room { width: 100%; }
#new-room::placeholder { color: #9c99c4; }
#me { display: flex; align-items: center; gap: .65rem; margin-top: auto; padding: .5rem; }

main { display: flex; flex-direction: column; min-height: 0; }
main > header {
  display: flex; align-items: center; justify-content: space-between; gap: 1rem;
  padding: .9rem 1.5rem; border-bottom: 1px solid var(--line);
}
h1 { font-size: 1.1rem; }
#state { padding: .2rem .75rem; border-radius: 1rem; background: var(--wash); font-size: .8rem; }
#state::before { content: "●"; margin-right: .45em; color: #e39b17; }
#state[data-state="live"]::before { color: #1fa968; }

#scroller { display: flex; flex: 1; flex-direction: column; overflow-y: auto; padding: .75rem 0; }
#messages { margin-top: auto; }
#empty { margin: auto; padding-top: 4rem; color: var(--faint); }
#scroller:has(article) #empty { display: none; }
article {
  display: grid; grid-template-columns: 2.3rem minmax(0, 1fr); column-gap: .8rem;
  margin-top: .7rem; padding: .12rem 1.5rem;
}
article:hover { background: var(--wash); }
article .avatar { grid-row: span 2; margin-top: .15rem; }
article header { display: flex; align-items: baseline; gap: .55rem; }
article.continued { margin-top: 0; }
article.continued > :not(.text) { display: none; }
.author { font-weight: 700; }
time, .size, .hint { flex: none; font-size: .76rem; color: var(--faint); }
.text { grid-column: 2; white-space: pre-wrap; overflow-wrap: anywhere; }
.text a {
  display: inline-block; margin: .25rem 0; padding: .5rem .9rem; text-decoration: none;
  border: 1px solid var(--line); border-radius: .7rem; background: var(--wash); color: var(--link);
}
.text a::before { content: "↓"; margin-right: .6em; font-weight: 700; }
.text a:hover { border-color: var(--link); }
.size { margin-left: .8em; }
#pending { opacity: .55; }

#notice, #name-problem { color: var(--bad); font-size: .87rem; }
#notice:not(:empty) { padding: .4rem 1.5rem; }
#composer {
  display: flex; align-items: end; gap: .4rem; margin: .25rem 1.5rem 0; padding: .45rem;
  border: 1px solid var(--line); border-radius: .9rem; box-shadow: 0 2px 10px #1f20330f;
}
#composer:focus-within { border-color: var(--link); }
#attach { width: 2.35rem; height: 2.35rem; background: var(--wash); font-size: 1.25rem; }
#text {
  flex: 1; min-width: 0; max-height: 10rem; padding: .5rem; field-sizing: content;
  resize: none; outline: 0;
}
.hint { padding: .4rem 1.7rem .6rem; text-align: right; }
kbd { font: inherit; font-weight: 700; }

dialog {
  width: 22rem; margin: auto; padding: 1.75rem; border: 0; border-radius: 1rem;
  background: var(--paper); color: inherit; box-shadow: 0 20px 60px #0006;
}
dialog::backdrop { background: #1b193699; backdrop-filter: blur(3px); }
#naming { display: grid; gap: .6rem; }
#name { padding: .55rem .75rem; border: 1px solid var(--line); border-radius: .55rem; }

@media (max-width: 40rem) {
  body { grid-template: auto minmax(0, 1fr) / minmax(0, 1fr); height: 100dvh; }
  aside { flex-direction: row; align-items: center; padding: .3rem .5rem; }
  nav { flex: 1; flex-direction: row; scrollbar-width: none; }
  #join { width: 8rem; }
  .brand, .hint, #me bdi { display: none; }
  #composer { margin: .5rem; }
}
)css";

}  // namespace chat::page
