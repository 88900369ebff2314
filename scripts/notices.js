// Says what is inside the bundles: each package's licence, and a CycloneDX bill of materials for scanners.
import { readdirSync, readFileSync, writeFileSync } from 'node:fs';
import { join } from 'node:path';

const readManifest = (folder) => JSON.parse(readFileSync(join(folder, 'package.json'), 'utf8'));

export function writeNotices(bundledFiles, outdir) {
  const folders = bundledFiles.flatMap((file) => /^.*node_modules\/(?:@[^/]+\/)?[^/]+/.exec(file) ?? []);
  const byPurl = new Map([...new Set(folders)].map(describe).map((found) => [purlOf(found), found]));
  const packages = [...byPurl.keys()].sort((a, b) => (a < b ? -1 : 1)).map((purl) => byPurl.get(purl));

  const texts = packages.map(
    ({ name, version, license, text }) => `${name} ${version} (${license})\n\n${text}`,
  );
  writeFileSync(join(outdir, 'THIRD-PARTY-LICENSES.txt'), texts.join(`\n\n${'-'.repeat(80)}\n\n`));

  const own = component(readManifest('.'));
  const sbom = {
    bomFormat: 'CycloneDX',
    specVersion: '1.5',
    version: 1,
    metadata: { component: own },
    components: packages.map(component),
    dependencies: [{ ref: own.purl, dependsOn: packages.map(purlOf) }],
  };
  writeFileSync(join(outdir, 'sbom.cdx.json'), `${JSON.stringify(sbom, null, 2)}\n`);
}

function describe(folder) {
  const { name, version, licenses, license = licenses?.[0].type, author } = readManifest(folder);
  if (typeof license !== 'string') throw new Error(`${name} names no licence, so it cannot be bundled.`);
  const text = readdirSync(folder)
    .filter((file) => /^(licen[cs]e|notice|copying)/i.test(file))
    .map((file) => readFileSync(join(folder, file), 'utf8').trim())
    .join('\n\n');
  const holder = author?.name ?? author ?? `the authors of ${name}`;
  return {
    name,
    version,
    license,
    text:
      text || `By ${holder}. The package has no licence file; see https://spdx.org/licenses/${license}.html`,
  };
}

function purlOf({ name, version }) {
  return `pkg:npm/${name.replace('@', '%40')}@${version}`;
}

function component({ name, version, license }) {
  const purl = purlOf({ name, version });
  const expression = license.replaceAll(' or ', ' OR ');
  return { type: 'library', 'bom-ref': purl, name, version, purl, licenses: [{ expression }] };
}
