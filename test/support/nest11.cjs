// A resolver for Jest that gives the library and its tests Nest 11, TypeORM 0.3 and an old mysql2, from a folder of their own.
const { execFileSync } = require('node:child_process');
const { existsSync, mkdirSync, writeFileSync } = require('node:fs');
const paths = require('node:path');

const folder = paths.join(__dirname, '../../.build/nest11');

const dependencies = {
  '@apollo/server': '5',
  '@as-integrations/express5': '1',
  '@nestjs-cls/transactional': '3',
  '@nestjs-cls/transactional-adapter-typeorm': '1',
  '@nestjs/apollo': '13',
  '@nestjs/common': '11',
  '@nestjs/core': '11',
  '@nestjs/graphql': '13',
  '@nestjs/microservices': '11',
  '@nestjs/platform-express': '11',
  '@nestjs/platform-fastify': '11',
  '@nestjs/testing': '11',
  '@nestjs/typeorm': '11',
  graphql: '16',
  // The oldest that the peer range allows.
  mysql2: '3.26.1',
  nats: '2',
  'nestjs-cls': '6',
  typeorm: '0.3',
  'typeorm-transactional': '0.5',
};

function resolve(path, options) {
  const name = /^(@[^/]+\/)?[^/]+/.exec(path)?.[0];
  const isOurs = (name in dependencies || name === 'rxjs') && !options.basedir.startsWith(folder);
  return options.defaultResolver(path, isOurs ? { ...options, basedir: folder } : options);
}

function install() {
  mkdirSync(folder, { recursive: true });
  writeFileSync(paths.join(folder, 'package.json'), JSON.stringify({ private: true, dependencies }));
  if (Object.keys(dependencies).every((name) => existsSync(paths.join(folder, 'node_modules', name)))) return;
  const flags = ['--ignore-scripts', '--no-audit', '--no-fund', '--loglevel=error'];
  execFileSync('npm', ['install', '--prefix', folder, ...flags], { stdio: 'inherit' });
}

module.exports = { sync: resolve, install };
