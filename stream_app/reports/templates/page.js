// The worker renders everything. This only fetches the page again, and swaps in what it says.
const connection = document.getElementById("connection");

async function refresh() {
  const started = performance.now();
  try {
    if (!document.hidden && getSelection().isCollapsed) {
      const response = await fetch(location.origin + location.pathname, { signal: AbortSignal.timeout(10000) });
      if (response.status === 404) return location.assign(document.querySelector(".masthead a").href);
      if (!response.ok) throw new Error(response.statusText);
      const page = new DOMParser().parseFromString(await response.text(), "text/html");
      const main = document.querySelector("main");
      const focused = main.querySelector("a:focus")?.href;
      main.replaceChildren(...page.querySelector("main").childNodes);
      [...main.querySelectorAll("a")].find((link) => link.href === focused)?.focus({ preventScroll: true });
      document.title = page.title;
      say("Live", "");
    }
  } catch {
    say("The worker does not answer", "lost");
  }
  // A page that is slow to make asks less often, so that watching never takes much of a worker.
  setTimeout(refresh, Math.min(Math.max(2000, 20 * (performance.now() - started)), 15000));
}

function say(text, style) {
  if (connection.textContent !== text) Object.assign(connection, { textContent: text, className: style });
}

setTimeout(refresh, 2000);
