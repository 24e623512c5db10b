// Addresses are relative to this page, so it works behind any path prefix.
fetch("openapi.json")
  .then((response) => response.json())
  .then((spec) => {
    spec.servers = [{ url: new URL(".", location.href).href.slice(0, -1) }];
    SwaggerUIBundle({ spec, dom_id: "#reference", validatorUrl: null, deepLinking: true, defaultModelsExpandDepth: 0 });
  });
