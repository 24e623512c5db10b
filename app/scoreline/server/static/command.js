// The curl command that matches a request of the page.

const shellQuote = (text) => `'${text.replaceAll("'", "'\\''")}'`;

export function curlCommand(url, fileName, needsKey) {
  const words = ["curl", "--fail-with-body"];
  if (needsKey) words.push("-H", '"Authorization: Bearer $SCORELINE_API_KEY"');
  // With ./ in front, a file named - is not standard input.
  words.push("--data-binary", shellQuote(`@./${fileName}`), shellQuote(url.href));
  return words.join(" ");
}
