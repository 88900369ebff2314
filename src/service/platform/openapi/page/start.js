// By default, the page would send the document's address to an outside validator.
globalThis.SwaggerUIBundle({ url: '/openapi.json', dom_id: 'main', validatorUrl: null, deepLinking: true });
