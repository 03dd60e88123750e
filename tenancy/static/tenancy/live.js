// While the page is marked data-live, fetch it again and swap in what has changed.
const REFRESH_MS = 1000;
let shown = null;

async function refresh() {
  const page = document.getElementById("xolo-page");
  if (!page || !page.hasAttribute("data-live")) return;
  try {
    const response = await fetch(location.href);
    const html = new DOMParser().parseFromString(await response.text(), "text/html");
    const fresh = html.getElementById("xolo-page");
    if (fresh && fresh.outerHTML !== shown) {
      shown = fresh.outerHTML;
      const focused = page.contains(document.activeElement) && document.activeElement.href;
      page.replaceWith(fresh);
      [...fresh.querySelectorAll("a")].find((link) => link.href === focused)?.focus();
    }
  } catch {
    // The console may be restarting. The next turn tries again.
  }
  setTimeout(refresh, REFRESH_MS);
}

setTimeout(refresh, REFRESH_MS);
