import { createRequire } from 'node:module';
import type Validator from 'validator';

// These are loaded directly, because class-validator would make `bulk` load and keep hundreds of modules.
const require = createRequire(import.meta.url);

export const isEmail = require('validator/lib/isEmail.js') as typeof Validator.isEmail;
export const { default: isISO31661Alpha2 } = require('validator/lib/isISO31661Alpha2.js') as {
  default: typeof Validator.isISO31661Alpha2;
};
