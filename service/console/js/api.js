// Calls to the server. A failure is an ApiError whose message is the server's own reason.

export class ApiError extends Error {
  /** `status` is 0 if no answer came. The rest is the server's refusal. */
  constructor(message, status = 0, { fields = [], suggestions = [], choices } = {}) {
    super(message);
    Object.assign(this, { status, fields, suggestions, choices });
  }
}

const NO_ANSWER = "The server does not answer. Check that it is running, then try again.";

/** A template tag that escapes what it inserts: path`/v1/models/${ref}`. */
export function path(parts, ...values) {
  return String.raw(
    { raw: parts },
    ...values.map((value) => encodeURIComponent(value).replaceAll("%40", "@")),
  );
}

export const get = (url, signal) => send("GET", url, undefined, { signal });

export async function send(method, url, body, { signal, headers } = {}) {
  const json = body && {
    body: JSON.stringify(body),
    headers: { "Content-Type": "application/json", ...headers },
  };
  let response, text;
  try {
    response = await fetch(url, { method, signal, ...json });
    text = await response.text();
  } catch (error) {
    throw signal?.aborted ? error : new ApiError(NO_ANSWER);
  }
  return answer(response.status, text);
}

/** Every item of a paged listing. */
export async function all(url, signal) {
  const items = [];
  for (let next = `${url}${url.includes("?") ? "&" : "?"}limit=1000`; next;) {
    const page = await get(next, signal);
    items.push(...page.items);
    next = page.next;
  }
  return items;
}

/** Posts a FormData. Only XMLHttpRequest tells how much has been sent. */
export async function upload(url, form, onProgress, signal) {
  const request = new XMLHttpRequest();
  await new Promise((resolve) => {
    request.open("POST", url);
    request.upload.onprogress = (event) => onProgress(event.loaded, event.total);
    request.onloadend = resolve;
    signal.addEventListener("abort", () => request.abort());
    request.send(form);
  });
  signal.throwIfAborted();
  if (!request.status)
    throw new ApiError("The upload broke off. Check that the server runs, then try again.");
  return answer(request.status, request.responseText);
}

/** Calls `step` after every pause, until `signal` ends. It outlasts an outage. */
export async function poll(signal, pauseMs, step) {
  for (;;) {
    await new Promise((resolve) => setTimeout(resolve, pauseMs));
    if (signal?.aborted) return;
    try {
      if (!document.hidden) await step();
    } catch (error) {
      if (!(error instanceof ApiError || signal?.aborted)) throw error;
    }
  }
}

function answer(status, text) {
  if (status === 401) setTimeout(() => location.reload()); // the sign-in has lapsed: this brings its form
  if (status < 400) return text ? JSON.parse(text) : null;
  let problem, detail;
  try {
    problem = JSON.parse(text);
    detail = (problem.reason ?? problem.detail).replace(/ GET \S+ lists them\.$/, ""); // here the pages do
  } catch {
    // A proxy answered, in words of its own.
  }
  throw new ApiError(detail ?? `The request failed with HTTP status ${status}.`, status, problem ?? {});
}
