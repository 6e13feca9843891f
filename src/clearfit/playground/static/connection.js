// The line to the server. Each request gets one reply, in order.

const LOST = "The playground's server has stopped or is full. Start it again, and this page will go on where it was.";
const RETRY_MILLISECONDS = 1000;

let socket = null;
let isLost = false;
const waiting = [];

/** Keep a line open. `onOpen` is called for each new one, at whose other end is a blank session. */
export function connect(path, onOpen, onLost) {
  socket = new WebSocket(`ws://${location.host}${path}`);
  socket.onopen = () => ((isLost = false), onOpen());
  socket.onmessage = ({ data }) => {
    const reply = JSON.parse(data);
    const { resolve, reject } = waiting.shift();
    if (reply.error) reject(new Error(reply.error));
    else resolve(reply);
  };
  socket.onclose = () => {
    for (const { reject } of waiting.splice(0)) reject(new Error(LOST));
    if (!isLost) onLost(LOST);
    isLost = true;
    setTimeout(() => connect(path, onOpen, onLost), RETRY_MILLISECONDS);
  };
}

export async function ask(type, fields = {}) {
  if (socket.readyState !== WebSocket.OPEN) throw new Error(LOST);
  socket.send(JSON.stringify({ type, ...fields }));
  return new Promise((resolve, reject) => waiting.push({ resolve, reject }));
}

export const bytesOf = (base64) => {
  const text = atob(base64);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  return bytes;
};

/** Wrap `action` so that calls made while one is under way shrink to the latest. */
export function latestOnly(action) {
  let next = null;
  let busy = false;
  return async (...values) => {
    next = values;
    if (busy) return;
    busy = true;
    try {
      while (next) {
        const current = next;
        next = null;
        await action(...current);
      }
    } finally {
      busy = false;
    }
  };
}
