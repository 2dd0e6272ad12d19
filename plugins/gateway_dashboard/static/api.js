// The gateway's API. The key travels only in a header, so no other site can make a browser send it.

import { key } from "./key.js";
import { kept, redraw } from "./state.js";

const CALL_TIMEOUT = 60_000;
const FILE_TIMEOUT = 300_000;
/** After these, the same Idempotency-Key would only fail again. */
const SPENT = [410, 422, 502];

class ApiError extends Error {
  /** `status` is 0 if no answer came. */
  constructor(status, message) {
    super(message);
    this.status = status;
  }

  get isAuthError() {
    return this.status === 401 || this.status === 403;
  }

  /** Whether the request may have been carried out all the same. */
  get isUnsure() {
    return this.status === 0 || (this.status >= 500 && this.status !== 502);
  }
}

/** A template tag for paths, which escapes what is put into them. */
export const path = (parts, ...values) => String.raw(parts, ...values.map(encodeURIComponent));

export const approvalRoute = (ask) => path`/sessions/${ask.session}/approvals/${ask.approval}`;

/** The end of an address, less the fields that are empty. */
export function query(fields) {
  const given = new URLSearchParams(Object.entries(fields).filter(([, value]) => value));
  return given.size ? `?${given}` : "";
}

/** `crypto.randomUUID` is missing on a page without TLS. */
const newId = () => crypto.getRandomValues(new Uint32Array(4)).join("-");

export async function open(route, { secret = key.get(), headers, ...options }) {
  const bytes = String.fromCharCode(...new TextEncoder().encode(secret));
  const response = await fetch(`api/v1${route}`, {
    ...options,
    headers: { Authorization: `Bearer ${bytes}`, ...headers },
  }).catch(() => {
    throw new ApiError(0, "The gateway did not answer.");
  });
  if (response.ok) return response;
  const body = await response.json().catch(() => ({}));
  throw new ApiError(response.status, body.error ?? `The gateway answered ${response.status}.`);
}

export async function call(method, route, body, options) {
  const signal = AbortSignal.timeout(CALL_TIMEOUT);
  return (await open(route, { method, body: JSON.stringify(body), signal, ...options })).json();
}

export const get = (route) => call("GET", route);
export const post = (route, body) => call("POST", route, body);

export const upload = (session, file) =>
  call("POST", path`/sessions/${session}/files?name=${file.name}`, undefined, {
    body: file,
    signal: AbortSignal.timeout(FILE_TIMEOUT),
  });

export async function download(session, file) {
  const signal = AbortSignal.timeout(FILE_TIMEOUT);
  return (await open(path`/sessions/${session}/files/${file.id}`, { signal })).blob();
}

/** A post that is safe to repeat: after an unknown outcome, the same one goes under the same key. */
export async function postOnce(route, body) {
  const [name, request] = [`unsure:${route}`, JSON.stringify(body)];
  const id = kept.get(name)?.request === request ? kept.get(name).id : newId();
  kept.set(name, { request, id });
  try {
    const result = await call("POST", route, body, { headers: { "Idempotency-Key": id } });
    kept.set(name, null);
    return result;
  } catch (error) {
    if (SPENT.includes(error.status)) kept.set(name, null);
    throw error;
  }
}

/** The result of the latest GET. After a failure, `data` is still that of the last success. */
export class Resource {
  data = null;
  error = null;
  loading = false;
  #latest = 0;

  load(route) {
    return this.take(get(route));
  }

  async take(promise) {
    const own = ++this.#latest;
    this.loading = true;
    const outcome = await promise.then(
      (data) => ({ data, error: null }),
      (error) => ({ error }),
    );
    if (own === this.#latest) Object.assign(this, outcome, { loading: false });
    redraw();
  }
}
