// Files to and from the server.

import { ask, bytesOf } from "./connection.js";
import { element } from "./dom.js";

export async function upload(file, options, maxBytes) {
  if (file.size > maxBytes) {
    throw new Error(`${file.name} is over the playground's limit of ${maxBytes / 1e6} MB. Use a sample of its rows.`);
  }
  const reader = new FileReader();
  await new Promise((resolve, reject) => {
    reader.onload = resolve;
    reader.onerror = () => reject(reader.error);
    reader.readAsDataURL(file);
  });
  return ask("upload", { name: file.name, ...options, content: reader.result.split(",")[1] ?? "" });
}

export async function download(format) {
  const { name, content } = await ask("export", { format });
  const href = URL.createObjectURL(new Blob([bytesOf(content)]));
  element("a", { href, download: name }).click();
  setTimeout(() => URL.revokeObjectURL(href), 60_000);
}
