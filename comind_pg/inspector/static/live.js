"use strict";

// The cookie holds the token from here on, so it need not stay in the address bar or in screenshots.
const address = new URL(location.href);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}

// A graph can be wider than the window.
const frame = document.querySelector(".scroll");
const here = frame?.querySelector("[aria-current]").getBoundingClientRect();
if (here?.right > innerWidth) frame.scrollLeft = here.left - (innerWidth - here.width) / 2;

const EVERY_MILLISECONDS = 1500;
const follow = document.getElementById("follow");
let shown = document.getElementById("live")?.outerHTML;

function show(fresh) {
  const focused = document.activeElement.closest("#live a")?.getAttribute("href");
  shown = fresh.outerHTML;
  document.getElementById("live").replaceWith(fresh);
  [...fresh.querySelectorAll("a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
}

async function refresh() {
  const reply = await fetch(address);
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html").getElementById("live");
  if (!fresh) throw new Error(`status ${reply.status}`);
  if (fresh.outerHTML !== shown) show(fresh);
}

async function poll() {
  const isWanted = follow ? follow.checked : document.querySelector("#live[data-follow]");
  if (isWanted && !document.hidden) {
    const state = await refresh().then(() => "", () => "(no answer)");
    if (follow) document.getElementById("follow-state").textContent = state;
  }
  setTimeout(poll, EVERY_MILLISECONDS);
}

if (shown) setTimeout(poll, EVERY_MILLISECONDS);
