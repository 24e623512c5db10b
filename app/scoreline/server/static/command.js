// The curl command that matches a request of the page.
import { urlOf } from "./server.js";

const shellQuote = (text) => `'${text.replaceAll("'", "'\\''")}'`;
// In a form, curl reads ; and , in a name unless it is in quotes.
const formQuote = (text) => `"${text.replace(/["\\]/g, "\\$&")}"`;

export function curlCommand(request, needsKey) {
  const words = ["curl", "--fail-with-body"];
  if (needsKey) words.push("-H", '"Authorization: Bearer $SCORELINE_API_KEY"');
  // With ./ in front, a file named - is not standard input.
  for (const { role, file } of request.parts) words.push("-F", shellQuote(`${role}=@${formQuote(`./${file.name}`)}`));
  if (request.spec) words.push("--form-string", shellQuote(`request=${JSON.stringify(request.spec)}`));
  return [...words, shellQuote(urlOf(request).href)].join(" ");
}
