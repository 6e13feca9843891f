// What a tab keeps of its run through a reload. The browser forgets it when the tab is closed.

const key = (name) => `${document.body.dataset.view}:${name}`;

export const recall = (name) => sessionStorage.getItem(key(name));

export function remember(name, text) {
  sessionStorage.removeItem(key(name));
  try {
    if (text) sessionStorage.setItem(key(name), text);
  } catch {
    // There is no room. The address still holds the settings.
  }
}
