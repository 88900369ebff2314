import { jest } from '@jest/globals';

/** Node lets a CommonJS package require Nest 12, which is ESM, but Jest on Node 20 does not. Call this before importing one. */
export async function allowRequireOfNest(): Promise<void> {
  for (const name of [
    '@nestjs/common',
    '@nestjs/core',
    '@nestjs/core/injector/injector.js',
    '@nestjs/core/errors/exceptions/unknown-dependencies.exception.js',
  ]) {
    const exported = { ...(await import(name)) };
    jest.doMock(name, () => exported);
  }
}
