import { lstatSync, mkdirSync, readFileSync, writeFileSync } from 'node:fs';
import { basename, dirname, join, resolve } from 'node:path';
import { messageOf, UserError } from '../../../libs/shared/process/errors.ts';
import { PACKAGE_ROOT } from '../../../libs/shared/process/version.ts';
import { shellQuote } from '../../../libs/shared/process/shell-quote.ts';
import { originOf } from './init-origin.ts';
import { styled, type Terminal } from '../../output/terminal.ts';

const STARTER = join(PACKAGE_ROOT, 'examples', 'starter');

/** Listed, so that nothing is copied that somebody left in the folder by trying it in place. */
const COPIED = [
  '.dockerignore',
  'Dockerfile',
  'README.md',
  'sample.yaml',
  'src/controller.test.ts',
  'src/controller.ts',
  'src/greeting.ts',
  'tsconfig.json',
  'vitest.config.ts',
];

function packageNameFor(directory: string): string {
  const plain = basename(resolve(directory)).normalize('NFKD').replace(/\p{M}/gu, '').toLowerCase();
  const name = plain.match(/[a-z0-9]+/g)?.join('-');
  return name === undefined || name === 'tidelog' ? 'my-controller' : name.slice(0, 214);
}

function projectFiles(name: string, origin: string): Map<string, string> {
  const read = (file: string): string => readFileSync(join(STARTER, file), 'utf8');
  const manifest = { ...(JSON.parse(read('package.json')) as object), name, dependencies: { tidelog: origin } };
  return new Map([
    ['package.json', `${JSON.stringify(manifest, undefined, 2)}\n`],
    // npm leaves a .gitignore out of a package.
    ['.gitignore', read('gitignore')],
    ...COPIED.map((file): [string, string] => [file, read(file)]),
  ]);
}

function writeNew(directory: string, files: Map<string, string>): void {
  const taken = [...files.keys()].filter((file) => lstatSync(join(directory, file), { throwIfNoEntry: false }));
  if (taken.length > 0) throw new Error(`it already has ${taken.join(', ')}. Nothing was written`);
  for (const file of files.keys()) mkdirSync(dirname(join(directory, file)), { recursive: true });
  for (const [file, text] of files) writeFileSync(join(directory, file), text, { flag: 'wx' });
}

export function init(directory: string, out: Terminal): void {
  if (directory === '') throw new UserError('Name a folder for the project, or give "." for this one.');
  const origin = originOf(PACKAGE_ROOT);
  const files = projectFiles(packageNameFor(directory), origin);
  try {
    writeNew(directory, files);
  } catch (error) {
    throw new UserError(`Cannot start a project in ${directory}: ${messageOf(error)}.`);
  }
  out.line(styled('green', `Wrote a project to ${directory}.`), ` It gets Tidelog from ${origin}`);
  out.line();
  out.line('The controller is in src/controller.ts. Next:');
  out.line();
  if (resolve(directory) !== process.cwd()) {
    out.line('  ', styled('cyan', `cd ${shellQuote(directory.replace(/^-/, './-'))}`));
  }
  for (const command of ['npm install', 'npm test', 'npm run dev']) out.line('  ', styled('cyan', command));
}
