"use strict";

// Every page asks for itself again and again, so that it shows what is new, and drops what has been erased.
const LEAST_PAUSE_MILLISECONDS = 1500;
// A slow page is asked for less often.
const PAUSE_PER_LOAD = 3;

// The cookie holds the token from here on, so it need not stay in the address bar or in screenshots.
const address = new URL(location.href);
if (address.searchParams.has("token")) {
  address.searchParams.delete("token");
  history.replaceState(null, "", address);
}
// Verifying a long audit chain is done once.
address.searchParams.delete("verify");

// A graph can be wider than the window.
const frame = document.querySelector(".scroll");
const here = frame?.querySelector("[aria-current]").getBoundingClientRect();
if (here?.right > innerWidth) frame.scrollLeft = here.left - (innerWidth - here.width) / 2;

// What the user has opened is no difference.
function attributesOf(node) {
  return [...(node.attributes ?? [])].filter(({ name }) => name !== "open").map(({ name, value }) => `${name}=${value}`).join();
}

// Replaces only the parts that differ, so the others keep their scrolling, their focus and what was typed in them.
function patch(shown, fresh) {
  if (shown.hasAttribute?.("data-keep") && shown.id === fresh.id) return;
  const isAlike =
    shown.nodeName === fresh.nodeName &&
    shown.nodeValue === fresh.nodeValue &&
    shown.childNodes.length === fresh.childNodes.length &&
    attributesOf(shown) === attributesOf(fresh);
  if (!isAlike) return shown.replaceWith(fresh);
  [...fresh.childNodes].forEach((child, place) => patch(shown.childNodes[place], child));
}

function show(fresh) {
  const focused = document.activeElement.closest("main a")?.getAttribute("href");
  patch(document.querySelector("main"), fresh.querySelector("main"));
  document.title = fresh.title;
  if (focused && document.activeElement === document.body) {
    [...document.querySelectorAll("main a")].find((link) => link.getAttribute("href") === focused)?.focus({ preventScroll: true });
  }
}

// Gives the reason why the page could not be brought up to date, if there is one.
async function refresh() {
  const reply = await fetch(address).catch(() => null);
  if (!reply) return "The inspector does not answer.";
  const fresh = new DOMParser().parseFromString(await reply.text(), "text/html");
  if (!fresh.querySelector("main")) return fresh.body.textContent;
  if (reply.status === 503) return fresh.getElementById("cause").textContent;
  show(fresh);
  return "";
}

async function poll() {
  const started = performance.now();
  try {
    if (!document.hidden) {
      const problem = await refresh();
      const isFailurePage = document.getElementById("cause");
      document.getElementById("outdated").textContent = problem && !isFailurePage ? `This page may be out of date. ${problem}` : "";
    }
  } finally {
    setTimeout(poll, Math.max(LEAST_PAUSE_MILLISECONDS, PAUSE_PER_LOAD * (performance.now() - started)));
  }
}

if (document.body.hasAttribute("data-live")) setTimeout(poll, LEAST_PAUSE_MILLISECONDS);
