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

export function writeAddress(state, defaults) {
  const changed = Object.entries(state).filter(([name, value]) => String(value) !== String(defaults[name]));
  const query = String(new URLSearchParams(changed)).replaceAll("%2C", ",");
  history.replaceState(null, "", query ? `#${query}` : location.pathname);
}
