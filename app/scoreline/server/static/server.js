// Sends a request to the server, or spells it as a curl command.
// A request is { path, query, spec, parts }: `query` is a list of pairs, and each part has a role and a file.
// A part is `inField` if its file was chosen in a field, and not dropped on the page.

// What went wrong, and what can mend it: "retry", "key", "file", or null for other choices.
export class Problem extends Error {
  fields = [];

  constructor(message, remedy = null) {
    super(message);
    this.remedy = remedy;
  }
}

// A problem in the server's own words, which name the API's parameters.
export class Refusal extends Problem {}

const hasSpec = ({ spec }) => Object.keys(spec).length > 0;

function urlOf({ path, query }, more = []) {
  const url = new URL(path, document.baseURI);
  url.search = new URLSearchParams([...query, ...more]);
  return url;
}

function bodyOf(request) {
  const form = new FormData();
  for (const { role, file } of request.parts) form.append(role, file);
  if (hasSpec(request)) form.append("request", JSON.stringify(request.spec));
  return form;
}

// A browser refuses to send a file that has changed since it was chosen, and calls that a network fault.
async function requireUnchanged({ file, inField }) {
  try {
    await file.slice(0, 1).arrayBuffer();
  } catch {
    const changed = `${file.name} has changed or moved since you chose it.`;
    if (inField) throw new Problem(`${changed} Remove it, and choose it again.`);
    throw new Problem(`${changed} Choose it again: your choices stay.`, "file");
  }
}

export async function fetchText(url, options) {
  try {
    const response = await fetch(url, options);
    const text = await response.text();
    options.signal.throwIfAborted();
    return { status: response.status, text };
  } catch (error) {
    if (options.signal.aborted) throw error;
    throw new Problem("The server could not be reached. Check the connection.", "retry");
  }
}

export async function post(request, more, key, signal) {
  await Promise.all(request.parts.map(requireUnchanged));
  const headers = key ? { Authorization: `Bearer ${encodeKey(key)}` } : {};
  const { status, text } = await fetchText(urlOf(request, more), { method: "POST", body: bodyOf(request), headers, signal });
  if (status === 200) return text;
  if (status === 401) throw new Problem(key ? "That API key is not the server's." : "This server needs an API key.", "key");
  if (status >= 500 || status === 408) throw new Problem("The server is busy, or failed on this request.", "retry");
  const reason = reasonIn(text);
  if (reason) throw new Refusal(reason);
  throw new Problem(status === 413 ? tooLarge(request) : `The server refused this, with status ${status}.`);
}

// Scoreline gives its reasons in JSON, so a 413 without one comes from a proxy.
function tooLarge({ parts }) {
  const megabytes = parts.reduce((sum, { file }) => sum + file.size, 0) / 1e6;
  return (
    `This upload of ${megabytes.toLocaleString("en", { maximumSignificantDigits: 3 })} MB is larger than a proxy in front of ` +
    "the server allows. Compress the file with gzip, save it as Parquet, or leave out the columns that you do not need. " +
    "Or ask whoever runs the server to raise the proxy's limit, which nginx calls client_max_body_size."
  );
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

const shellQuote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
// In a form, curl gives ; and , in a name a meaning, unless the name is in quotes.
const formQuote = (text) => `"${text.replace(/["\\]/g, "\\$&")}"`;

export function curlCommand(request, needsKey) {
  const words = ["curl", "--fail-with-body"];
  if (needsKey) words.push("-H", '"Authorization: Bearer $SCORELINE_API_KEY"');
  // With ./ in front, a file named - is not standard input.
  for (const { role, file } of request.parts) words.push("-F", shellQuote(`${role}=@${formQuote(`./${file.name}`)}`));
  if (hasSpec(request)) words.push("--form-string", shellQuote(`request=${JSON.stringify(request.spec)}`));
  return [...words, shellQuote(urlOf(request).href)].join(" ");
}
