// The gateway's API. The key travels only in a header, so no other site can make a browser send it.

const KEY = "gateway-key";
const CALL_TIMEOUT = 30_000;
const SILENCE_TIMEOUT = 45_000; // Three of the stream's heartbeats.

export class ApiError extends Error {
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isAuthError() {
    return this.status === 401 || this.status === 403;
  }
}

export const key = {
  get: () => sessionStorage.getItem(KEY) ?? localStorage.getItem(KEY),
  keep: (value, forGood) => (forGood ? localStorage : sessionStorage).setItem(KEY, value),
  forget: () => [sessionStorage, localStorage].forEach((store) => store.removeItem(KEY)),
};

/** A template tag for paths, which escapes what is put into them. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

async function open(route, options, secret = key.get()) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(secret));
  const headers = { Authorization: `Bearer ${bytes}`, "Content-Type": "application/json" };
  const response = await fetch(`api/v1${route}`, { ...options, headers });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.error ?? `The gateway answered ${response.status}.`);
}

export async function call(method, route, body, secret) {
  const options = { method, body: JSON.stringify(body), signal: AbortSignal.timeout(CALL_TIMEOUT) };
  return (await open(route, options, secret)).json();
}

export const get = (route) => call("GET", route);

/** Call `onEvent` for each event until the stream ends, falls silent or is aborted. */
export async function listen(route, controller, onEvent) {
  let watchdog;
  const feed = () => {
    clearTimeout(watchdog);
    watchdog = setTimeout(() => controller.abort(), SILENCE_TIMEOUT);
  };
  try {
    feed();
    const { body } = await open(route, { signal: controller.signal });
    const reader = body.pipeThrough(new TextDecoderStream()).getReader();
    let unread = "";
    for (let chunk; !(chunk = await reader.read()).done; feed()) {
      const events = (unread + chunk.value).split("\n\n");
      unread = events.pop();
      for (const event of events) {
        const [, name, data] = event.match(/^event: (\w+)\ndata: (.*)$/) ?? [];
        if (name && !controller.signal.aborted) onEvent(name, JSON.parse(data));
      }
    }
  } finally {
    clearTimeout(watchdog);
  }
}
