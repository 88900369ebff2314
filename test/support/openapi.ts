import addFormats from 'ajv-formats';
import { Ajv2020 } from 'ajv/dist/2020.js';

/** A member that the document leaves out is an error too. */
function closed(schema: object): object {
  return JSON.parse(JSON.stringify(schema), (_name, value) =>
    value?.properties && value.type === 'object' ? { ...value, additionalProperties: false } : value,
  );
}

export function problemsOf(document: { components: object }, schema: object, value: unknown) {
  const ajv = addFormats(new Ajv2020({ strict: false }));
  ajv.validate(closed({ ...schema, components: document.components }), value);
  return ajv.errors;
}
