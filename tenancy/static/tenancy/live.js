// While the page has data-live, fetch it again and patch in what has changed. The attribute's
// value, if any, is the milliseconds to wait.
(() => {
  const page = () => document.getElementById("xolo-page");

  // In place, so that focus, scrolling, selected text and open folds stay as the reader left them.
  function patch(shown, fresh) {
    if (shown.isEqualNode(fresh)) return;
    if (shown.nodeName !== fresh.nodeName || shown.nodeType !== Node.ELEMENT_NODE) {
      return shown.replaceWith(fresh);
    }
    // Focus must not pass from one action to another that has taken its place.
    if (shown.href !== fresh.href) return shown.replaceWith(fresh);
    for (const name of new Set([...shown.getAttributeNames(), ...fresh.getAttributeNames()])) {
      if (name === "open") continue;
      if (fresh.hasAttribute(name)) shown.setAttribute(name, fresh.getAttribute(name));
      else shown.removeAttribute(name);
    }
    const [before, after] = [[...shown.childNodes], [...fresh.childNodes]];
    after.forEach((node, place) => (before[place] ? patch(before[place], node) : shown.append(node)));
    before.slice(after.length).forEach((node) => node.remove());
  }

  async function refresh() {
    const response = await fetch(location.href, { signal: AbortSignal.timeout(15000) });
    // The session has ended, or the row is gone. The browser shows whatever is there now.
    if (response.redirected || [403, 404].includes(response.status)) return location.reload();
    const html = new DOMParser().parseFromString(await response.text(), "text/html");
    const focused = page().contains(document.activeElement) && document.activeElement.href;
    patch(page(), html.getElementById("xolo-page"));
    if (focused && document.activeElement.href !== focused) {
      [...page().querySelectorAll("a")].find((link) => link.href === focused)?.focus();
    }
  }

  async function follow() {
    // A job that has only just been started changes sooner than one that is under way.
    for (let turn = 1; page()?.hasAttribute("data-live"); turn++) {
      const wait = Number(page().dataset.live) || Math.min(1000, 250 * turn);
      await new Promise((resume) => setTimeout(resume, wait));
      if (document.hidden) continue;
      const failed = await refresh().then(() => false, () => true);
      document.getElementById("xolo-offline").hidden = !failed;
    }
  }

  follow();
})();
