// The page's state in its URL. Only what differs from the defaults is written.

export function readAddress(defaults) {
  const given = new URLSearchParams(location.hash.slice(1));
  const read = ([name, usual]) => {
    const text = given.get(name);
    if (text === null) return [name, usual];
    if (Array.isArray(usual)) return [name, text.split(",").filter(Boolean)];
    return [name, typeof usual === "boolean" ? text === "true" : text];
  };
  return Object.fromEntries(Object.entries(defaults).map(read));
}

export function hashOf(state, defaults = {}) {
  const changed = Object.entries(state).filter(([name, value]) => String(value) !== String(defaults[name]));
  const query = String(new URLSearchParams(changed)).replaceAll("%2C", ",");
  return query && `#${query}`;
}

// Browsers refuse to change the address as often as a drag would, so the last change is delayed.
const PAUSE_MILLISECONDS = 100;
let [written, timer] = [-Infinity, null];

export function writeAddress(hash) {
  clearTimeout(timer);
  const wait = written + PAUSE_MILLISECONDS - performance.now();
  if (wait > 0) timer = setTimeout(writeAddress, wait, hash);
  else if (hash !== location.hash) {
    history.replaceState(null, "", hash || location.pathname);
    written = performance.now();
  }
}
