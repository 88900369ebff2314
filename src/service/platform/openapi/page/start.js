/** `fetch` sends each character of a header as one byte. The printed `curl` sends UTF-8, and keys compare as bytes. */
function fetchWithUtf8Headers(url, options) {
  const headers = Object.entries(options.headers).map(([name, value]) => [
    name,
    String.fromCharCode(...new TextEncoder().encode(value)),
  ]);
  return fetch(url, { ...options, headers });
}

globalThis.SwaggerUIBundle({
  url: '/openapi.json',
  dom_id: 'main',
  deepLinking: true,
  // By default, the page would send the document's address to an outside validator.
  validatorUrl: null,
  // Changing the headers here would change the printed command too.
  requestInterceptor: (request) => Object.assign(request, { userFetch: fetchWithUtf8Headers }),
});
