// A request is { path, query, spec, parts }: query is a list of pairs, and each part has a role and a file.

// What went wrong, and what can mend it: "retry", "key", "file", or null for the choices.
export class Problem extends Error {
  constructor(message, remedy = null) {
    super(message);
    this.remedy = remedy;
  }
}

export function urlOf({ path, query }, more = []) {
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams([...query, ...more]);
  return url;
}

function bodyOf(request) {
  const form = new FormData();
  for (const { role, file } of request.parts) form.append(role, file);
  if (request.spec) form.append("request", JSON.stringify(request.spec));
  return form;
}

// A browser refuses to send a file that has changed since it was chosen, and calls that a network fault.
async function requireUnchanged(file) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    throw new Problem(`${file.name} has changed or moved since you chose it. Choose it again: your choices stay.`, "file");
  }
}

export async function fetchText(url, options) {
  try {
    const response = await fetch(url, options);
    return { status: response.status, text: await response.text() };
  } catch (error) {
    if (options.signal.aborted) throw error;
    throw new Problem("The server could not be reached. Check the connection.", "retry");
  }
}

export async function post(request, more, key, signal) {
  await Promise.all(request.parts.map(({ file }) => requireUnchanged(file)));
  const headers = key ? { Authorization: `Bearer ${encodeKey(key)}` } : {};
  const { status, text } = await fetchText(urlOf(request, more), { method: "POST", body: bodyOf(request), headers, signal });
  if (status === 200) return text;
  if (status === 401) throw new Problem(key ? "That API key is not the server's." : "This server needs an API key.", "key");
  if (status >= 500 || status === 408) throw new Problem("The server is busy, or failed on this request.", "retry");
  throw new Problem(reasonIn(text) ?? `The server refused this, with status ${status}.`);
}

// A header holds bytes, and the server reads them as UTF-8.
const encodeKey = (key) => String.fromCharCode(...new TextEncoder().encode(key.trim()));

function reasonIn(text) {
  try {
    const [{ loc, msg }] = JSON.parse(text).detail;
    // A fault in one field often does not name it.
    return loc[0] === "query" && !msg.includes(`\`${loc[1]}\``) ? `\`${loc[1]}\`: ${msg}` : msg;
  } catch {
    return null;
  }
}
