// Addresses are relative to this page, so it works behind any path prefix.
const home = new URL(".", location.href).href.slice(0, -1);

// Swagger UI ignores the example of a whole form, and invents a value for each part, which the server refuses.
// So each part gets its own example here. A file box cannot be filled in, so its description shows the rows.
function prefill(content) {
  const { schema, example = { file: content["application/octet-stream"].example } } = content["multipart/form-data"];
  for (const part of Object.values(schema.properties)) if (part.type === "array") part.example = [];
  if (example.request) schema.properties.request.example = example.request;
  schema.properties.file.description += ` If you choose no file, this page sends these rows:\n\n\`\`\`\n${example.file}\`\`\``;
  return example.file;
}

// Swagger UI sends a file box that was left empty as a part with no content.
function withExampleRows(request, rowsByPath) {
  const form = request.body;
  if (!(form instanceof FormData)) return request;
  request.body = new FormData();
  for (const [name, value] of form) if (value !== "") request.body.append(name, value);
  if (![...form].some(([name, value]) => name !== "request" && value instanceof File)) {
    request.body.set("file", new File([rowsByPath.get(request.url.slice(home.length).split("?")[0])], "example.txt"));
  }
  return request;
}

fetch("openapi.json")
  .then((response) => response.json())
  .then((spec) => {
    const rowsByPath = new Map();
    for (const [path, { post }] of Object.entries(spec.paths)) {
      const content = post?.requestBody?.content;
      if (content?.["multipart/form-data"]) rowsByPath.set(path, prefill(content));
    }
    SwaggerUIBundle({
      spec: { ...spec, servers: [{ url: home }] },
      dom_id: "#reference",
      validatorUrl: null,
      deepLinking: true,
      defaultModelsExpandDepth: 0,
      requestInterceptor: (request) => withExampleRows(request, rowsByPath),
    });
  });
